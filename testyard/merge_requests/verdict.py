"""Tells the failures that a merge request brings from those that it only meets."""

from dataclasses import dataclass
from enum import StrEnum

from sqlalchemy import Connection, exists, select

from testyard.batches.queries import SubmissionResult
from testyard.batches.states import Outcome, State
from testyard.batches.tables import batches
from testyard.triage.tables import failures, intakes, red_tests, tests


class Blame(StrEnum):
    NEW = "new"
    ON_BASE = "on_base"
    FLAKY = "flaky"


@dataclass(frozen=True)
class Failure:
    suite: str
    test: str  # the runner's id
    error: str
    cluster_id: int
    blame: Blame


@dataclass(frozen=True)
class Verdict:
    counts: dict[str, int]
    failures: list[Failure]
    problems: list[str]  # batches that ended without a full answer
    cancelled: bool

    def blamed(self, blame: Blame) -> list[Failure]:
        return [failure for failure in self.failures if failure.blame is blame]

    @property
    def passed(self) -> bool:
        return not (self.blamed(Blame.NEW) or self.problems or self.cancelled)

    @property
    def summary(self) -> str:
        if new := len(self.blamed(Blame.NEW)):
            return f"{new:,} new {'failure' if new == 1 else 'failures'}"
        if self.problems:
            return "The tests gave no full answer"
        return "Cancelled" if self.cancelled else "No new failures"


def judge(conn: Connection, result: SubmissionResult, target_branch: str) -> Verdict:
    found, problems = [], []
    for batch in result.batches:
        own = _failures(conn, batch.id, target_branch)
        whole = conn.scalar(select(intakes.c.whole).where(intakes.c.batch_id == batch.id))
        answered = batch.outcome is Outcome.PASSED or (batch.outcome is Outcome.FAILED and own and whole)
        if batch.state is State.DONE and not answered:
            problems.append(f"{batch.title}: {batch.status}: {batch.reason}")
        found += own
    cancelled = any(batch.state is State.CANCELLED for batch in result.batches)
    return Verdict(result.counts, list(dict.fromkeys(found)), problems, cancelled)


def _failures(conn: Connection, batch_id: int, target_branch: str) -> list[Failure]:
    # The same test must be failing in the same way: a change can break a broken test further.
    on_base = exists().where(
        *(red_tests.c[name] == batches.c[name] for name in ("project", "suite", "configuration")),
        *(red_tests.c[name] == failures.c[name] for name in ("test_id", "cluster_id")),
        red_tests.c.branch == target_branch,
    )
    # And so it is with flakes: a change can truly break a test that has flaked in some other way.
    earlier = failures.alias()
    known_flaky = exists().where(
        *(earlier.c[name] == failures.c[name] for name in ("test_id", "cluster_id")),
        earlier.c.rerun == "passed",
    )
    rows = conn.execute(
        select(
            failures, tests.c.runner_id, batches.c.suite, on_base.label("on_base"), known_flaky.label("flaky")
        )
        .join(tests, tests.c.id == failures.c.test_id)
        .join(batches, batches.c.id == failures.c.batch_id)
        .where(failures.c.batch_id == batch_id)
        .order_by(failures.c.position)
    )
    found = []
    for row in rows:
        flaky = row.quarantined or row.rerun == "passed" or (row.flaky and row.rerun != "failed")
        blame = Blame.FLAKY if flaky else Blame.ON_BASE if row.on_base else Blame.NEW
        found.append(Failure(row.suite, row.runner_id, row.error, row.cluster_id, blame))
    return found
