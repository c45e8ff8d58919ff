import pytest

from tests.support.suites import GREEN, RED, write_suite
from tests.support.yards import machine_states, run_suite
from testyard.batches.repetitions import _fisher, _wilson, failure_rate
from testyard.core.actor import SYSTEM


def flaky_suite(home, failing):
    """Fails on those of its runs."""
    turn = f"n=1; until mkdir {home}/turn$n 2>/dev/null; do n=$((n + 1)); done"
    return write_suite(home, command=f"{turn}; case $n in {failing}) {RED} ;; *) {GREEN} ;; esac")


def test_the_rate_is_reported_and_one_failing_machine_is_kept(make_yard, home):
    yard = make_yard(batches={"poll": "0.2s"})
    before = run_suite(yard, flaky_suite(home, "[1-4]"), repeat=5)
    assert machine_states(yard) == ["free", "free", "free", "preserved"]
    after = run_suite(yard, flaky_suite(home, "0"), repeat=5)

    was, now = failure_rate(yard, SYSTEM, before.id), failure_rate(yard, SYSTEM, after.id, before.id)
    assert (was.failures, was.runs, now.failures, now.runs) == (4, 5, 0, 5)
    assert now.luck == pytest.approx(1 / 42) and "fails less often" in now.summary


def test_the_first_failure_calls_off_the_rest(make_yard, home):
    yard = make_yard(batches={"poll": "0.2s"}, pools={"local": {"machines": 1}})
    result = run_suite(yard, flaky_suite(home, "2"), repeat=4, until_failure=True)
    assert sorted(batch.status for batch in result.batches) == ["cancelled", "cancelled", "failed", "passed"]
    assert result.outcome == "failed"


def test_the_statistics_agree_with_scipy():
    stats = pytest.importorskip("scipy.stats")
    interval = stats.binomtest(9, 100).proportion_ci(method="wilson")
    assert _wilson(9, 100) == pytest.approx(tuple(interval), abs=1e-4)
    assert _fisher(1, 80, 9, 100) == pytest.approx(stats.fisher_exact([[1, 79], [9, 91]], "less").pvalue)
