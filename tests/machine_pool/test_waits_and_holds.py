import math

import pytest

from machine_pool.admission import (
    History,
    HoldLimit,
    Need,
    PastReservation,
    Promise,
    Quota,
    Reason,
    Snapshot,
    explain,
    hold_limit,
    why_never,
)
from tests.support.admission import busy, fleet, request


def test_each_waiter_says_why_behind_what_and_until_when():
    waiting = [request("wide", 2), request("long", since=1, limit=500), request("huge", 3, since=2)]
    waits = explain(Snapshot(10, fleet(2), waiting, [busy("a", "m0")], [Promise("wide", 100)]))
    wide, long, huge = waits["wide"], waits["long"], waits["huge"]
    assert (wide.reason, wide.behind, wide.expected_start, wide.promised_start) == (
        Reason.MACHINES,
        ("a",),
        100,
        100,
    )
    assert (long.reason, long.behind, long.expected_start) == (Reason.PROMISE, ("wide",), 200)
    assert (huge.reason, huge.expected_start) == (Reason.NEVER, None)
    assert "needs 3 machines, and the pool has 2" in huge.message


def test_a_quota_wait_names_the_project_s_own_batches():
    taken = [busy("other", "m0", project="q", until=20), busy("own", "m1", until=70)]
    wait = explain(Snapshot(10, fleet(3), [request("r")], taken, quotas={"p": Quota(machines=1)}))["r"]
    assert (wait.reason, wait.behind, wait.expected_start) == (Reason.QUOTA, ("own",), 70)


@pytest.mark.parametrize(("now", "expected"), [(10, 30), (40, 70)])
def test_the_expected_start_follows_history_until_the_run_outlives_it(now, expected):
    history = History([PastReservation(("k",), 100, 30)] * 5)
    pool = Snapshot(now, fleet(1), [request("r")], [busy("a", "m0", keys=("k",))], history=history)
    assert explain(pool)["r"].expected_start == pytest.approx(expected)


def test_a_forecast_follows_the_most_specific_key_and_the_latest_runs():
    history = History(
        [PastReservation(("shard1", "suite"), 100, 10), PastReservation(("shard2", "suite"), 100, 90)] * 8
    )
    before = history.forecast(("shard1", "suite"), 100).mean
    assert (
        before
        < history.forecast(("new", "suite"), 100).mean
        < history.forecast(("shard2", "suite"), 100).mean
    )
    history.record(PastReservation(("shard1", "suite"), 100, 90))
    assert history.forecast(("shard1", "suite"), 100).mean > before
    assert history.forecast(("shard2", "suite"), 5).mean <= 5


@pytest.mark.parametrize(
    ("needs", "quota", "cause"),
    [
        (
            [Need("db", 2, frozenset({"gpu"}))],
            None,
            "role 'db' needs 2 machines labelled gpu, and the pool has 1",
        ),
        ([Need(cpus=8)], None, "with at least 8 CPUs, and the pool has 0"),
        ([Need("a", 2), Need("b", 2)], None, "need the same machines"),
        ([Need(count=3)], Quota(machines=2), "3 machines, and the project's quota is 2"),
        ([Need(count=3)], Quota(cpus=2), "3 CPUs"),
    ],
)
def test_a_request_that_can_never_fit_is_told_the_cause(needs, quota, cause):
    assert cause in why_never(needs, fleet(2, gpu=1), quota)


def test_a_borrower_may_ask_for_more_than_its_quota():
    assert why_never([Need(count=3)], fleet(3), Quota(machines=1, borrow=True)) is None


def test_a_hold_ends_when_a_promise_needs_its_machines():
    taken = [busy("a", "gpu0"), busy("b", "m0")]
    pool = Snapshot(10, fleet(1, gpu=2), [request("wide", 2, label="gpu")], taken, [Promise("wide", 150)])
    assert hold_limit(pool, frozenset({"gpu0"}), "p") == HoldLimit(150, "wide")
    assert hold_limit(pool, frozenset({"m0"}), "p") == HoldLimit(math.inf)


def test_a_hold_is_limited_by_a_waiter_that_no_pass_has_seen_yet():
    pool = Snapshot(10, fleet(1), [request("new")], [busy("a", "m0")])
    assert hold_limit(pool, frozenset({"m0"}), "p").request == "new"


def test_a_hold_may_not_keep_the_quota_that_a_promise_needs():
    taken = [busy("a", "m0"), busy("b", "gpu0", project="q", until=50), busy("c", "m1", until=100)]
    waiting, promises = [request("gpu", label="gpu")], [Promise("gpu", 150)]
    pool = Snapshot(10, fleet(2, gpu=1), waiting, taken, promises, {"p": Quota(machines=2)})
    assert hold_limit(pool, frozenset({"m0", "m1"}), "p") == HoldLimit(150, "gpu")


def test_a_start_is_expected_in_the_gap_that_the_policy_will_fill():
    taken = [busy("soon", "m0", until=60), busy("late", "m1", until=5000)]
    waiting = [request("wide", 2, priority=1), request("brief", since=1, limit=3)]
    brief = explain(Snapshot(10, fleet(2), waiting, taken))["brief"]
    assert brief.earliest_start < brief.expected_start == 60 < brief.latest_start < 200
