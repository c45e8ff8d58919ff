"""Compare two runs, commits or branches."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection, Row, select

from failure_analysis.diagnosis import Verdict
from failure_analysis.reports.cases import RED, Status
from testyard.batches.tables import batches
from testyard.core.actor import Actor
from testyard.core.store.bulk import where_in
from testyard.core.yard import Yard
from testyard.insights.commits import CommitRange, ranges_between
from testyard.insights.differences import Change, Difference, Tested, differences, load_tested
from testyard.insights.snapshots import Kind, Part, Snapshot, find_snapshot
from testyard.triage.arguments import visible
from testyard.triage.flakes import Rerun
from testyard.triage.tables import clusters, failures, tests

_FATES = (Change.NEWLY_FAILING, Change.STILL_FAILING, Change.NO_RESULT, Change.FIXED)
FailureRows = dict[tuple[int, int | None], Row[*tuple[Any, ...]]]  # by batch and test


@dataclass(frozen=True)
class Side:
    kind: Kind
    name: str
    commit: str | None  # the newest that was tested
    runs: list[int]
    passed: int  # tests, each counted once
    failed: int


@dataclass(frozen=True)
class ChangedTest:
    test: str
    test_id: int
    suite: str
    configurations: list[str]  # those in which it changed so; the rest of this is of the first
    before: Status | None
    after: Status | None
    before_seconds: float | None
    after_seconds: float | None
    cluster_id: int | None  # of its failure in B or, if it has none there, in A
    batch_id: int
    flaky: bool  # that failure's commit has also passed it
    quarantined: bool


@dataclass(frozen=True)
class ComparedCause:
    id: int
    title: str
    verdict: Verdict | None
    newly_failing: int
    still_failing: int
    no_result: int
    fixed: int
    stopped: list[str]  # the suites that it stopped as a whole in B


@dataclass(frozen=True)
class Gap:
    """A suite of which one side lacks some results, or has them from another commit."""

    side: str  # a or b
    suite: str
    configuration: str
    why: str


@dataclass(frozen=True)
class Comparison:
    a: Side
    b: Side
    newly_failing: list[ChangedTest]
    still_failing: list[ChangedTest]
    no_result: list[ChangedTest]  # B skipped a test that failed in A, or did not get as far as a test
    fixed: list[ChangedTest]
    added: list[ChangedTest]
    removed: list[ChangedTest]
    slower: list[ChangedTest]  # by the most seconds first
    causes: list[ComparedCause]  # the most pressing first
    gaps: list[Gap]
    ranges: list[CommitRange]


def compare(yard: Yard, actor: Actor, a: str, b: str, project: str | None = None) -> Comparison:
    """B against A. Each is a branch, a run's number or a commit, and may say so, as in `run:12`."""
    actor.require_any()
    scope = visible(actor, batches.c.project, project)
    old, new = (find_snapshot(yard, name, scope) for name in (a, b))
    with yard.store.read() as conn:
        before, after = load_tested(conn, old.batches), load_tested(conn, new.batches)
        parts = sorted({*before, *after})
        found = [each for part in parts for each in differences(part, before[part], after[part])]
        batch_ids = {id for each in (*old.batches, *new.batches) for id in (each.id, each.build_id) if id}
        query = select(*failures.c["batch_id", "test_id", "cluster_id", "rerun", "quarantined"])
        failed = {row[:2]: row for row in where_in(conn, query, failures.c.batch_id, batch_ids)}
        changed = _changed_tests(conn, found, failed)
        causes = _causes(conn, changed, new, failed)
    return Comparison(
        _side(old, before),
        _side(new, after),
        **{change.value: changed[change] for change in Change},
        causes=causes,
        gaps=[*_gaps("a", old, before), *_gaps("b", new, after)],
        ranges=ranges_between(yard, old.batches, new.batches),
    )


def _side(snapshot: Snapshot, parts: dict[Part, Tested]) -> Side:
    passed, red = set[int](), set[int]()
    for tested in parts.values():
        passed.update(test for test, result in tested.results.items() if result.status == Status.PASSED)
        red.update(test for test, result in tested.results.items() if result.status in RED)
    runs = sorted({each.submission_id for each in snapshot.batches})
    return Side(snapshot.kind, snapshot.name, snapshot.batches[0].commit, runs, len(passed - red), len(red))


def _gaps(side: str, snapshot: Snapshot, parts: dict[Part, Tested]) -> Iterator[Gap]:
    newest = {each.repository: each.commit for each in reversed(snapshot.batches)}
    for part, tested in sorted(parts.items()):
        reasons = tested.troubles
        if not tested.batches:
            reasons = ["did not run"]
        elif not (reasons or tested.complete):
            reasons = ["ran only some tests"]
        oldest = tested.batches[-1:]
        reasons += [
            f"has results from commit {each.commit:.8}"
            for each in oldest
            if each.commit and each.commit != newest[each.repository]
        ]
        if reasons:
            yield Gap(side, *part[1:], " and ".join(reasons))


def _changed_tests(
    conn: Connection, found: list[Difference], failed: FailureRows
) -> dict[Change, list[ChangedTest]]:
    by_change: dict[Change, dict[int, list[Difference]]] = {change: defaultdict(list) for change in Change}
    for each in found:
        by_change[each.change][each.test_id].append(each)
    for place, fate in enumerate(_FATES):
        for lesser in _FATES[place + 1 :]:
            by_change[lesser] = {
                id: rest for id, rest in by_change[lesser].items() if id not in by_change[fate]
            }
    query = select(tests.c.id, tests.c.name)
    names = {row.id: row.name for row in where_in(conn, query, tests.c.id, {each.test_id for each in found})}
    changed = {
        change: sorted(
            (_described(names[id], group, failed) for id, group in groups.items()),
            key=lambda test: (test.suite, test.test),
        )
        for change, groups in by_change.items()
    }
    changed[Change.SLOWER].sort(key=lambda test: (test.before_seconds or 0) - (test.after_seconds or 0))
    return changed


def _described(name: str, group: list[Difference], failed: FailureRows) -> ChangedTest:
    _, test_id, (_, suite, _), before, after = group[0]
    results = [each for each in (after, before) if each]
    telling = next((each for each in results if each.status in RED), results[0])
    failure = failed.get((telling.batch_id, test_id)) if telling.status in RED else None
    return ChangedTest(
        test=name,
        test_id=test_id,
        suite=suite,
        configurations=[each.part[2] for each in group if each.part[2]],
        before=Status(before.status) if before else None,
        after=Status(after.status) if after else None,
        before_seconds=before.seconds if before else None,
        after_seconds=after.seconds if after else None,
        cluster_id=failure.cluster_id if failure else None,
        batch_id=telling.batch_id,
        flaky=bool(failure and failure.rerun == Rerun.PASSED),
        quarantined=bool(failure and failure.quarantined),
    )


def _causes(
    conn: Connection, changed: dict[Change, list[ChangedTest]], b: Snapshot, failed: FailureRows
) -> list[ComparedCause]:
    counted = Counter((test.cluster_id, fate) for fate in _FATES for test in changed[fate] if test.cluster_id)
    stopped = defaultdict(set)
    for ran in b.batches:
        if whole := failed.get((ran.id, None)) or failed.get((ran.build_id or 0, None)):
            stopped[whole.cluster_id].add(ran.suite)
    query = select(clusters.c.id, clusters.c.title, clusters.c.verdict)
    causes = [
        ComparedCause(
            id,
            title,
            verdict and Verdict(verdict),
            **{fate.value: counted[id, fate] for fate in _FATES},
            stopped=sorted(stopped[id]),
        )
        for id, title, verdict in where_in(conn, query, clusters.c.id, {*stopped, *(id for id, _ in counted)})
    ]
    return sorted(
        causes, key=lambda each: (not each.stopped, *(-counted[each.id, f] for f in _FATES), each.id)
    )
