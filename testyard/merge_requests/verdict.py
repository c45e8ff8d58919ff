"""Tells the failures that a merge request brings from those that it only meets."""

from dataclasses import dataclass
from enum import StrEnum

from sqlalchemy import Connection

from testyard.batches.batch import Batch
from testyard.batches.queries import SubmissionResult
from testyard.batches.states import Outcome, State
from testyard.triage.history import failures_against, intakes_of
from testyard.triage.lineups import SuspectCommit, lineups_in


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
    suspect: SuspectCommit | None = None  # of the request's commits, if one stands out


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
    intakes = intakes_of(conn, [batch.id for batch in result.batches])
    for batch in result.batches:
        own = _failures(conn, batch, target_branch)
        whole = batch.id in intakes and intakes[batch.id].whole
        answered = batch.outcome is Outcome.PASSED or (batch.outcome is Outcome.FAILED and own and whole)
        if batch.state is State.DONE and not answered:
            problems.append(f"{batch.title}: {batch.status}: {batch.reason}")
        found += own
    cancelled = any(batch.state is State.CANCELLED for batch in result.batches)
    return Verdict(result.counts, list(dict.fromkeys(found)), problems, cancelled)


def _failures(conn: Connection, batch: Batch, target_branch: str) -> list[Failure]:
    found = []
    rows = failures_against(conn, batch.id, target_branch).all()
    lineups = lineups_in(conn, batch.id, {row.cluster_id for row in rows})
    suspects = {
        id: each.suspects[0] for id, each in lineups.items() if each.stands_out and each.bad == batch.commit
    }
    for row in rows:
        flaky = row.quarantined or row.rerun == "passed" or (row.flaky and row.rerun != "failed")
        blame = Blame.FLAKY if flaky else Blame.ON_BASE if row.on_base else Blame.NEW
        suspect = suspects.get(row.cluster_id) if blame is Blame.NEW else None
        found.append(Failure(batch.suite, row.runner_id, row.error, row.cluster_id, blame, suspect))
    return found
