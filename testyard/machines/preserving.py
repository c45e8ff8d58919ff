"""Holds, as people ask for, extend, release and see them. A hold has its batch's id."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

from sqlalchemy import Connection, select

from machine_pool import admission, holds, reservations, resources, scheduling
from machine_pool.holds import Hold
from machine_pool.pools import Pool
from machine_pool.states import PEOPLE, Asker, HoldState, ReservationState
from testyard.core import audit
from testyard.core.actor import Actor, Role
from testyard.core.concurrency import check_version
from testyard.core.paging import Page, page
from testyard.core.store import clock
from testyard.core.yard import Yard
from testyard.machines import notices
from testyard.machines.pools import pool_named
from testyard_base.errors import BadInput, Forbidden

MAX_REASON = 2000
QUEUE_WEIGHED = 200
"""A hold's cost is worked out over this many of the longest waiters."""


@dataclass(frozen=True)
class HoldView:
    batch_id: int
    pool: str
    project: str
    state: HoldState
    asker: Asker
    owner: str
    reason: str
    cluster: str | None
    expires_at: float | None
    limited_by: int | None
    note: str
    extensions_left: int
    version: int
    logins: dict[str, str]
    """By machine, the command that opens its working folder, while the hold is active."""
    resources: list[str]
    """The units that it keeps, such as `analyser#1`."""
    delays: dict[int, float]
    """What it costs the queue: by waiting batch, how many seconds sooner a release would start it."""


def hold_batch(
    yard: Yard,
    actor: Actor,
    batch_id: int,
    reason: str,
    seconds: float | None = None,
    version: int | None = None,
) -> HoldView:
    """Preserve a batch's machines when it ends, or take over an automatic hold."""
    reason = check_reason(reason)
    with _deciding(yard, actor, batch_id, version) as (conn, pool):
        hold = holds.ask(conn, clock(conn), pool, batch_id, actor.name, reason, seconds)
        _record(conn, actor, hold, "asked", reason=reason)
    return _current(yard, batch_id)


def extend_hold(
    yard: Yard, actor: Actor, batch_id: int, seconds: float | None = None, version: int | None = None
) -> HoldView:
    """Keep the machines longer, as far as promises to waiting batches allow."""
    with _deciding(yard, actor, batch_id, version) as (conn, pool):
        before = holds.get(conn, batch_id).expires_at or 0
        hold = holds.extend(conn, clock(conn), pool, batch_id, seconds)
        gained = round((hold.expires_at or 0) - before)
        _record(conn, actor, hold, "extended", seconds=gained, until=hold.expires_at, note=hold.note)
    return _current(yard, batch_id)


def release_hold(yard: Yard, actor: Actor, batch_id: int, version: int | None = None) -> HoldView:
    """Let a batch's machines be cleaned. Said while it still runs, this rules out an automatic hold."""
    with _deciding(yard, actor, batch_id, version) as (conn, pool):
        held = reservations.get(conn, batch_id).state is ReservationState.HELD
        hold = holds.decline(conn, clock(conn), pool, batch_id, actor.name)
        _record(conn, actor, hold, "released" if held else "called_off")
        notices.quarantines(
            yard, conn, (machine.name for machine in reservations.get(conn, batch_id).machines)
        )
    return _current(yard, batch_id)


def get_hold(yard: Yard, actor: Actor, batch_id: int) -> HoldView | None:
    """The batch's hold, past or present."""
    actor.require_any()
    with yard.store.read() as conn:
        if (hold := holds.of(conn, batch_id)) is None:
            return None
        actor.require(Role.VIEWER, hold.project)
        return _views(yard, conn, [hold])[0]


def list_holds(
    yard: Yard, actor: Actor, include_ended: bool = False, cursor: int | None = None, limit: int = 50
) -> Page[HoldView]:
    """Holds, those of the newest batches first."""
    query = select(holds.table).where(actor.sees(holds.table.c.project))
    if not include_ended:
        query = query.where(holds.table.c.state.in_(holds.LIVE))
    with yard.store.read() as conn:
        found = page(conn, query, holds.table.c.id, holds.from_row, cursor, limit)
        return Page(_views(yard, conn, found.items), found.next)


def check_reason(reason: str) -> str:
    if not 0 < len(reason := reason.strip()) <= MAX_REASON:
        raise BadInput(f"reason: say why the machines are needed, in up to {MAX_REASON} characters")
    return reason


def check_holder(who: Actor, hold: Hold) -> None:
    """A person's hold or loan is theirs and the maintainers'. An automatic one is any developer's."""
    who.require(Role.DEVELOPER, hold.project)
    another = hold.state in holds.LIVE and hold.asker in PEOPLE and hold.owner != who.name
    if another and not who.can(Role.MAINTAINER, hold.project):
        raise Forbidden(f"batch {hold.id} is held by {hold.owner}; ask them or a maintainer")


@contextmanager
def _deciding(
    yard: Yard, who: Actor, batch_id: int, version: int | None
) -> Iterator[tuple[Connection, Pool]]:
    with yard.store.write() as conn:
        reservation = reservations.locked(conn, batch_id)
        who.require(Role.DEVELOPER, reservation.project)
        if hold := holds.of(conn, batch_id):
            check_version(f"the hold of batch {batch_id}", version, hold.version)
            check_holder(who, hold)
        yield conn, pool_named(yard, reservation.pool)


def _record(conn: Connection, who: Actor, hold: Hold, action: str, **detail: object) -> None:
    audit.record(conn, who, f"hold.{action}", f"batch:{hold.id}", hold.project, **detail)


def _current(yard: Yard, batch_id: int) -> HoldView:
    with yard.store.read() as conn:
        return _views(yard, conn, [holds.get(conn, batch_id)])[0]


def _views(yard: Yard, conn: Connection, found: Sequence[Hold]) -> list[HoldView]:
    active = [hold for hold in found if hold.state is HoldState.ACTIVE]
    delays: dict[int, dict[int, float]] = {}
    for pool in {hold.pool for hold in active}:
        delays |= _delays(conn, pool_named(yard, pool), [hold.id for hold in active if hold.pool == pool])
    return [
        HoldView(
            batch_id=hold.id,
            pool=hold.pool,
            project=hold.project,
            state=hold.state,
            asker=hold.asker,
            owner=hold.owner,
            reason=hold.reason,
            cluster=hold.cluster,
            expires_at=hold.expires_at,
            limited_by=hold.limited_by,
            note=hold.note,
            extensions_left=max(0, pool_named(yard, hold.pool).holds.extensions - hold.extensions),
            version=hold.version,
            logins=notices.logins(yard, conn, hold.id) if hold.id in delays else {},
            resources=[unit.name for unit in resources.units_of(conn, hold.id)] if hold.id in delays else [],
            delays=delays.get(hold.id, {}),
        )
        for hold in found
    ]


def _delays(conn: Connection, pool: Pool, held: Sequence[int]) -> dict[int, dict[int, float]]:
    """For each hold, the queue's forecast with it against the forecast without."""
    seen = scheduling.snapshot(conn, clock(conn), pool)
    seen = replace(seen, waiting=sorted(seen.waiting, key=lambda request: request.first_wait)[:QUEUE_WEIGHED])

    def starts(without: int | None) -> dict[int, float]:
        others = [each for each in seen.reservations if each.owner != str(without)]
        return {
            int(id): at for id, at in admission.expected_starts(replace(seen, reservations=others)).items()
        }

    present = starts(None)
    return {
        hold: {
            id: present[id] - start
            for id, start in starts(hold).items()
            if present.get(id, start) >= start + 1
        }
        for hold in held
    }
