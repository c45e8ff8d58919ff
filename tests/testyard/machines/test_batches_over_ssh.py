"""Whole batches on real sshd hosts that go away, come back and reboot."""

import pytest

from tests.support.suites import GREEN, write_suite
from tests.support.waiting import wait_for
from tests.support.yards import archived, machine_states
from testyard.batches.queries import get_batch
from testyard.batches.states import Step
from testyard.batches.submit import Submission, submit
from testyard.core.actor import SYSTEM
from testyard.machines.overview import get_machine
from testyard.pipeline import dispatch
from testyard.pipeline.advance import advance
from testyard.triage.submission_causes import submission_causes
from testyard.worker import working

pytestmark = pytest.mark.ssh


@pytest.fixture
def lab(ssh_lab, make_yard, home, tmp_path):
    """Starts a server and a client on the first two of three hosts. The client ends once `go` exists."""

    def start(**batches):
        ssh_lab.add(3)
        yard = make_yard(pools={"lab": ssh_lab.pool()}, batches=batches)
        client = (
            f"echo $TESTYARD_HOSTS_SERVER >> {tmp_path}/runs; until [ -e {tmp_path}/go ]; do sleep 0.1; done"
        )
        roles = {"server": {"command": "sleep 600"}, "client": {"command": f"{client}; {GREEN}"}}
        write_suite(home / "suites", pool="lab", roles=roles)
        return yard, submit(yard, SYSTEM, Submission("suite"))

    return start


def finished(yard, batch_id):
    wait_for(lambda: get_batch(yard, SYSTEM, batch_id).step is Step.FINISHED, every=0.3)
    return get_batch(yard, SYSTEM, batch_id)


def test_a_host_that_returns_within_its_grace_costs_nothing(lab, ssh_lab, tmp_path, caplog):
    yard, submitted = lab()
    with working(yard):
        wait_for((tmp_path / "runs").exists)
        ssh_lab.machines[1].stop()
        wait_for(lambda: "lab-2" in caplog.text)
        (tmp_path / "go").touch()
        ssh_lab.machines[1].start()
        batch = finished(yard, submitted.batch_ids[0])
    assert (batch.outcome, batch.retried_by) == ("passed", None)
    assert (tmp_path / "runs").read_text().split() == ["127.0.0.2"]
    assert machine_states(yard).count("free") == 7
    assert [machine.processes() for machine in ssh_lab.machines] == [[], [], []]


def test_a_host_that_stays_away_sends_the_batch_to_others(lab, ssh_lab, tmp_path):
    yard, submitted = lab(unreachable_grace="1s")
    with working(yard):
        wait_for((tmp_path / "runs").exists)
        ssh_lab.machines[0].power_off()
        first = finished(yard, submitted.batch_ids[0])
        (tmp_path / "go").touch()
        retry = finished(yard, first.retried_by)
    assert (first.outcome, retry.outcome) == ("infrastructure_error", "passed")
    assert retry.first_wait == first.first_wait
    assert get_machine(yard, SYSTEM, "lab-1").state == "quarantined"
    assert machine_states(yard).count("free") == 6


def test_after_a_reboot_the_kernel_log_is_diagnosed_before_the_retry(lab, ssh_lab, tmp_path):
    yard, submitted = lab()
    with working(yard):
        wait_for((tmp_path / "runs").exists)
        ssh_lab.machines[1].reboot("kernel: Kernel panic - not syncing: Fatal exception\n")
        first = finished(yard, submitted.batch_ids[0])
        (cause,) = submission_causes(yard, SYSTEM, submitted.id)
        (tmp_path / "go").touch()
        assert finished(yard, first.retried_by).outcome == "passed"
    assert "Kernel panic" in archived(yard, first.id, "lab-2/previous-boot.log")
    assert "lab-2/previous-boot.log" in [citation.file for citation in cause.diagnosis.evidence]


def test_the_reconciler_frees_the_machines_of_a_run_that_never_tore_down(lab, ssh_lab, tmp_path):
    yard, submitted = lab()
    (batch_id,) = submitted.batch_ids
    dispatch.adopt(yard, batch_id, "regression", "marked-failed")
    with working(yard):
        wait_for(lambda: advance(yard, batch_id, Step.WATCH).step is Step.WATCH, every=0.3)
        dispatch.run_ended(yard, batch_id, "marked-failed")
        assert finished(yard, batch_id).state == "cancelled"
    assert machine_states(yard).count("free") == 7
    assert [machine.processes() for machine in ssh_lab.machines] == [[], [], []]
