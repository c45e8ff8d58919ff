"""The consumer: a thread for each destination with events due, so that a stuck one delays no other."""

import logging
import threading
import time
from collections.abc import Callable, Sequence

from testyard.core.concurrency import LeaseLost, repeating
from testyard.core.yard import Yard
from testyard.forges.forge import ForgeError
from testyard.outbox.claims import Claim, claim_due
from testyard.outbox.events import Channel, DeliveryFailed, Event
from testyard_base.errors import YardError
from testyard_base.masking import Masker

log = logging.getLogger(__name__)

DESTINATIONS_AT_A_TIME = 32
EVENTS_AT_A_TIME = 500
EVENTS_TOGETHER = 10_000
# Deliveries are acknowledged in groups. A killed consumer's last group is delivered again.
ACKNOWLEDGE_SECONDS = 1


def start_deliveries(yard: Yard, channel_named: Callable[[str], Channel | None]) -> list[threading.Thread]:
    threads = [
        threading.Thread(target=_serve, args=(claim, channel_named), name=claim.destination, daemon=True)
        for claim in claim_due(yard, DESTINATIONS_AT_A_TIME)
    ]
    for thread in threads:
        thread.start()
    return threads


def _serve(claim: Claim, channel_named: Callable[[str], Channel | None]) -> None:
    name, _, address = claim.destination.partition(":")
    try:
        channel = channel_named(name) or Channel(_unknown_channel)
        # One delivery, such as a push to a large repository, can outlast a lease.
        with repeating(claim.renew, claim.yard.settings.notifications.lease / 3):
            while due := claim.due_events(EVENTS_TOGETHER if channel.together else EVENTS_AT_A_TIME):
                messages = [due] if channel.together else [[event] for event in due]
                if not _deliver_some(claim, channel, address, messages):
                    return
        claim.release()
    except LeaseLost as error:
        log.warning("%s", error)
    except Exception:
        log.exception("deliveries to %s stopped, and go on when the lease lapses", claim.destination)


def _deliver_some(claim: Claim, channel: Channel, address: str, messages: list[list[Event]]) -> bool:
    """Delivers until it is time to acknowledge. After a failure, gives the claim up and returns False."""
    delivered: list[Event] = []
    deadline = time.monotonic() + ACKNOWLEDGE_SECONDS
    for message in messages:
        try:
            channel.deliver(claim.yard, address, message)
        except Exception as error:
            if delivered:
                claim.acknowledge(delivered)
            claim.fail(message, _explain(claim.destination, error))
            return False
        delivered += message
        if time.monotonic() > deadline:
            break
    claim.acknowledge(delivered)
    return True


def _explain(destination: str, error: Exception) -> DeliveryFailed:
    if isinstance(error, ForgeError):
        error = DeliveryFailed(str(error), retry_after=error.retry_after)
    expected = isinstance(error, DeliveryFailed | YardError)
    reason = Masker().mask(str(error) if expected else f"{type(error).__name__}: {error}")
    log.warning("delivery to %s failed: %s", destination, reason)
    return error if isinstance(error, DeliveryFailed) else DeliveryFailed(reason)


def _unknown_channel(yard: Yard, address: str, events: Sequence[Event]) -> None:
    raise DeliveryFailed("this worker has no such channel; it may be older than the one that wrote the event")
