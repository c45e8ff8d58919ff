"""Reading the audit trail: backwards by the page, or forwards as news."""

from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import Connection, or_, select

from testyard.agent_tasks.access import seen_among
from testyard.core.actor import Actor, Role
from testyard.core.audit import Entry
from testyard.core.audit import audit_trail as trail
from testyard.core.paging import Page, page
from testyard.core.store import clock
from testyard.core.store.search import containing
from testyard.core.yard import Yard
from testyard.monitoring.trail_position import MAX_GAPS, Position

ENTRIES_AT_A_TIME = 500


@dataclass(frozen=True)
class NewsItem:
    entry: Entry
    position: str  # reading on from here gives all that follows, and nothing twice


@dataclass(frozen=True)
class News:
    items: list[NewsItem]
    position: str
    more: bool


def list_entries(
    yard: Yard,
    actor: Actor,
    project: str | None = None,
    subject: str | None = None,
    cursor: int | None = None,
    limit: int = 100,
    text: str | None = None,
) -> Page[Entry]:
    """Who did what, newest first. `text` is part of a person's name, or a thing's name without its kind."""
    query = select(trail).where(or_(actor.sees(trail.c.project), trail.c.project.is_(None)))
    for column, wanted in ((trail.c.project, project), (trail.c.subject, subject)):
        if wanted:
            query = query.where(column == wanted)
    with yard.store.read() as conn:
        if text:
            # A whole name, so that local-1 does not find local-12.
            named = trail.c.subject.iendswith(f":{text}", autoescape=True)
            query = query.where(named | containing(conn, trail.c.actor, text))
        found = page(conn, query, trail.c.id, lambda row: Entry(**row), cursor, limit)
        return Page(_visible(conn, actor, found.items), found.next)


def read_news(
    yard: Yard, actor: Actor, after: str | None = None, project: str | None = None, subject: str | None = None
) -> News:
    """The entries that follow a position. With none, only the present position."""
    actor.require_any()
    with yard.store.read() as conn:
        now = clock(conn)
        if not after:
            return News([], str(_present(conn).settled(now)), more=False)
        position = Position.parse(after)
        entries = _unread(conn, position)
        wanted = [e for e in entries if project in (None, e.project) and subject in (None, e.subject)]
        shown = {entry.id for entry in _visible(conn, actor, wanted)}
    items = []
    for entry in entries:
        position = position.after(entry.id, entry.at)
        if entry.id in shown:
            items.append(NewsItem(entry, str(position)))
    more = len(entries) == ENTRIES_AT_A_TIME
    return News(items, str(position if more else position.settled(now)), more)


def _present(conn: Connection) -> Position:
    """The gaps among the last entries are the transactions that are open now."""
    latest = conn.execute(select(trail.c.id, trail.c.at).order_by(trail.c.id.desc()).limit(MAX_GAPS)).all()
    position = Position(latest[-1].id if len(latest) == MAX_GAPS else 0)
    for entry_id, at in reversed(latest):
        position = position.after(entry_id, at)
    return position


def _unread(conn: Connection, position: Position) -> list[Entry]:
    # Two queries, because SQLite would scan the whole trail for one with both conditions.
    in_gaps = (
        [or_(*(trail.c.id.between(gap.first, gap.last) for gap in position.gaps))] if position.gaps else []
    )
    entries: list[Entry] = []
    for unread in (*in_gaps, trail.c.id > position.highest):
        query = select(trail).where(unread).order_by(trail.c.id).limit(ENTRIES_AT_A_TIME - len(entries))
        entries += [Entry(**row) for row in conn.execute(query).mappings()]
    return entries


def _visible(conn: Connection, actor: Actor, entries: Sequence[Entry]) -> list[Entry]:
    """Those of the actor's projects and of no project, less those of tasks that are private to others."""
    named = {
        int(entry.subject.removeprefix("task:")) for entry in entries if entry.subject.startswith("task:")
    }
    seen = seen_among(conn, actor, named) if named else ()
    hidden = {f"task:{task_id}" for task_id in named.difference(seen)}
    return [
        entry
        for entry in entries
        if entry.subject not in hidden and (entry.project is None or actor.can(Role.VIEWER, entry.project))
    ]
