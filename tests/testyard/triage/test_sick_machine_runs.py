"""Flakes that rest on a machine which is found sick only later."""

from dataclasses import replace

import pytest

from machine_pool.tables import machines
from tests.support.nights import crashed, night, passed
from tests.support.pool_desk import Desk
from testyard.batches.states import Outcome
from testyard.core.actor import SYSTEM
from testyard.pipeline.rescue import return_machine
from testyard.triage import rule_diagnoses
from testyard.triage.details import show_cluster
from testyard.triage.duties import DUTIES, close_mended_faults
from testyard.triage.intake import BatchFailure
from testyard.triage.results import list_tests
from testyard.triage.sick_machine_runs import discount_sick_runs
from testyard.triage.verdicts import give_verdict


@pytest.fixture
def desk(make_yard, store_url, tmp_path):
    machines = [{"name": name, "address": "local", "labels": [name]} for name in ("good", "bad")]
    pool = {"machines": machines, "health": f"test ! -e {tmp_path}/broken"}
    return Desk(make_yard(store=store_url, pools={"local": pool}))


def run(desk, machine, suite, commit, *cases, reruns=(), meanwhile=lambda: None):
    """A batch, as both the pool and triage see it."""
    id = desk.start(labels=[machine])
    found = night(desk.yard, *cases, reruns=reruns, id=id, suite=suite, commit=commit)
    meanwhile()
    desk.finish(id, not any(case.red for case in cases), suite, commit)
    for duty in DUTIES:
        duty.run(desk.yard)
    return found


def condemn(desk):
    for commit in ("c8", "c9"):
        run(desk, "good", "other", commit, passed("test_z"))
        run(desk, "bad", "other", commit, crashed("test_z", "OSError: bus error", "io.py:1: in read"))
    assert desk.machines()["bad"].state == "quarantined"


def flakes(desk):
    found = list_tests(desk.yard, SYSTEM, flaky=True).items
    return {test.name.partition("::")[2]: test.flakes for test in found}


def now(desk, cluster):
    return show_cluster(desk.yard, SYSTEM, cluster.id).cluster


def test_a_streak_of_failures_takes_back_its_flakes_and_no_others(desk):
    run(desk, "bad", "unit", "c0", crashed("test_b"), reruns=[passed("test_b")])
    run(desk, "bad", "unit", "c0", passed("test_b"))  # it was still well
    [cluster] = run(desk, "bad", "unit", "c1", crashed("test_a"), crashed("test_b"))
    run(desk, "good", "unit", "c1", passed("test_a"), passed("test_b"))
    assert (flakes(desk), now(desk, cluster).verdict) == ({"test_a": 1, "test_b": 2}, "flaky")

    condemn(desk)

    assert flakes(desk) == {"test_b": 1}
    assert now(desk, cluster).verdict == "infrastructure"
    assert "bad was found sick" in now(desk, cluster).summary


def test_a_pass_on_a_sick_machine_no_longer_excuses_a_failure_on_a_sound_one(desk, tmp_path):
    judged = crashed("test_c", "OverflowError: year is out of range", "dates.py:9: in parse")
    retried = replace(
        crashed("test_b", "TypeError: no", "b.py:1: in b"), status=passed("").status, reran=True
    )
    found = run(desk, "good", "unit", "c1", crashed("test_a"), judged, retried)
    a, b, c = sorted(found, key=lambda cluster: cluster.tests)

    def meanwhile():
        assert flakes(desk) == {"test_a": 1, "test_b": 1, "test_c": 1}
        give_verdict(desk.yard, SYSTEM, c.id, now(desk, c).version)
        (tmp_path / "broken").touch()

    run(desk, "bad", "unit", "c1", *map(passed, ("test_a", "test_b", "test_c")), meanwhile=meanwhile)

    assert flakes(desk) == {"test_b": 1}
    assert [now(desk, each).verdict for each in (a, b, c)] == ["product_bug", "flaky", "flaky"]


def test_a_failed_idle_probe_takes_back_flakes_even_if_the_worker_then_dies(desk, tmp_path, monkeypatch):
    def die(*_):
        raise SystemExit

    [cluster] = run(desk, "bad", "unit", "c1", crashed("test_a"))
    run(desk, "good", "unit", "c1", passed("test_a"))
    (tmp_path / "broken").touch()
    with desk.yard.store.write() as conn:
        conn.execute(machines.update().filter_by(name="bad").values(due=0))
    desk.work()

    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(rule_diagnoses, "record_by_rules", die)
        discount_sick_runs(desk.yard)
    discount_sick_runs(desk.yard)

    assert (flakes(desk), now(desk, cluster).verdict) == ({}, "infrastructure")


def test_a_machines_fault_is_fixed_only_when_the_machine_is_back(desk, tmp_path):
    id = desk.start(labels=["bad"])
    fault = BatchFailure(Outcome.INFRASTRUCTURE_ERROR, "bad: the disk is full")
    [cluster] = night(desk.yard, crashed("test_a"), failure=fault, id=id, commit="c1")
    (tmp_path / "broken").touch()
    desk.finish(id)
    (tmp_path / "broken").unlink()
    run(desk, "good", "unit", "c1", passed("test_a"))
    assert (desk.machines()["bad"].state, now(desk, cluster).mark) == ("quarantined", "new")

    return_machine(desk.yard, SYSTEM, "bad")
    close_mended_faults(desk.yard)
    assert now(desk, cluster).mark == "fixed"
