"""What the workbench says of machines, holds and waiting batches is what happened to them."""

import pytest

from tests.support.nights import add_batch
from tests.support.pages import offered, pick, press, signed_in, text, visit
from tests.support.pool_desk import HOUR, Desk
from testyard.core.actor import SYSTEM
from testyard.machines.maintenance import drain_machine
from testyard.machines.preserving import hold_batch
from testyard.monitoring.trail import list_entries


@pytest.fixture
def desk(make_yard, monkeypatch, tmp_path):
    yard = make_yard(pools={"local": {"machines": 2, "health": {"command": f"test ! -e {tmp_path}/broken"}}})
    with signed_in(yard):
        yield Desk(yard, monkeypatch)


def batch(desk, state):
    return {"id": add_batch(desk.yard, pool="local", state=state), "project": "db"}


def held(desk):
    id = desk.start(**batch(desk, "done"))
    hold_batch(desk.yard, SYSTEM, id, "To look", HOUR)
    desk.release(id)
    return id


def trail(desk, subject):
    return list_entries(desk.yard, SYSTEM, subject=subject).items[::-1]


def test_a_machine_that_is_returned_broken_says_so_and_each_spell_is_on_record(desk, tmp_path):
    def hours_pass():
        for _ in range(2):
            desk.sleep(HOUR)
            desk.work()

    (tmp_path / "broken").touch()
    hours_pass()
    assert "not back yet" in text(press(visit("machines?machine=local-1"), "Clean and return"))
    hours_pass()
    assert "returned it, but it still fails" in text(visit("machines"))
    (tmp_path / "broken").unlink()
    hours_pass()
    actions = [entry.action.removeprefix("machine.") for entry in trail(desk, "machine:local-1")]
    assert actions == ["quarantined", "returned", "quarantined", "back_in_service"]


def test_a_drain_hides_no_hold_and_is_named_to_those_who_wait(desk):
    [name] = desk.names(held(desk))
    desk.ask(2, **batch(desk, "waiting"))
    drain_machine(desk.yard, SYSTEM, name)
    said = text(visit("machines"))
    assert "Preserved 1" in said
    assert f"the pool has 1, not counting {name} (drained)" in said
    assert f"not counting {name} (drained)" in text(visit("batches"))
    page = visit(f"machines?machine={name}")
    assert "To look" in text(page)
    assert "Clean and return" not in offered(page)
    assert "To look" in text(press(page, "Stop draining"))


def test_an_extension_is_recorded_as_what_was_granted(desk):
    id = held(desk)
    desk.ask(2, **batch(desk, "waiting"))
    desk.sleep(1)
    desk.admit()
    before = desk.hold(id).expires_at
    pick(visit(f"machines?hold={id}"), "Extend", "1 day")
    granted = desk.hold(id).expires_at - before
    assert 0 < granted < 24 * HOUR
    assert trail(desk, f"batch:{id}")[-1].detail["seconds"] == round(granted)


def test_a_release_asks_first_and_a_pending_hold_is_only_called_off(desk):
    id = desk.start(**batch(desk, "running"))
    hold_batch(desk.yard, SYSTEM, id, "To look")
    said = text(press(visit(f"machines?hold={id}"), "Call off"))
    assert "No machines will be kept" in said
    assert "released" not in said.lower()
    assert trail(desk, f"batch:{id}")[-1].action == "hold.called_off"

    page = visit(f"machines?hold={held(desk)}")
    assert "cannot be brought back" in text(page)
    assert "Released local-" in text(press(page, "Clean and release"))


def test_batches_are_listed_with_their_machines_and_filtered_by_failure(desk):
    id = desk.start(**batch(desk, "running"))
    desk.ask(2, **batch(desk, "waiting"))
    for outcome in ("passed", "timed_out"):
        add_batch(desk.yard, outcome=outcome)
    said = text(visit("batches"))
    assert f"on {desk.names(id)[0]}" in said
    assert "It needs 2 machines" in said
    assert "promised by" in said
    said = text(visit("batches?state=failed"))
    assert [word for word in ("Passed", "Timed out", "Running") if word in said] == ["Timed out"]
