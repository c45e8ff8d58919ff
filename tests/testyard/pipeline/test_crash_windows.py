"""Faults at the worst moment, one at a time. tests/chaos throws them all together."""

import errno
import threading
from pathlib import Path
from unittest.mock import Mock

import pytest
from fsspec.implementations.local import LocalFileSystem
from fsspec.implementations.memory import MemoryFileSystem
from sqlalchemy.exc import TimeoutError as NoConnectionFree

from machine_pool.control import MachineControl
from machine_pool.errors import Unreachable
from tests.support import sshd
from tests.support.suites import GREEN, RED, reporting, write_suite
from tests.support.waiting import wait_for
from tests.support.yards import archived, machine_states
from testyard.batches.files import keep_text, list_files
from testyard.batches.states import Step
from testyard.batches.submit import Submission, submit
from testyard.batches.tables import batches
from testyard.core.actor import SYSTEM
from testyard.core.concurrency import LeaseLost
from testyard.machines.reserving import admit
from testyard.pipeline import archiving, duties
from testyard.pipeline.advance import STEPS, Advancer, advance
from testyard.pipeline.lease import leased
from testyard.pipeline.machines import BatchMachines
from testyard.pipeline.steps.launch import _prepare
from testyard_base.errors import NotFound

ssh_lab = sshd.ssh_lab


def start(yard, **keys):
    write_suite(yard.settings.home / "suites", **keys)
    return submit(yard, SYSTEM, Submission("suite")).batch_ids[0]


def reach(yard, batch_id, step=Step.FINISHED):
    def reached():
        admit(yard)
        batch = advance(yard, batch_id, step)
        return None if batch.step.before(step) else batch

    return wait_for(reached)


def lapse(yard):
    with yard.store.write() as conn:
        conn.execute(batches.update().values(lease_until=0))


@pytest.mark.ssh
@pytest.mark.parametrize(
    ("command", "step"),
    [(RED, Step.COLLECT), (reporting(failed=["b"]), Step.TRIAGE)],
    ids=["exit 1", "exit 0"],
)
def test_a_host_that_drops_out_just_after_a_red_run_is_not_blamed_for_it(ssh_lab, make_yard, command, step):
    (machine,) = ssh_lab.add()
    yard = make_yard(pools={"lab": ssh_lab.pool()})
    batch_id = start(yard, pool="lab", command=command)
    reach(yard, batch_id, step)
    machine.stop()
    advance(yard, batch_id)
    machine.start()
    batch = reach(yard, batch_id)
    assert (batch.outcome, batch.retried_by) == ("failed", None)
    assert "quarantined" not in machine_states(yard)


@pytest.mark.ssh
def test_a_host_that_stays_away_after_a_red_run_is_blamed(ssh_lab, make_yard):
    (machine,) = ssh_lab.add()
    yard = make_yard(pools={"lab": ssh_lab.pool()}, batches={"unreachable_grace": "1s"})
    batch_id = start(yard, pool="lab", command=RED)
    reach(yard, batch_id, Step.COLLECT)
    machine.stop()
    assert reach(yard, batch_id).outcome == "infrastructure_error"


def test_a_lost_connection_does_not_lose_the_report_of_a_run_that_hung(yard, monkeypatch):
    batch_id = start(yard, command=f"{GREEN}; sleep 600", timeout="3s")
    reach(yard, batch_id, Step.COLLECT)
    fetch = MachineControl.fetch

    def fail_once(*_):
        monkeypatch.setattr(MachineControl, "fetch", fetch)
        raise Unreachable("the connection was lost")

    monkeypatch.setattr(MachineControl, "fetch", fail_once)
    batch = reach(yard, batch_id)
    assert (batch.outcome, batch.counts["passed"]) == ("timed_out", 1)


def test_a_worker_that_wakes_late_cannot_replace_a_red_report_with_a_reruns(yard):
    flaky = f"if [ -e report.xml ]; then {reporting(passed=['b'])}; else {reporting(failed=['b'])}; fi"
    batch_id = start(yard, command=flaky, reruns=1)
    reach(yard, batch_id, Step.WATCH)
    with leased(yard, batch_id) as paused:
        wait_for(lambda: lapse(yard) or advance(yard, batch_id, Step.COLLECT).step is Step.COLLECT)
        with pytest.raises(LeaseLost):
            archiving.keep_reports(BatchMachines(paused), "test")
    assert reach(yard, batch_id).outcome == "failed"


def test_a_worker_that_wakes_late_does_not_unpack_the_build_over_running_tests(yard):
    build = {"command": "echo built > state", "outputs": ["state"]}
    batch_id = start(yard, build=build, command=f"echo changed > state; {GREEN}")
    reach(yard, advance(yard, batch_id).build_id)
    reach(yard, batch_id, Step.LAUNCH)
    with leased(yard, batch_id) as paused:
        wait_for(lambda: lapse(yard) or advance(yard, batch_id, Step.COLLECT).step is Step.COLLECT)
        with pytest.raises(LeaseLost):
            _prepare(machines := BatchMachines(paused))
    assert Path(machines.primary.control.workdir, "state").read_text() == "changed\n"


def test_workers_leave_alone_a_batch_that_one_of_them_has_just_looked_at(make_yard, monkeypatch):
    yard, looks = make_yard(batches={"poll": "1h"}), []
    monkeypatch.setattr(Advancer, "start", lambda _, batch_ids: looks.extend(batch_ids))
    batch_id = start(yard, command="sleep 600")
    reach(yard, batch_id, Step.WATCH)
    with yard.store.write() as conn:
        conn.execute(batches.update().values(started_at=1))
    advance(yard, batch_id)
    duties.reconcile(yard)
    assert looks == []
    lapse(yard)
    duties.reconcile(yard)
    assert looks == [batch_id]


def test_a_store_too_busy_to_lend_a_connection_is_not_the_batchs_fault(yard, monkeypatch):
    batch_id = start(yard)
    reach(yard, batch_id, Step.WATCH)
    with monkeypatch.context() as busy:
        busy.setitem(STEPS, Step.WATCH, Mock(side_effect=NoConnectionFree))
        for _ in range(5):
            with pytest.raises(NoConnectionFree):
                advance(yard, batch_id)
    assert reach(yard, batch_id).outcome == "passed"


def test_of_two_workers_that_save_one_probe_the_first_stands(yard):
    batch_id, name = start(yard), "local-1/probes/load.txt"
    for text in ("first", "second, from a worker that woke late"):
        keep_text(yard, batch_id, name, text, kind="probe", machine="local-1", role="main")
    assert [(file.name, file.size) for file in list_files(yard, SYSTEM, batch_id).items] == [(name, 5)]
    assert archived(yard, batch_id, name) == "first"


def test_a_copy_that_fails_half_way_leaves_the_archived_file_whole(yard, tmp_path, monkeypatch):
    (tmp_path / "log").write_text("all of it")
    yard.archive.put("batches/1/log", tmp_path / "log")

    def fill_up(_, source, target):
        Path(target).write_text("all")
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(LocalFileSystem, "put_file", fill_up)
    with pytest.raises(OSError, match="No space"):
        yard.archive.put("batches/1/log", tmp_path / "log")
    assert [path.read_text() for path in yard.archive.local("batches/1/log").parent.iterdir()] == [
        "all of it"
    ]


def test_an_archive_that_is_away_has_not_lost_its_files(make_yard, tmp_path, monkeypatch):
    archive, log = make_yard(archive={"url": f"memory://{tmp_path.name}"}).archive, tmp_path / "log"
    log.write_text("all of it")
    archive.put("batches/1/log", log)
    with monkeypatch.context() as outage:
        outage.setattr(MemoryFileSystem, "info", Mock(side_effect=RuntimeError("cannot connect")))
        with pytest.raises(OSError, match="cannot connect"):
            archive.local("batches/1/log")
        with pytest.raises(OSError, match="cannot connect"):
            archive.put("batches/1/other", log)
    assert archive.local("batches/1/log").read_text() == "all of it"
    for key in ("batches/2/log", "batches/1"):
        with pytest.raises(NotFound):
            archive.local(key)


def test_what_a_killed_worker_was_copying_is_removed_once_its_batch_has_ended(yard):
    ended = reach(yard, start(yard)).id
    live = start(yard)
    for batch_id in (ended, live):
        (yard.settings.home / "collecting" / f"{batch_id}-left" / "files").mkdir(parents=True)
    archiving.remove_scratch(yard)
    assert [path.name for path in yard.settings.home.glob("collecting/*")] == [f"{live}-left"]


def test_an_admitted_batch_does_not_wait_behind_new_ones():
    admitted, may_go_on = threading.Event(), threading.Event()
    advancer = Advancer(lambda batch_id: admitted.set() if batch_id == 0 else may_go_on.wait())
    advancer.start(dict.fromkeys(range(1, 200), Step.BUILD))
    advancer.start({0: Step.ADMIT})
    try:
        assert admitted.wait(60)
    finally:
        may_go_on.set()
