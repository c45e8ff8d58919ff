"""Take in a batch's results: store them, cluster the failures, and diagnose each cluster by rules."""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from operator import attrgetter

from sqlalchemy import Connection, func, select

from failure_analysis.attribution.of_batches import attribute
from failure_analysis.crashes.crash import Crash
from failure_analysis.grouping.signatures import Signature, signatures
from failure_analysis.reports.cases import RED, Case, Counts, Status, masked
from failure_analysis.reports.namesakes import may_be_one_file
from testyard.batches.states import Outcome
from testyard.core.store.bulk import CHUNK, chunks, insert_tuples
from testyard.core.yard import Yard
from testyard.triage.batch_failures import BatchFailure, batch_crashes, batch_signatures
from testyard.triage.batch_run import BatchRun, load_batch_run
from testyard.triage.catalogue import RunnerId, Transaction, register
from testyard.triage.clustering import Overtaken, Rehearsal, newcomers
from testyard.triage.due_diagnoses import diagnose_due
from testyard.triage.flakes import Rerun
from testyard.triage.publishing import Failure, publish
from testyard.triage.ranges import Ranges
from testyard.triage.results import ORDER
from testyard.triage.rule_diagnoses import diagnose_batch
from testyard.triage.suspecting import draw_up_lineups
from testyard.triage.tables import failures, intakes, results
from testyard_base.masking import Masker

__all__ = ["BatchFailure", "Intake", "take_in"]

log = logging.getLogger(__name__)

_REHEARSALS = 4  # when other batches keep ending first, the failures are grouped by their looks alone


@dataclass(frozen=True)
class Intake:
    counts: Counts
    excused: int  # red cases that a quarantine excuses
    flaky: int  # other red cases whose test also passed on this commit and configuration


def take_in(
    yard: Yard,
    batch_id: int,
    cases: Sequence[Case],
    *,
    reruns: Sequence[Case] = (),
    runner_id: RunnerId = attrgetter("id"),
    failure: BatchFailure | None = None,
    machine_problems: Sequence[str] = (),
    masker: Masker | None = None,
    guard: Callable[[Connection], object] = lambda conn: None,
) -> Intake:
    """Safe to repeat after a crash. `guard` runs first in each transaction, and raises to stop the work."""

    @contextmanager
    def transaction() -> Iterator[Connection]:
        with yard.store.write() as conn:
            guard(conn)
            yield conn

    masker = masker or Masker()
    machine_fault = failure is not None and failure.outcome is Outcome.INFRASTRUCTURE_ERROR
    with yard.store.read() as conn:
        run = load_batch_run(conn, batch_id, sick=machine_fault or bool(machine_problems))
        published = _summary(conn, batch_id)
    ranges, members = Ranges(yard, run), defaultdict(list)
    if published is None:
        cases = masked(cases, masker)
        loose: list[Crash] = []
        if not machine_fault and (failure or any(case.red for case in cases)):
            timed_out = failure is not None and failure.outcome is Outcome.TIMED_OUT
            cases, loose = attribute(cases, batch_crashes(yard, run), timed_out=timed_out)
        passed, found = _store(transaction, run, cases, masked(reruns, masker), runner_id)
        whole = batch_signatures(yard, run, failure, masker, loose, [each.signature for each in found])
        found = [*map(Failure, whole), *(_blame(whole[0], found) if machine_fault else found)]
        for tries_left in range(_REHEARSALS, -1, -1):
            rehearsal = _rehearse(ranges, found) if tries_left else None
            with suppress(Overtaken), transaction() as conn:
                publish(yard, conn, run, Counts.of(cases), passed, found, rehearsal)
                break
        for each in found:
            members[each.cluster_id].append(each.signature)
    if published or members:
        draw_up_lineups(ranges, transaction, masker, members)
    problems = [*machine_problems, *([failure.reason] if failure and machine_fault else [])]
    diagnose_batch(yard, transaction, run, failure, [masker.mask(problem) for problem in problems])
    diagnose_due(yard, run.project, transaction)
    with yard.store.read() as conn:
        summary = _summary(conn, batch_id)
    assert summary is not None
    return summary


def _rehearse(ranges: Ranges, found: list[Failure]) -> Rehearsal | None:
    """Groups the new failures by the changes that they point at, if those are known."""
    run = ranges.run
    if run.sick or not (found and ranges.repository and (run.mainline or ranges.target)):
        return None
    with ranges.yard.store.read() as conn:
        new = newcomers(conn, run, [each.signature for each in found])
    keys = {each.key for each in new.failures}
    tests = [each.test_id for each in found if each.signature.key in keys]
    if not (tests and (changes := ranges.commonest(tests[:: len(tests) // 100 + 1]))):
        return None
    from failure_analysis.suspects.judging import by_changes

    try:
        return Rehearsal(new, new.grouped(by_changes(changes)))
    except Exception:  # No repository, however odd, may cost a batch its results.
        log.exception("batch %s: its failures are grouped without the diffs", run.batch_id)
        return None


def _store(
    transaction: Transaction, run: BatchRun, cases: list[Case], reruns: list[Case], runner_id: RunnerId
) -> tuple[set[int], list[Failure]]:
    """Writes the results, which nobody sees yet. Returns the tests that passed, and the failures."""
    ids = register(transaction, run.project, run.suite, cases, runner_id, current=run.mainline)
    _clear(transaction, run.batch_id)
    tests: dict[Status, set[int]] = {status: set() for status in ORDER}
    failed: list[tuple[int, Case]] = []
    stored = 0
    for status in ORDER:
        for some in chunks([case for case in cases if case.status is status]):
            numbered = list(enumerate(some, stored + 1))
            rows = [(at, ids[case.label], case.duration, case.message, case.text) for at, case in numbered]
            with transaction() as conn:
                columns = "position test_id duration message text"
                insert_tuples(conn, results, columns, rows, batch_id=run.batch_id, status=status.value)
            stored += len(rows)
            tests[status].update([row[1] for row in rows])
            failed += numbered if status in RED else [pair for pair in numbered if pair[1].reran]
    passed = tests[Status.PASSED]
    passed.difference_update(*(tests[status] for status in RED))
    return passed, _failures(
        run, [pair for pair in failed if pair[1].status is not Status.SKIPPED], ids, reruns
    )


def _clear(transaction: Transaction, batch_id: int) -> None:
    """Removes what an earlier try left."""
    mine = results.c.batch_id == batch_id
    with transaction() as conn:
        left = conn.execute(select(func.max(results.c.position)).where(mine)).scalar() or 0
    for start in range(0, left, CHUNK):
        with transaction() as conn:
            conn.execute(results.delete().where(mine, results.c.position <= start + CHUNK))


def _failures(
    run: BatchRun, failed: list[tuple[int, Case]], ids: dict[str, int], reruns: list[Case]
) -> list[Failure]:
    again = defaultdict(list)
    for case in reruns:
        again[case.id].append(case)
    positions = {id(case): position for position, case in failed}
    found = []
    for each in signatures([case for _, case in failed]):
        case = each.case
        rerun = None if run.sick else _rerun(case, again.get(case.id, []))
        found.append(Failure(each, ids[case.label], positions[id(case)], rerun))
    return found


def _rerun(case: Case, namesakes: list[Case]) -> Rerun | None:
    """How a test that failed did when the runner or the suite ran it again."""
    mine = [each for each in namesakes if may_be_one_file(each.file, case.file)]
    if case.scope:
        mine = [each for each in mine if each.suite == case.suite and each.file == case.file]
    if any(each.also_passed or each.status is Status.PASSED for each in (case, *mine)):
        return Rerun.PASSED
    return Rerun.FAILED if case.reran or any(each.red for each in mine) else None


def _blame(fault: Signature, found: list[Failure]) -> list[Failure]:
    """What fails on a broken machine is put down to it. The retry shows whatever else is wrong."""
    return [replace(each, signature=replace(fault, case=each.signature.case)) for each in found]


def _summary(conn: Connection, batch_id: int) -> Intake | None:
    row = conn.execute(select(intakes).where(intakes.c.batch_id == batch_id)).first()
    if row is None:
        return None
    counts = Counts(row.passed, row.failed, row.errored, row.skipped)
    query = select(failures.c.quarantined, failures.c.rerun).where(failures.c.batch_id == batch_id)
    red = conn.execute(query.where(failures.c.position <= counts.red)).all()
    excused = sum(quarantined for quarantined, _ in red)
    flaky = sum(rerun == Rerun.PASSED and not quarantined for quarantined, rerun in red)
    # pytest lists a failed test again if its teardown fails too, and that listing has no row of its own.
    return Intake(counts, counts.red if red and excused == len(red) else excused, flaky)
