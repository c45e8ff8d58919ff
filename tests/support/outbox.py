"""Looking into the outbox, and moving its time on."""

from sqlalchemy import select

from testyard.outbox.tables import outbox_claims, outbox_events


def stored_events(yard):
    with yard.store.read() as conn:
        return conn.execute(select(outbox_events).order_by("id")).all()


def let_time_pass(yard):
    """Makes every event due, and ends every lease and rest."""
    with yard.store.write() as conn:
        conn.execute(outbox_claims.update().values(free_at=0))
        conn.execute(outbox_events.update().values(due_at=0))
