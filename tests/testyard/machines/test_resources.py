"""Shared devices and licences are reserved with the machines, and are as much a batch's own."""

import json

import pytest

from machine_pool import resources
from machine_pool.resources import Unit
from tests.support.pool_desk import HOUR
from tests.support.suites import GREEN, write_suite
from tests.support.yards import run_suite
from testyard.core.actor import SYSTEM
from testyard.machines import reserving
from testyard.machines.acquiring import acquire
from testyard.machines.cleaning import clean
from testyard.machines.overview import list_pools
from testyard.machines.preserving import extend_hold, hold_batch, release_hold
from testyard_base.errors import BadInput, YardError

POOL = {"resources": {"analyser": 1, "switch": 1, "licence": 2}}
ANALYSER = {"analyser": 1}


def units(desk, batch):
    with desk.yard.store.read() as conn:
        return [unit.name for unit in resources.units_of(conn, batch)]


def why(desk, batch):
    wait = reserving.waits(desk.yard, "local")[batch]
    return wait.reason, wait.message, wait.behind


def test_two_batches_that_want_two_devices_in_opposite_order_take_turns(make_desk, store_url):
    desk = make_desk(store_url, local=POOL)
    first = desk.ask(resources={"analyser": 1, "switch": 1})
    second = desk.ask(resources={"switch": 1, "analyser": 1})
    assert desk.admit() == [first]
    assert (units(desk, first), units(desk, second), desk.names(second)) == (
        ["analyser#1", "switch#1"],
        [],
        [],
    )
    assert why(desk, second) == (
        "resource",
        "it needs 1 of the resource analyser; free: 0 of 1",
        (str(first),),
    )
    assert acquire(desk.yard, first)
    desk.release(first, True)
    assert desk.admit() == []  # until cleaning has ended its processes
    clean(desk.yard)
    assert desk.admit() == [second]


def test_a_free_unit_is_kept_for_the_batch_that_it_is_promised_to(make_desk):
    desk = make_desk(local=POOL)
    running, greedy = desk.start(resources={"licence": 1}), desk.ask(resources={"licence": 2})
    desk.admit()
    long, other = desk.ask(resources={"licence": 1}, limit=24 * HOUR, priority=9), desk.ask(limit=24 * HOUR)
    assert desk.admit() == [other]
    message = "it needs 1 of the resource licence, which is promised to a batch that has waited longer"
    assert why(desk, long) == ("promise", message, (str(greedy),))
    desk.finish(running)
    assert desk.admit() == [greedy]


def test_a_hold_keeps_its_resources_but_not_past_a_promise(make_desk):
    desk = make_desk(local=POOL)
    held, waiting = desk.start(resources=ANALYSER), desk.ask(resources=ANALYSER)
    desk.admit()
    hold_batch(desk.yard, SYSTEM, held, "to read the trace", 48 * HOUR)
    desk.release(held, False)
    desk.work()
    assert desk.hold(held).expires_at < desk.reservation(waiting).promised_start < desk.now + 3 * HOUR
    assert [each.batch_ids for each in list_pools(desk.yard, SYSTEM)[0].resources] == [[held], [], []]
    with pytest.raises(YardError, match=f"resources are promised to batch {waiting}"):
        extend_hold(desk.yard, SYSTEM, held, HOUR)
    release_hold(desk.yard, SYSTEM, held)
    clean(desk.yard)
    assert desk.admit() == [waiting]


def test_a_lowered_count_is_kept_to_and_refuses_what_no_longer_fits(make_desk):
    desk = make_desk(local=POOL)
    first, second = (desk.start(resources={"licence": 1}) for _ in range(2))
    one, two = desk.ask(resources={"licence": 1}), desk.ask(resources={"licence": 2})
    newer = make_desk(local={"resources": {"licence": 1}})
    desk.finish(first)
    assert desk.admit() == []
    assert "needs 2 of the resource licence, and the pool has 1" in desk.reservation(two).note
    newer.finish(second)
    assert (desk.admit(), units(desk, one)) == ([one], ["licence#1"])


def test_units_in_use_above_a_lowered_count_stand_in_for_free_ones():
    in_use = {Unit("seat", 3): 10, Unit("seat", 4): 20}
    assert resources.in_service({"seat": 3}, in_use) == {"seat": ["seat#1", "seat#3", "seat#4"]}
    assert resources.in_service({"seat": 1}, in_use) == {"seat": ["seat#4"]}


def test_the_cells_of_a_suite_never_share_a_unit_and_are_told_which_is_theirs(make_yard, tmp_path):
    yard = make_yard(pools={"local": POOL})
    use = f"{tmp_path}/in-use-$TESTYARD_RESOURCE_LICENCE"
    command = f"mkdir {use} && sleep 0.3 && rmdir {use} && touch {use}.done && {GREEN}"
    suite = write_suite(tmp_path, command=command, resources="licence", matrix={"N": list("abcd")})
    assert run_suite(yard, suite).outcome == "passed"
    assert sorted(path.name for path in tmp_path.glob("in-use*")) == ["in-use-1.done", "in-use-2.done"]


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        (
            {"resources": ["analyzer"]},
            "resources: it needs 1 analyzer, and pool local has 1 analyser, ",
        ),
        ({"resources": {"licence": 3}}, "it needs 3 licence"),
        ({"resources": ["switch", "switch"]}, "it needs 2 switch"),
        ({"resources": {"licence": -1}}, "resources.licence"),
        ({"resources": [{"licence": 1}]}, "list names"),
        (
            {"build": {"command": "make", "outputs": "a", "resources": "compiler"}},
            "build.resources: it needs 1",
        ),
    ],
)
def test_a_suite_that_asks_for_what_is_not_there_is_refused_at_once(make_yard, tmp_path, keys, cause):
    with pytest.raises(BadInput, match=cause):
        run_suite(make_yard(pools={"local": POOL}), write_suite(tmp_path, **keys))


def test_a_person_can_borrow_a_device_with_a_machine(cli, home):
    (home / "testyard.yaml").write_text("pools:\n  local:\n    resources: {analyser: 1}\n")
    assert cli("pool", "borrow", "--reason", "calibrating", "--resource", "analyser").returncode == 0
    shown = json.loads(cli("pool", "resources", "--json").stdout)
    assert shown == [{"pool": "local", "name": "analyser", "count": 1, "batch_ids": [1]}]
