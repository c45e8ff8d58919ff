"""A way to deliver events. `testyard.deliveries` lists them by name."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from testyard.core.yard import Yard
from testyard.outbox.events import Event


@dataclass(frozen=True)
class Channel:
    """Delivers to the destinations named `NAME:ADDRESS`.

    `deliver` gets the address and one event, or all that are due if they go `together`. It runs outside any
    transaction and may be called again with the same events. Any exception is a failure, to be retried.
    """

    deliver: Callable[[Yard, str, Sequence[Event]], None]
    together: bool = False


class DeliveryFailed(Exception):
    """A failure whose text people will read, so it holds no secret."""

    def __init__(self, reason: str, *, retry_after: float = 0) -> None:
        super().__init__(reason)
        self.retry_after = retry_after


class Undeliverable(DeliveryFailed):
    """Trying again cannot help, so the event is parked at once."""
