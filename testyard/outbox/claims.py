"""A consumer's sole right to deliver to one destination, and what it writes under that right."""

import uuid
from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import Connection, bindparam, func, or_, select

from testyard.core.concurrency import LeaseLost
from testyard.core.sections.notifications import NotificationSettings
from testyard.core.store import clock
from testyard.core.yard import Yard
from testyard.outbox.events import DeliveryFailed, Event, EventState, Undeliverable
from testyard.outbox.tables import outbox_claims as claims
from testyard.outbox.tables import outbox_events as events
from testyard_base.sql import insert_if_new

LONGEST_RETRY = 3600
LONGEST_REST = 300
ERROR_LENGTH = 2000

_PENDING = events.c.state == EventState.PENDING


@dataclass(frozen=True)
class Claim:
    yard: Yard
    destination: str
    token: str

    def due_events(self, limit: int) -> list[Event]:
        with self.yard.store.read() as conn:
            due = select(events).where(
                _PENDING, events.c.destination == self.destination, events.c.due_at <= clock(conn)
            )
            rows = conn.execute(due.order_by(events.c.due_at, events.c.id).limit(limit)).mappings()
            return [Event.of(row) for row in rows]

    def acknowledge(self, delivered: Sequence[Event]) -> None:
        with self.yard.store.write() as conn:
            self._set(conn, failures=0)
            these = events.update().where(events.c.id.in_([event.id for event in delivered]))
            conn.execute(these.values(state=EventState.DELIVERED, tries=events.c.tries + 1, error=None))

    def fail(self, failed: Sequence[Event], failure: DeliveryFailed) -> None:
        """Backs the events off and rests the destination, so that a backlog does not hammer it."""
        settings, hopeless = self._settings, isinstance(failure, Undeliverable)
        with self.yard.store.write() as conn:
            now = clock(conn)
            before = conn.scalar(select(claims.c.failures).where(claims.c.destination == self.destination))
            rest = 0 if hopeless else self._pause(before or 0, LONGEST_REST, failure)
            self._set(conn, token=None, free_at=now + rest, failures=claims.c.failures + 1)
            changes = [
                {
                    "event": event.id,
                    "state": EventState.DEAD
                    if hopeless or event.tries + 1 >= settings.tries
                    else event.state,
                    "tries": event.tries + 1,
                    "due_at": now + self._pause(event.tries, LONGEST_RETRY, failure),
                    "error": str(failure)[:ERROR_LENGTH],
                }
                for event in failed
            ]
            conn.execute(events.update().where(events.c.id == bindparam("event")), changes)

    def renew(self) -> None:
        with self.yard.store.write() as conn:
            self._set(conn, free_at=clock(conn) + self._settings.lease)

    def release(self) -> None:
        with self.yard.store.write() as conn:
            self._set(conn, token=None, free_at=clock(conn))

    @property
    def _settings(self) -> NotificationSettings:
        return self.yard.settings.notifications

    def _pause(self, earlier_failures: int, longest: float, failure: DeliveryFailed) -> float:
        doubled = self._settings.first_retry * 2.0 ** min(earlier_failures, 30)
        return max(min(doubled, longest), min(failure.retry_after, LONGEST_RETRY))

    def _set(self, conn: Connection, **values: object) -> None:
        mine = claims.update().where(claims.c.destination == self.destination, claims.c.token == self.token)
        if conn.execute(mine.values(values)).rowcount != 1:
            raise LeaseLost(f"another worker took over deliveries to {self.destination}")


def claim_due(yard: Yard, limit: int) -> list[Claim]:
    """Takes destinations that have events due and are neither held nor resting, longest waiting first."""
    names = _unclaimed(yard, limit)
    if not names:
        return []
    token = uuid.uuid4().hex
    with yard.store.write() as conn:
        now = clock(conn)
        free = select(claims.c.destination).where(claims.c.destination.in_(names), claims.c.free_at <= now)
        taken = conn.scalars(free.with_for_update(skip_locked=True)).all()
        lease = {"token": token, "free_at": now + yard.settings.notifications.lease}
        conn.execute(claims.update().where(claims.c.destination.in_(taken)).values(lease))
    return [Claim(yard, name, token) for name in taken]


def _unclaimed(yard: Yard, limit: int) -> list[str]:
    waiting = (
        select(events.c.destination, func.min(events.c.due_at).label("since"))
        .where(_PENDING)
        .group_by(events.c.destination)
        .subquery()
    )
    with yard.store.read() as conn:
        now = clock(conn)
        rows = conn.execute(
            select(waiting.c.destination, claims.c.free_at)
            .outerjoin(claims, claims.c.destination == waiting.c.destination)
            .where(waiting.c.since <= now, or_(claims.c.free_at.is_(None), claims.c.free_at <= now))
            .order_by(waiting.c.since)
            .limit(limit)
        ).all()
    if new := sorted(row.destination for row in rows if row.free_at is None):
        with yard.store.write() as conn:
            conn.execute(insert_if_new(claims), [{"destination": name, "free_at": now} for name in new])
    return [row.destination for row in rows]
