"""The worker's part in the outbox."""

from sqlalchemy import select

from testyard.core.yard import Duty, Yard
from testyard.outbox.events import EventState
from testyard.outbox.tables import outbox_claims, outbox_events

KEPT_SECONDS = 30 * 86400
FORGOTTEN_AT_A_TIME = 5000


def forget_delivered(yard: Yard) -> None:
    """Dead events stay until someone replays them."""
    before = yard.store.now() - KEPT_SECONDS
    oldest = select(outbox_events.c.id, outbox_events.c.due_at).order_by(outbox_events.c.id)
    with yard.store.read() as conn:
        delivered = oldest.where(outbox_events.c.state == EventState.DELIVERED).limit(FORGOTTEN_AT_A_TIME)
        expired = [row.id for row in conn.execute(delivered) if row.due_at < before]
    if expired:
        with yard.store.write() as conn:
            conn.execute(outbox_claims.delete().where(outbox_claims.c.free_at < before))
            conn.execute(outbox_events.delete().where(outbox_events.c.id.in_(expired)))


DUTIES = [Duty("forget delivered events", 600, forget_delivered)]
