"""The outbox's way to a task's branch and pull request."""

from collections.abc import Sequence

from testyard.core.yard import Yard
from testyard.forges.forge import ForgeError
from testyard.outbox.channel import Channel, DeliveryFailed
from testyard.outbox.events import Event


def _deliver(yard: Yard, task_id: str, _events: Sequence[Event]) -> None:
    from testyard.code_tasks.publishing import advance

    try:
        advance(yard, int(task_id))
    except ForgeError as error:
        raise DeliveryFailed(str(error), retry_after=error.retry_after) from error


CHANNELS = [Channel("change", _deliver, together=True)]
