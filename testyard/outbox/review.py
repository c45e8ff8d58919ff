"""What people do with the outbox: look at it, and replay what was parked."""

from sqlalchemy import Connection, select

from testyard.core import audit
from testyard.core.actor import Actor, Role
from testyard.core.paging import Page, page
from testyard.core.store import clock
from testyard.core.yard import Yard
from testyard.outbox.events import Event, EventState
from testyard.outbox.tables import outbox_claims as claims
from testyard.outbox.tables import outbox_events as events
from testyard_base.errors import Conflict, NotFound

_DEAD = events.c.state == EventState.DEAD


def list_events(
    yard: Yard, actor: Actor, state: EventState = EventState.DEAD, cursor: int | None = None, limit: int = 100
) -> Page[Event]:
    """Notifications in one state, newest first."""
    query = select(events).where(events.c.state == state, actor.sees(events.c.project))
    with yard.store.read() as conn:
        return page(conn, query, events.c.id, Event.of, cursor, limit)


def show_event(yard: Yard, actor: Actor, event_id: int) -> Event:
    """A notification, with its last error."""
    with yard.store.read() as conn:
        row = conn.execute(select(events).where(events.c.id == event_id)).mappings().first()
    if row is None:
        raise NotFound(f"there is no event {event_id}")
    actor.require(Role.VIEWER, row["project"])
    return Event.of(row)


def last_error(conn: Connection, destination: str) -> str | None:
    """Of the destination's latest event that has been tried. A delivery clears it."""
    indexed = (events.c.state.in_(list(EventState)), events.c.destination == destination)
    tried = select(events.c.error).where(*indexed, events.c.tries > 0)
    error: str | None = conn.scalar(tried.order_by(events.c.id.desc()).limit(1))
    return error


def replay_event(yard: Yard, actor: Actor, event_id: int, version: int) -> None:
    """Gives a dead event a new round of tries, starting now."""
    event = show_event(yard, actor, event_id)
    actor.require(Role.MAINTAINER, event.project)
    with yard.store.write() as conn:
        if event.version != version or not _replay(conn, actor, event):
            raise Conflict(f"event {event_id} is {event.state}, at version {event.version}; look at it again")


def replay_destination(yard: Yard, actor: Actor, destination: str) -> int:
    """Replays a destination's dead events in the projects that the caller maintains, and counts them."""
    actor.require_any(Role.MAINTAINER)
    with yard.store.read() as conn:
        rows = conn.execute(select(events).where(_DEAD, events.c.destination == destination)).mappings()
        mine = [Event.of(row) for row in rows if actor.can(Role.MAINTAINER, row["project"])]
    replayed = 0
    for event in mine:
        with yard.store.write() as conn:
            replayed += _replay(conn, actor, event)
    return replayed


def _replay(conn: Connection, actor: Actor, event: Event) -> bool:
    now = clock(conn)
    # The claim is written before the event, in the order that consumers lock them.
    resting = claims.update().where(claims.c.destination == event.destination, claims.c.token.is_(None))
    conn.execute(resting.values(free_at=now, failures=0))
    unchanged = events.update().where(_DEAD, events.c.id == event.id, events.c.version == event.version)
    fresh = unchanged.values(state=EventState.PENDING, tries=0, due_at=now, version=event.version + 1)
    if not conn.execute(fresh).rowcount:
        return False
    audit.record(conn, actor, "event.replayed", f"event:{event.id}", event.project, key=event.key)
    return True
