"""Diagnoses of real batches, whose machines wait in their failed state."""

import json

import pytest

from tests.support.diagnoses import ended, report, tool_outputs
from tests.support.model_server import ModelServer, call
from tests.support.suites import RED, write_suite
from tests.support.waiting import wait_for
from tests.support.yards import archived, is_alive, machine_states
from testyard.agent_tasks.actions import stop_task
from testyard.agent_tasks.queries import list_tasks
from testyard.batches.queries import get_batch
from testyard.batches.submit import Submission, submit
from testyard.core.actor import SYSTEM
from testyard.diagnoses.probes import BUILT_IN
from testyard.worker import working

pytestmark = pytest.mark.process

PRESERVE = {"action": "preserve", "reason": "the lock file is still there"}
FAILURE = "failures/cluster-1.txt"
LOOK = call("probe", machine="local-1", probe="state")


@pytest.fixture
def server(monkeypatch):
    with ModelServer() as scripted:
        yield scripted.use(monkeypatch)


def failing_yard(make_yard, home, command=RED, probe="cat state", window="10m", **suite):
    write_suite(home / "suites", command=f"echo wedged $TOKEN > state; {command}", **suite)
    batches = {"poll": "0.1s", "diagnosis_window": window}
    yard = make_yard(
        pools={"local": {"machines": 1, "holds": {"share": 1}}},
        agent={"probes": {"state": probe}},
        batches=batches,
    )
    submit(yard, SYSTEM, Submission("suite"))
    return yard


def test_the_agent_probes_the_failed_machine_and_has_it_preserved(server, make_yard, home, monkeypatch):
    monkeypatch.setenv("DB_TOKEN", "opensesame42")
    server.script += [
        [LOOK, call("probe", machine="local-1", probe="id; ls")],
        report(FAILURE, machine=PRESERVE),
    ]
    yard = failing_yard(make_yard, home, secrets={"TOKEN": "env:DB_TOKEN"})
    with working(yard):
        wait_for(lambda: machine_states(yard) == ["preserved"])
    live, unlisted, _ = tool_outputs(yard, 1)
    assert live.startswith("Live output") and "1: wedged" in live and "opensesame" not in live
    assert "no such probe" in unlisted
    for probe in BUILT_IN:
        assert archived(yard, 1, f"local-1/probes/{probe}.txt").endswith("[exit 0]\n")


def test_when_the_window_ends_the_machine_is_freed_and_saved_output_stands_in(server, make_yard, home):
    yard = failing_yard(make_yard, home, window="0.1s")
    server.script += [lambda _: wait_for(lambda: machine_states(yard) == ["free"]) and LOOK]
    server.script += [report("local-1/probes/state.txt", line=1, machine=PRESERVE)]
    with working(yard):
        wait_for(lambda: list_tasks(yard, SYSTEM).items)
        assert ended(yard, 1).result["diagnosis"]["verdict"] == "product_bug"
    assert tool_outputs(yard, 1)[0].startswith("Saved when") and "wedged" in tool_outputs(yard, 1)[0]
    assert machine_states(yard) == ["free"]


def test_a_stop_kills_the_probe_in_flight(server, make_yard, home, tmp_path):
    armed, pid = tmp_path / "armed", tmp_path / "pid"
    server.script += [lambda _: armed.touch() or LOOK]
    probe = f"[ -e {armed} ] || exit 0; echo $$ > {pid}; exec sleep 600"
    yard = failing_yard(
        make_yard, home, probe=probe, preserve="always"
    )  # so that no cleaning kills it instead
    with working(yard):
        wait_for(lambda: pid.exists() and pid.read_text())
        stop_task(yard, SYSTEM, 1)
        assert ended(yard, 1).state == "stopped"
        wait_for(lambda: not is_alive(pid), seconds=20)  # less than the probe's own limit


@pytest.mark.parametrize(("preserve", "state"), [(None, "preserved"), ("never", "free")])
def test_with_no_model_a_rule_holds_the_machine_unless_the_suite_forbids(preserve, state, make_yard, home):
    crash = "echo 'Segmentation fault (core dumped)'; exit 139"
    yard = failing_yard(make_yard, home, command=crash, preserve=preserve)
    with working(yard):
        wait_for(lambda: get_batch(yard, SYSTEM, 1).step == "finished")
    assert machine_states(yard) == [state] and list_tasks(yard, SYSTEM).items == []


def test_the_run_command_waits_for_the_diagnosis_and_holds_nothing(server, cli, yard, tmp_path):
    server.script += [report(FAILURE, machine=PRESERVE)]
    done = cli("run", write_suite(tmp_path, command=RED), "--json")
    assert json.loads(done.stdout)["clusters"][0]["diagnosis"]["summary"] == "A page is missing."
    assert set(machine_states(yard)) == {"free"}
