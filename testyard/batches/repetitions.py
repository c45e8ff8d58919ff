"""How often a repeated run failed, and whether that is less often than another did."""

import math
from dataclasses import dataclass

from testyard.batches.batch import Batch
from testyard.batches.queries import get_submission
from testyard.batches.states import Outcome, State
from testyard.core.actor import Actor
from testyard.core.yard import Yard

_Z = 1.96  # for an interval of 95%


@dataclass(frozen=True)
class FailureRate:
    runs: int  # those that gave an answer
    failures: int
    unanswered: int  # ended by something else than the tests, such as a build or a machine
    low: float
    high: float
    failed_batches: list[int]
    luck: float | None  # the chance of doing so much better than the other run, if nothing had changed
    summary: str


def failure_rate(yard: Yard, actor: Actor, submission_id: int, against: int | None = None) -> FailureRate:
    """The share of a repeated run's batches that failed, with its 95% interval."""
    done = [each for each in get_submission(yard, actor, submission_id).batches if each.state is State.DONE]
    failed = [batch.id for batch in done if has_failed(batch)]
    passed = sum(batch.outcome is Outcome.PASSED and not has_failed(batch) for batch in done)
    failures, runs = len(failed), len(failed) + passed
    low, high = _wilson(failures, runs)
    summary = f"Failed {failures} of {runs} runs: the true rate is probably {low:.1%} to {high:.1%}."
    summary = summary if runs else "No run has given an answer."
    if unanswered := len(done) - runs:
        summary += f" Left out for giving no answer: {unanswered}."
    luck = None
    if against is not None and runs:
        before = failure_rate(yard, actor, against)
        luck = _fisher(failures, runs, before.failures, before.runs)
        judged = "so it fails less often now" if luck <= 0.05 else "so nothing is shown yet"
        summary += (
            f" Submission {against} failed {before.failures} of {before.runs}."
            f" Luck alone would do this well {luck:.1%} of the time, {judged}."
        )
    return FailureRate(runs, failures, unanswered, low, high, failed, luck, summary)


def has_failed(batch: Batch) -> bool:
    """A quarantined test fails in a batch that passes."""
    counts = batch.counts or {}
    red = counts.get("failed") or counts.get("errored")
    return batch.outcome in (Outcome.FAILED, Outcome.TIMED_OUT) or bool(
        red and batch.outcome is Outcome.PASSED
    )


def _wilson(failures: int, runs: int) -> tuple[float, float]:
    if not runs:
        return 0, 1
    middle = (failures + _Z**2 / 2) / (runs + _Z**2)
    half = _Z * math.sqrt(failures * (runs - failures) / runs + _Z**2 / 4) / (runs + _Z**2)
    return max(0, middle - half), min(1, middle + half)


def _fisher(failures: int, runs: int, other_failures: int, other_runs: int) -> float:
    """Fisher's exact test, on one side."""
    total = failures + other_failures
    ways = sum(math.comb(runs, n) * math.comb(other_runs, total - n) for n in range(failures + 1))
    return ways / math.comb(runs + other_runs, total)
