"""What has failed on a branch and not passed since. How clusters stand is derived from these rows."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from sqlalchemy import Connection, Row, select

from failure_analysis.reports.cases import Status
from testyard.batches.batch import batch_view
from testyard.core.store.bulk import chunks, insert_tuples, where_in
from testyard.machines.aftermath import still_out
from testyard.triage.batch_run import BatchRun
from testyard.triage.tables import intakes, red_tests, results, sightings
from testyard.triage.tables import tests as catalogue

# Each cluster's tests, and whether a quarantine excuses each. None is the batch as a whole.
Members = Mapping[int, Mapping[int | None, bool]]
RedRows = Sequence[Row[*tuple[Any, ...]]]


class Redness(StrEnum):
    FAILING = "failing"
    SUPERSEDED = "superseded"  # its test last failed in another way
    MACHINE_OUT = "machine_out"  # the suite has since run elsewhere, but the broken machine is not back


@dataclass(frozen=True)
class Shown:
    """What one batch showed."""

    members: Members
    passed: Collection[int]
    superseding: Collection[int]  # the tests whose failure here takes the place of their earlier ones
    whole: bool


def red_before(conn: Connection, run: BatchRun) -> RedRows:
    """The rows that this batch can speak to."""
    place = {name: getattr(run, name) for name in ("project", "suite", "branch", "configuration")}
    rows = conn.execute(select(red_tests).filter_by(**place))
    return [row for row in rows if row.test_id or row.shard == run.shard]


def track(conn: Connection, run: BatchRun, before: RedRows, shown: Shown) -> None:
    listed = {(row.cluster_id, row.test_id) for row in before}
    place = {name: getattr(run, name) for name in ("project", "suite", "branch", "configuration", "shard")}
    new = [
        (cluster_id, test, excused)
        for cluster_id, tests in shown.members.items()
        for test, excused in tests.items()
        if (cluster_id, test) not in listed
    ]
    insert_tuples(conn, red_tests, "cluster_id test_id excused", new, batch_id=run.batch_id, **place)
    again: dict[bool, list[int]] = defaultdict(list)
    green: list[int] = []
    superseded: list[int] = []
    machine_out: list[int] = []
    outlived = _outlived(conn, run, {row.test_id for row in before if row.test_id} - set(shown.passed))
    for row in (row for row in before if row.batch_id < run.batch_id):
        if row.test_id in (tests := shown.members.get(row.cluster_id, {})):
            again[tests[row.test_id]].append(row.id)
        elif run.sick:
            continue
        elif row.test_id in shown.passed or (shown.whole and row.test_id in outlived):
            green.append(row.id)
        elif row.test_id in shown.superseding:
            superseded.append(row.id)
        elif row.test_id is None and shown.whole:
            (machine_out if awaits_machine(conn, row.cluster_id) else green).append(row.id)
    for excused, ids in again.items():
        _set(conn, ids, state=Redness.FAILING, excused=excused, batch_id=run.batch_id)
    _set(conn, superseded, state=Redness.SUPERSEDED)
    _set(conn, machine_out, state=Redness.MACHINE_OUT)
    for some in chunks(green):
        conn.execute(red_tests.delete().where(red_tests.c.id.in_(some)))


def _outlived(conn: Connection, run: BatchRun, red: Collection[int]) -> set[int]:
    """Results such as `db.test.js::[file failed]` never pass. They end once the tests beside them run."""
    stand_ins = select(catalogue.c.id, catalogue.c.name).where(catalogue.c.name.like("%::[% failed]"))
    ran = select(results.c.test_id).join(catalogue, catalogue.c.id == results.c.test_id)
    ran = ran.where(results.c.batch_id == run.batch_id, results.c.status != Status.SKIPPED)
    over = set()
    for test_id, name in where_in(conn, stand_ins, catalogue.c.id, red):
        beside = catalogue.c.name.startswith(name.rpartition("[")[0], autoescape=True)
        if (found := set(conn.scalars(ran.where(beside)))) and test_id not in found:
            over.add(test_id)
    return over


def awaits_machine(conn: Connection, cluster_id: int) -> bool:
    """A machine's fault is not mended by a pass on another machine."""
    broken = select(intakes.c.batch_id).join(sightings, sightings.c.batch_id == intakes.c.batch_id)
    broken = broken.where(sightings.c.cluster_id == cluster_id, intakes.c.sick)
    batch_ids = conn.scalars(broken.order_by(sightings.c.batch_id.desc()).limit(100)).all()
    return bool(batch_ids) and still_out(conn, batch_ids)


def passed_since(conn: Connection, run: BatchRun, tests: Collection[int | None]) -> set[int | None]:
    """Of a slow batch's failures, those that a later batch has already shown to be over."""
    batches = batch_view()
    query = select(intakes.c.batch_id, intakes.c.whole, batches.c.shard).where(run.later_on_branch())
    later = conn.execute(query.join(batches, batches.c.id == intakes.c.batch_id)).all()
    if not later:
        return set()
    passes = select(results.c.test_id).where(
        results.c.batch_id.in_([row.batch_id for row in later]), results.c.status == Status.PASSED
    )
    over = {row.test_id for row in where_in(conn, passes, results.c.test_id, set(filter(None, tests)))}
    return over | {None for row in later if row.whole and row.shard == run.shard}


def _set(conn: Connection, ids: Sequence[int], **values: object) -> None:
    for some in chunks(ids):
        conn.execute(red_tests.update().where(red_tests.c.id.in_(some)).values(values))
