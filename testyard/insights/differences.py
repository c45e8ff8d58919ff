"""How each test's result differs between two snapshots. Only a pass can show that a test is fixed."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from sqlalchemy import Connection, select

from failure_analysis.reports.cases import RED, Status
from testyard.insights.snapshots import Part, Ran
from testyard.triage.tables import results

SLOWER_TIMES, SLOWER_SECONDS = 2, 1


class Change(StrEnum):
    """Of a test's changes in several configurations, the first of these four speaks for it."""

    NEWLY_FAILING = "newly_failing"
    STILL_FAILING = "still_failing"
    NO_RESULT = "no_result"
    FIXED = "fixed"

    ADDED = "added"
    REMOVED = "removed"
    SLOWER = "slower"


class Result(NamedTuple):
    status: str
    seconds: float
    batch_id: int


@dataclass
class Tested:
    """One suite in one configuration."""

    batches: list[Ran] = field(default_factory=list)
    results: dict[int, Result] = field(default_factory=dict)  # by test

    @property
    def troubles(self) -> list[str]:
        return sorted({each.trouble for each in self.batches if each.trouble})

    @property
    def complete(self) -> bool:
        """Whether a test that has no result here is not in the suite."""
        return not self.troubles and any(not each.chosen_tests for each in self.batches)


class Difference(NamedTuple):
    change: Change
    test_id: int
    part: Part
    before: Result | None
    after: Result | None


def load_tested(conn: Connection, ran: list[Ran]) -> defaultdict[Part, Tested]:
    """A newer commit's result stands. On one commit, a failure outranks a pass, and a pass a skip."""
    parts: defaultdict[Part, Tested] = defaultdict(Tested)
    commits = {each.id: each.commit for each in ran}
    for each in ran:
        tested = parts[each.part]
        tested.batches.append(each)
        if each.whole is None:
            continue
        query = select(*results.c["test_id", "status", "duration"]).filter_by(batch_id=each.id)
        known, batch_id = tested.results, each.id
        for test, status, seconds in conn.execute(
            query.where(results.c.status.in_(RED)) if each.sick else query
        ).all():
            newer = known.get(test)
            if newer is None or (commits[newer.batch_id] == each.commit and _outranks(status, newer.status)):
                known[test] = Result(status, seconds, batch_id)
    return parts


def _outranks(status: str, other: str) -> bool:
    return other == Status.SKIPPED or (status in RED and other not in RED)


def differences(part: Part, a: Tested, b: Tested) -> Iterator[Difference]:
    was_complete, is_complete, broke = a.complete, b.complete, bool(b.troubles)
    for test, after in b.results.items():
        before = a.results.get(test)
        if before is None and was_complete:
            yield Difference(Change.ADDED, test, part, before, after)
        if change := _change(before, after):
            yield Difference(change, test, part, before, after)
    for test in a.results.keys() - b.results.keys():
        before = a.results[test]
        if is_complete:
            yield Difference(Change.REMOVED, test, part, before, None)
        elif before.status in RED or (broke and before.status == Status.PASSED):
            yield Difference(Change.NO_RESULT, test, part, before, None)


def _change(before: Result | None, after: Result) -> Change | None:
    if before and before.status in RED:
        if after.status in RED:
            return Change.STILL_FAILING
        return Change.FIXED if after.status == Status.PASSED else Change.NO_RESULT
    if after.status in RED:
        return Change.NEWLY_FAILING
    if (
        before
        and after.seconds >= before.seconds + SLOWER_SECONDS
        and after.seconds >= before.seconds * SLOWER_TIMES
        and before.status == after.status == Status.PASSED
    ):
        return Change.SLOWER
    return None
