"""A batch's results, and a test's results over time."""

from dataclasses import dataclass, fields
from enum import StrEnum
from itertools import accumulate
from typing import Any, Self

from sqlalchemy import Connection, RowMapping, Select, func, select

from failure_analysis.reports.cases import Status
from testyard.batches.batch import load_batch
from testyard.core.actor import Actor, Role
from testyard.core.paging import Page, page, page_in_order
from testyard.core.store import clock
from testyard.core.store.search import containing
from testyard.core.yard import Yard
from testyard.triage.arguments import visible
from testyard.triage.flakes import Rerun
from testyard.triage.recent_runs import Lately, lately
from testyard.triage.tables import (
    RESULT_OF_FAILURE,
    failures,
    flaky_tests,
    intakes,
    quarantines,
    results,
    tests,
)
from testyard_base.errors import NotFound

ORDER = (Status.FAILED, Status.ERRORED, Status.SKIPPED, Status.PASSED)
"""A batch's results are stored in this order, so each status is one range of positions."""

_MONTH = 30 * 86400


class Sort(StrEnum):
    NEWEST = "newest"
    NAME = "name"
    FAILURES = "failures"  # the most in the last 30 days
    FLAKES = "flakes"
    DURATION = "duration"


@dataclass(frozen=True)
class Result:
    batch_id: int
    position: int
    test_id: int
    name: str
    status: Status
    duration: float
    message: str
    text: str
    cluster_id: int | None
    rerun: Rerun | None
    quarantined: bool
    at: float
    branch: str
    commit: str | None
    sick: bool

    @classmethod
    def of(cls, row: RowMapping) -> Self:
        values: dict[str, Any] = {field.name: row[field.name] for field in fields(cls)}
        values |= {"status": Status(row["status"]), "rerun": row["rerun"] and Rerun(row["rerun"])}
        values.update({"quarantined": bool(row["quarantined"])})
        return cls(**values)


@dataclass(frozen=True)
class CatalogueEntry:
    id: int
    version: int  # of its quarantine; 0 if it has never had one
    project: str
    suite: str
    name: str
    runner_id: str
    file: str
    duration: float
    flakes: int
    last_flake_at: float | None
    quarantined_until: float | None  # None unless a quarantine is in force
    quarantine_owner: str | None
    quarantine_reason: str | None


@dataclass(frozen=True)
class RatedTest(CatalogueEntry):
    lately: Lately


@dataclass(frozen=True)
class Record:
    """How a test did in its latest runs on sound machines."""

    test: CatalogueEntry
    runs: int
    failures: int
    flakes: int


_RESULTS = (
    select(results, tests.c.name, failures.c.cluster_id, failures.c.rerun, failures.c.quarantined)
    .add_columns(intakes.c.at, intakes.c.branch, intakes.c.commit, intakes.c.sick)
    .select_from(results)
    .join(intakes, intakes.c.batch_id == results.c.batch_id)
    .join(tests, tests.c.id == results.c.test_id)
    .outerjoin(failures, RESULT_OF_FAILURE)
)
_ENTRIES = (
    select(tests, flaky_tests.c.flakes, flaky_tests.c.last_at)
    .add_columns(quarantines.c.owner, quarantines.c.reason, quarantines.c.until, quarantines.c.version)
    .outerjoin(flaky_tests, flaky_tests.c.test_id == tests.c.id)
    .outerjoin(quarantines, quarantines.c.test_id == tests.c.id)
)


def list_results(
    yard: Yard,
    actor: Actor,
    batch_id: int,
    status: Status | None = None,
    text: str | None = None,
    cursor: int | None = None,
    limit: int = 100,
) -> Page[Result]:
    """A batch's results, the red ones first. `text` is looked for in the tests' names."""
    query = _RESULTS.where(results.c.batch_id == batch_id)
    with yard.store.read() as conn:
        if text:
            query = query.where(containing(conn, tests.c.name, text))
        actor.require(Role.VIEWER, load_batch(conn, batch_id).project)
        counts = conn.execute(select(intakes).where(intakes.c.batch_id == batch_id)).mappings().first()
        if status and counts:
            end = dict(zip(ORDER, accumulate(counts[each] for each in ORDER), strict=True))[status]
            query = query.where(results.c.position.between(end - counts[status] + 1, end))
        return page(conn, query, results.c.position, Result.of, cursor, limit, newest_first=False)


def list_tests(
    yard: Yard,
    actor: Actor,
    project: str | None = None,
    suite: str | None = None,
    text: str | None = None,
    flaky: bool = False,
    quarantined: bool = False,
    cursor: int | None = None,
    limit: int = 50,
    sort: Sort = Sort.NEWEST,
) -> Page[RatedTest]:
    """The catalogue, or only its flaky or quarantined tests."""
    # Without a suite, the index on project and suite would have the database sort the whole catalogue.
    query = _ENTRIES.where(visible(actor, tests.c.project if suite else tests.c.project + "", project))
    if suite:
        query = query.where(tests.c.suite == suite)
    now = yard.store.now()
    if flaky:
        query = query.where(tests.c.id.in_(select(flaky_tests.c.test_id)))
    if quarantined:
        query = query.where(tests.c.id.in_(select(quarantines.c.test_id).where(quarantines.c.until > now)))
    with yard.store.read() as conn:
        if text:
            query = query.where(containing(conn, tests.c.name, text))
        if sort == Sort.NEWEST:
            found = page(conn, query, tests.c.id, lambda row: _entry(row, now), cursor, limit)
        else:
            found = page_in_order(
                conn, _sorted(query, sort, now), lambda row: _entry(row, now), cursor, limit
            )
        records = lately(conn, [test.id for test in found.items])
    return Page([RatedTest(**vars(test), lately=records[test.id]) for test in found.items], found.next)


def _sorted(query: Select[*tuple[Any, ...]], sort: Sort, now: float) -> Select[*tuple[Any, ...]]:
    if sort == Sort.FAILURES:
        red = (
            select(failures.c.test_id, func.count().label("times"))
            .join(intakes, intakes.c.batch_id == failures.c.batch_id)
            .where(intakes.c.at > now - _MONTH, ~intakes.c.sick)
            .group_by(failures.c.test_id)
            .subquery()
        )
        return query.outerjoin(red, red.c.test_id == tests.c.id).order_by(red.c.times.desc(), tests.c.id)
    if sort == Sort.NAME:
        return query.order_by(tests.c.name, tests.c.id)
    most = flaky_tests.c.flakes if sort == Sort.FLAKES else tests.c.duration
    return query.order_by(most.desc(), tests.c.id)


def show_test(yard: Yard, actor: Actor, test_id: int) -> Record:
    with yard.store.read() as conn:
        test = load_test(conn, actor, test_id, Role.VIEWER)
        record = lately(conn, [test_id])[test_id]
    return Record(test, record.runs, record.failures, record.flakes)


def list_test_runs(
    yard: Yard, actor: Actor, test_id: int, cursor: int | None = None, limit: int = 50
) -> Page[Result]:
    """A test's results, newest first."""
    with yard.store.read() as conn:
        load_test(conn, actor, test_id, Role.VIEWER)
        return page(
            conn, _RESULTS.where(results.c.test_id == test_id), results.c.batch_id, Result.of, cursor, limit
        )


def load_test(conn: Connection, actor: Actor, test_id: int, role: Role) -> CatalogueEntry:
    row = conn.execute(_ENTRIES.where(tests.c.id == test_id)).mappings().first()
    if row is None:
        raise NotFound(f"there is no test {test_id}")
    actor.require(role, row["project"])
    return _entry(row, clock(conn))


def _entry(row: RowMapping, now: float) -> CatalogueEntry:
    in_force = (row["until"] or 0) > now
    return CatalogueEntry(
        **{name: row[name] for name in ("id", "project", "suite", "name", "runner_id", "file", "duration")},
        version=row["version"] or 0,
        flakes=row["flakes"] or 0,
        last_flake_at=row["last_at"],
        quarantined_until=row["until"] if in_force else None,
        quarantine_owner=row["owner"] if in_force else None,
        quarantine_reason=row["reason"] if in_force else None,
    )
