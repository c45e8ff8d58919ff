"""Delivery through the outbox's channels. They are slow to import, so only an event loads them."""

import threading
from collections.abc import Sequence
from functools import partial

from testyard.core.yard import Yard
from testyard.outbox.delivery import start_deliveries
from testyard.outbox.events import Channel, Event


def dispatch(yard: Yard) -> list[threading.Thread]:
    """Starts delivering what is due, and does not wait."""
    return start_deliveries(yard, _channel)


def drain(yard: Yard) -> None:
    """Returns when nothing is due but what rests after a failure or is in another consumer's hands."""
    while threads := dispatch(yard):
        for thread in threads:
            thread.join()


def _channel(name: str) -> Channel | None:
    from testyard.merge_requests import record
    from testyard.notifications import messages, webhooks

    return {
        "alert": Channel(messages.send_alert),
        "digest": Channel(_send_digest, together=True),
        "webhook": Channel(webhooks.post_event),
        "change": Channel(_publish_change, together=True),
        record.CHANNEL: Channel(partial(_follow_merge_request, queued=False), together=True),
        record.QUEUE_CHANNEL: Channel(partial(_follow_merge_request, queued=True), together=True),
    }.get(name)


def _send_digest(yard: Yard, address: str, events: Sequence[Event]) -> None:
    """A finding is written at night, and its culprit may have been proven by the morning."""
    from testyard.notifications.messages import send_digest
    from testyard.triage.lineups import commits_named

    keys = ((event.key.split(":"), event.payload["link"]) for event in events)
    links = {int(key[1]): link for key, link in keys if key[0] == "cluster"}
    with yard.store.read() as conn:
        leads = commits_named(conn, links)
    send_digest(yard, address, events, {links[cluster_id]: text for cluster_id, text in leads.items()})


def _publish_change(yard: Yard, task_id: str, _events: Sequence[Event]) -> None:
    from testyard.code_tasks.publishing import advance

    advance(yard, int(task_id))


def _follow_merge_request(yard: Yard, address: str, _events: Sequence[Event], queued: bool) -> None:
    from testyard.merge_requests.syncing import follow

    forge, _, number = address.rpartition(":")
    follow(yard, forge, int(number), queued)
