"""Quarantine, draining and the ways back."""

from pathlib import Path

import pytest

from tests.support.pool_desk import HOUR, MINUTE
from testyard.core.actor import SYSTEM, Actor, Role
from testyard.machines.maintenance import drain_machine
from testyard.pipeline.rescue import return_machine
from testyard_base.errors import Conflict, Forbidden

NAMED = {"machines": {f"m{number}": {"labels": f"m{number}"} for number in range(1, 5)}}


def run(desk, machine, passed, suite, build):
    desk.sleep(1)
    desk.finish(desk.start(labels=[machine]), passed, suite, build)


def test_failures_that_follow_a_machine_quarantine_it_until_it_has_rested_and_passes(make_desk, store_url):
    desk = make_desk(store_url, local=NAMED)
    for suite, build in (("a", "1"), ("b", "1"), ("a", "2")):
        assert desk.machines()["m1"].state == "free"
        run(desk, "m2", True, suite, build)
        run(desk, "m1", False, suite, build)
    desk.work()
    assert desk.machines()["m1"].state == "quarantined"
    assert "pass on other machines" in desk.machines()["m1"].reason
    desk.sleep(HOUR)
    desk.work()
    run(desk, "m1", False, "b", "2")
    assert desk.machines()["m1"].state == "free"


@pytest.mark.parametrize(
    ("runs", "passes_elsewhere"),
    [
        pytest.param([("a", "1"), ("b", "1"), ("c", "1")], True, id="one build"),
        pytest.param([("a", "1"), ("a", "2"), ("a", "3")], True, id="one suite"),
        pytest.param([("a", "1"), ("b", "2"), ("c", "3")], False, id="red everywhere"),
    ],
)
def test_a_bad_build_or_suite_does_not_condemn_a_machine(make_desk, runs, passes_elsewhere):
    desk = make_desk(local=NAMED)
    for suite, build in runs:
        run(desk, "m2", passes_elsewhere, suite, build)
        run(desk, "m1", False, suite, build)
    assert desk.states() == ["free"] * 4


def test_failures_cannot_empty_the_pool(make_desk):
    desk = make_desk(local=NAMED)
    for suite, build in (("a", "1"), ("b", "2"), ("c", "3")):
        run(desk, "m4", True, suite, build)
        for machine in ("m1", "m2", "m3"):
            run(desk, machine, False, suite, build)
            run(desk, "m4", True, suite, build)
    assert desk.states() == ["quarantined", "free", "free", "free"]


def test_an_idle_machine_leaves_and_returns_with_its_health(make_desk, tmp_path, news):
    desk = make_desk(local={"health": f"test ! -e {tmp_path}/$TESTYARD_MACHINE"})
    (tmp_path / "local-3").touch()
    for _ in range(2):
        desk.work()
        assert desk.states() == ["free", "free", "quarantined", "free"]
        desk.sleep(6 * MINUTE)
    (tmp_path / "local-3").unlink()
    desk.work()
    assert desk.states() == ["free"] * 4
    assert len(news(desk)) == 1


def test_a_failed_clean_quarantines_until_a_clean_succeeds(make_desk, tmp_path, news):
    desk = make_desk(local={"machines": 1, "reset": f"cat {tmp_path}/mended"})
    desk.finish(desk.start())
    for _ in range(2):
        assert desk.states() == ["quarantined"]
        assert "reset script" in desk.machines()["local-1"].reason
        desk.sleep(HOUR)
        desk.work()
    (tmp_path / "mended").touch()
    desk.sleep(HOUR)
    desk.work()
    assert desk.states() == ["free"]
    assert len(news(desk)) == 1


@pytest.mark.parametrize("preserved", [False, True])
def test_unarchived_evidence_stays_until_a_person_discards_it(desk, preserved):
    batch = desk.start(2)
    folder = Path(desk.controls(batch)[0].workdir)
    if preserved:
        desk.preserve(batch)
    desk.finish(batch, False, unarchived=["local-1"])
    for _ in range(2):
        desk.sleep(100 * HOUR)
        desk.work()
    assert (desk.states(), folder.is_dir()) == (["quarantined", "free", "free", "free"], True)
    with pytest.raises(Conflict, match="only copy"):
        return_machine(desk.yard, SYSTEM, "local-1")
    return_machine(desk.yard, SYSTEM, "local-1", discard=True)
    desk.work()
    assert (desk.states(), folder.is_dir()) == (["free"] * 4, False)


def test_a_drained_machine_finishes_its_batch_and_then_takes_no_more(any_desk):
    batch, wide = any_desk.start(), any_desk.ask(4)
    assert drain_machine(any_desk.yard, SYSTEM, "local-1", "new disk").state == "draining"
    assert any_desk.controls(batch)[0].run("true").code == 0
    any_desk.finish(batch, True)
    assert any_desk.admit() == []
    assert (any_desk.machines()["local-1"].state, any_desk.reservation(wide).state) == ("offline", "waiting")
    return_machine(any_desk.yard, SYSTEM, "local-1")
    any_desk.work()
    assert any_desk.admit() == [wide]


def test_a_draining_machine_still_counts_against_quota(make_desk):
    desk = make_desk(local={"quotas": {"p": {"machines": 1}}})
    batch, waiting = desk.start(), desk.ask()
    drain_machine(desk.yard, SYSTEM, "local-1")
    assert desk.admit() == []
    desk.finish(batch)
    assert desk.admit() == [waiting]


def test_draining_needs_a_maintainer_and_a_current_view(desk):
    with pytest.raises(Forbidden):
        drain_machine(desk.yard, Actor("developer", {"*": Role.DEVELOPER}), "local-1")
    seen = desk.machines()["local-1"].version
    desk.start()
    with pytest.raises(Conflict, match="now busy"):
        drain_machine(desk.yard, SYSTEM, "local-1", version=seen)
