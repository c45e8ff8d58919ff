from dataclasses import replace

import pytest

from machine_pool.admission import (
    Fleet,
    History,
    Machine,
    Need,
    PastReservation,
    Promise,
    Quota,
    Request,
    Snapshot,
    admit,
)
from tests.support.admission import Lab, busy, fleet, request, started


@pytest.mark.parametrize("priority", [0, 100])
def test_an_endless_stream_of_small_batches_cannot_starve_a_wide_one(priority):
    lab = Lab(fleet(8))
    for n in range(100):
        lab.submit(request(f"small{n}", priority=priority))
        if n == 10:
            lab.submit(request("wide", 8))
            arrived = lab.now
        lab.advance(15)
    assert arrived < lab.starts["wide"] <= arrived + 3 * 100


def test_batches_for_other_hardware_neither_block_nor_share_a_promise():
    waiting = [
        request("gpu", 2, label="gpu"),
        request("arm-wide", 3, label="arm", since=1),
        request("x86", label="x86", since=2, limit=10_000),
    ]
    taken = [busy("a", "gpu0", until=5000), busy("b", "arm0", until=100)]
    decision = admit(Snapshot(10, fleet(gpu=2, arm=3, x86=1), waiting, taken))
    assert [start.request for start in decision.starts] == ["x86"]
    promised = {promise.request: promise.start_by for promise in decision.promises}
    assert promised.keys() == {"gpu", "arm-wide"}
    assert promised["arm-wide"] <= 10 + 3 * 100


def test_a_backlog_for_some_machines_leaves_idle_ones_usable():
    backlog = [request(f"gpu{n}", label="gpu", priority=9) for n in range(5000)]
    waiting = [*backlog, request("arm", label="arm", since=5)]
    assert started(Snapshot(10, fleet(gpu=1, arm=1), waiting, [busy("a", "gpu0")])) == ["arm"]


@pytest.mark.parametrize(("limit", "starts"), [(90, ["late"]), (91, [])])
def test_no_priority_may_keep_a_machine_past_a_promise(limit, starts):
    waiting = [request("wide", 2), request("late", since=5, limit=limit, priority=100)]
    assert started(Snapshot(10, fleet(2), waiting, [busy("a", "m0")], [Promise("wide", 100)])) == starts


def test_a_promise_that_is_due_goes_before_any_priority():
    waiting = [request("old"), request("urgent", since=5, limit=1, priority=100)]
    assert started(Snapshot(100, fleet(1), waiting, [], [Promise("old", 100)])) == ["old"]


def test_a_promise_stands_while_a_release_is_overdue():
    waiting = [request("wide", 2), request("late", since=5, limit=1)]
    decision = admit(Snapshot(150, fleet(2), waiting, [busy("a", "m0")], [Promise("wide", 100)]))
    assert (decision.starts, decision.promises) == ((), (Promise("wide", 100),))


def test_a_promise_is_made_again_when_its_machine_breaks():
    taken = [busy("a", "m0", until=100), busy("b", "m1", until=900)]
    decision = admit(Snapshot(10, fleet(2), [request("wide", 2)], taken, [Promise("wide", 100)]))
    assert decision.promises == (Promise("wide", 900),)


def test_a_promise_made_behind_a_hold_comes_forward_when_the_hold_ends_early():
    decision = admit(
        Snapshot(10, fleet(2), [request("wide", 2)], [busy("a", "m0")], [Promise("wide", 90_000)])
    )
    assert decision.promises == (Promise("wide", 200),)


def test_a_request_that_can_never_fit_blocks_nobody():
    decision = admit(Snapshot(1, fleet(2), [request("huge", 3), request("small", since=1, priority=-1)]))
    assert ([start.request for start in decision.starts], decision.promises) == (["small"], ())


def test_an_older_request_that_returns_is_promised_without_breaking_a_younger_promise():
    waiting = [request("returned", 2), request("young", 2, since=5)]
    decision = admit(Snapshot(10, fleet(2), waiting, [busy("a", "m0")], [Promise("young", 200)]))
    assert set(decision.promises) == {Promise("young", 100), Promise("returned", 200)}


def test_the_youngest_promise_gives_way_when_a_fourth_turn_would_be_too_late():
    waiting = [request(name, 2, since=n) for n, name in enumerate(["oldest", "older", "old", "young"])]
    standing = [Promise("young", 100), Promise("old", 200), Promise("older", 300)]
    decision = admit(Snapshot(10, fleet(2), waiting, [busy("a", "m0")], standing))
    assert set(decision.promises) == {Promise("old", 100), Promise("older", 200), Promise("oldest", 300)}


def test_an_older_request_goes_in_front_of_a_promise_that_waits_for_a_hold():
    waiting = [request("returned", label="arm"), request("young", 2, since=5)]
    taken = [busy("a", "arm0"), busy("kept", "m0", until=9000, hold=True)]
    decision = admit(Snapshot(10, fleet(1, arm=1), waiting, taken, [Promise("young", 9100)]))
    assert set(decision.promises) == {Promise("returned", 200), Promise("young", 9000)}


def test_promises_stacked_behind_a_hold_all_come_within_the_bound_when_it_ends_early():
    waiting = [request(name, 2, since=n) for n, name in enumerate(["older", "old", "young"])]
    standing = [Promise("young", 9000), Promise("old", 9100), Promise("older", 9200)]
    decision = admit(Snapshot(10, fleet(2), waiting, [busy("a", "m0")], standing))
    assert set(decision.promises) == {Promise("young", 100), Promise("old", 200), Promise("older", 300)}


def test_priority_goes_first_then_work_that_history_says_is_short():
    history = History([PastReservation(("slow",), 100, 95), PastReservation(("quick",), 100, 20)] * 8)
    slow, quick = request("slow", keys=("slow",)), request("quick", keys=("quick",))
    pool = Snapshot(0, fleet(1), [slow, quick], history=history)
    assert started(pool) == ["quick"]
    assert started(replace(pool, waiting=[replace(slow, priority=1), quick])) == ["slow"]


def test_a_small_pool_keeps_no_machine_back():
    history = History([PastReservation(("quick",), 100, 1)] * 50)
    waiting = [request(f"long{n}", limit=10_000) for n in range(12)]
    assert len(started(Snapshot(0, fleet(12), waiting, history=history))) == 12


def test_roles_are_matched_where_taking_the_first_that_suits_would_fail():
    machines = Fleet([Machine("both", frozenset({"a", "b"})), Machine("only-a", frozenset({"a"}), cpus=8)])
    needs = Need("client", labels=frozenset({"a"})), Need("server", labels=frozenset({"b"}))
    [start] = admit(Snapshot(0, machines, [Request("r", "p", 0, 10, needs)])).starts
    assert start.roles == {"client": ("only-a",), "server": ("both",)}


def test_plain_machines_are_used_before_special_ones():
    [start] = admit(Snapshot(0, fleet(1, gpu=1), [request("any")])).starts
    assert start.reservation.machines == {"m0"}


@pytest.mark.parametrize(("size", "machine"), [(2, "m1"), (1, "m0")])
def test_a_machine_is_avoided_unless_there_is_no_other(size, machine):
    [start] = admit(Snapshot(0, fleet(size), [request("retry", avoid=frozenset({"m0"}))])).starts
    assert start.reservation.machines == {machine}


def test_a_project_at_its_quota_holds_no_promise_and_blocks_nobody():
    waiting = [request("over"), request("other", 3, project="q", since=1)]
    decision = admit(Snapshot(2, fleet(3), waiting, [busy("a", "m0")], quotas={"p": Quota(machines=1)}))
    assert (decision.starts, [promise.request for promise in decision.promises]) == ((), ["other"])


def test_a_cpu_quota_counts_the_cpus_of_the_machines_given():
    machines = Fleet(Machine(f"m{n}", cpus=cpus) for n, cpus in enumerate([4, 4, 64]))
    waiting = [request(name) for name in "abc"]
    assert started(Snapshot(0, machines, waiting, quotas={"p": Quota(cpus=16)})) == ["a", "b"]


def test_a_project_borrows_only_what_others_leave_idle():
    waiting = [request("b1"), request("b2"), request("within", project="q", since=1, limit=10_000)]
    pool = Snapshot(1, fleet(3), waiting, [busy("a", "m0")], quotas={"p": Quota(machines=1, borrow=True)})
    assert [(start.request, start.borrowed) for start in admit(pool).starts] == [
        ("within", False),
        ("b1", True),
    ]


@pytest.mark.parametrize("quota", [Quota(machines=4), Quota(cpus=4), Quota(machines=2, borrow=True)])
def test_small_batches_cannot_starve_a_wide_one_of_their_own_quota(quota):
    lab = Lab(fleet(5), {"p": quota})
    for n in range(100):
        lab.submit(request(f"small{n}", priority=1))
        if n == 10:
            lab.submit(request("wide", 4))
            arrived = lab.now
        lab.advance(20)
    assert lab.starts["wide"] <= arrived + 3 * 100
