"""The outbox carries news of a merge request to the worker, which answers with a status and a comment."""

from collections.abc import Sequence

from testyard.core.yard import Yard
from testyard.forges.forge import ForgeError
from testyard.merge_requests.record import CHANNEL
from testyard.outbox.channel import Channel, DeliveryFailed
from testyard.outbox.events import Event


def _deliver(yard: Yard, address: str, events: Sequence[Event]) -> None:
    from testyard.merge_requests.following import follow  # numpy and the forges' clients are slow to import

    forge, _, number = address.rpartition(":")
    try:
        follow(yard, forge, int(number))
    except ForgeError as error:
        raise DeliveryFailed(str(error), retry_after=error.retry_after) from None


CHANNELS = [Channel(CHANNEL, _deliver, together=True)]
