"""The catalogue of tests, which results and imports fill."""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from hashlib import blake2b

from sqlalchemy import Connection, bindparam, select

from testyard.store import clock
from testyard.triage.bulk import chunks, insert_tuples
from testyard.triage.cases import Case, Status
from testyard.triage.clusters import take_turn
from testyard.triage.tables import tests

RunnerId = Callable[[Case], str]
Transaction = Callable[[], AbstractContextManager[Connection]]

_COLUMNS = "digest project suite name runner_id file duration seen_at"


def register(
    transaction: Transaction,
    project: str,
    suite: str,
    cases: Iterable[Case],
    runner_id: RunnerId,
    *,
    current: bool,
) -> dict[str, int]:
    """Adds the cases' tests, a chunk to a transaction, and returns the row id of each `Case.id`.

    `current` says that they come from a branch as it stands, so they exist and their durations hold.
    """
    scope = f"{project}\0{suite}\0"
    by_digest = {_digest(scope + case.id): case for case in cases}
    ids = {}
    # In the index's order, each chunk writes a few pages of it and not all of them.
    for digests in chunks(sorted(by_digest)):
        with transaction() as conn:
            take_turn(conn, project)
            found = _register(
                conn, project, suite, {key: by_digest[key] for key in digests}, runner_id, current
            )
        ids.update({by_digest[key].id: test_id for key, test_id in found.items()})
    return ids


def _digest(name: str) -> int:
    return int.from_bytes(blake2b(name.encode(), digest_size=8).digest(), signed=True)


def _register(
    conn: Connection,
    project: str,
    suite: str,
    cases: dict[int, Case],
    runner_id: RunnerId,
    current: bool,
) -> dict[int, int]:
    seen_at = clock(conn) if current else None
    wanted = tests.c.digest.in_(bindparam("digests", list(cases)))
    known = conn.execute(
        select(tests.c.digest, tests.c.id, tests.c.duration, tests.c.runner_id).where(wanted)
    ).all()
    ids = {key: test_id for key, test_id, _, _ in known}
    if known and current:
        conn.execute(tests.update().where(wanted).values(seen_at=seen_at))
        _refresh(conn, [(cases[key], *row) for key, *row in known], runner_id)
    new = [
        (key, project, suite, case.id, runner_id(case), case.file, case.duration, seen_at)
        for key, case in cases.items()
        if key not in ids
    ]
    if new:
        last = conn.execute(select(tests.c.id).order_by(tests.c.id.desc()).limit(1)).scalar() or 0
        insert_tuples(conn, tests, _COLUMNS, new)
        added = conn.execute(select(tests.c.digest, tests.c.id).where(tests.c.id > last)).all()
        ids.update({key: test_id for key, test_id in added if key in cases})
    return ids


def _refresh(conn: Connection, known: list[tuple[Case, int, float, str]], runner_id: RunnerId) -> None:
    """Rewrites only the tests that changed enough to matter to sharding."""
    changed = []
    for case, test_id, duration, asked_as in known:
        moved = case.status is not Status.SKIPPED and abs(case.duration - duration) > 0.05 + duration / 5
        if moved or runner_id(case) != asked_as:
            took = case.duration if moved else duration
            changed.append(
                {"test": test_id, "duration": took, "runner_id": runner_id(case), "file": case.file}
            )
    if changed:
        conn.execute(tests.update().where(tests.c.id == bindparam("test")), changed)
