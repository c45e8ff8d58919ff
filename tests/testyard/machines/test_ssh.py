"""Pools of real sshd hosts."""

import os
import signal
import subprocess
import sys

import pytest

from machine_pool.admission import Need
from machine_pool.control import Job
from machine_pool.errors import Unreachable
from tests.support.pool_desk import HOUR
from tests.support.sshd import make_key
from tests.support.waiting import wait_for
from testyard.machines import reserving
from testyard.machines.acquiring import acquire

pytestmark = pytest.mark.ssh


def refusal(desk):
    batch = desk.ask(pool="lab")
    desk.admit()
    assert not acquire(desk.yard, batch)
    return desk.reservation(batch).note


def test_a_host_that_goes_away_mid_run_is_reattached_when_it_returns(ssh_lab, make_desk):
    machines = ssh_lab.add(3)
    desk = make_desk(lab=ssh_lab.pool())
    batch = desk.start(pool="lab", needs=[Need("server", 2), Need("client")])
    controls = desk.controls(batch)
    assert [control.address for control in controls] == [machine.ip for machine in machines]
    job = Job("test", "echo ran >> runs; until [ -e go ]; do sleep 0.1; done")
    assert all(control.launch(job) for control in controls)
    machines[1].stop()
    with pytest.raises(Unreachable, match="lab-2"):
        controls[1].status("test")
    machines[1].start()
    assert not controls[1].launch(job)
    for control in controls:
        control.put({"go": b""})
        assert (control.status("test", wait=60).code, control.run("cat runs").output) == (0, "ran\n")
    desk.finish(batch, True)
    assert desk.states("lab") == ["free"] * 3
    assert machines[0].log.read_text().count("Accepted publickey") == 1


def test_a_host_that_stays_away_is_quarantined_and_cleaned_when_it_is_back(ssh_lab, make_desk):
    _, gone = ssh_lab.add(2)
    desk = make_desk(lab=ssh_lab.pool())
    batch = desk.start(2, pool="lab")
    desk.controls(batch)[1].launch(Job("test", "sleep 600"))
    gone.stop()
    desk.finish(batch)
    assert desk.states("lab") == ["free", "quarantined"]
    assert gone.processes()
    gone.start()
    desk.sleep(HOUR)
    desk.work()
    assert (desk.states("lab"), gone.processes()) == (["free", "free"], [])


def test_a_reboot_loses_the_job_and_leaves_the_kernel_log(ssh_lab, make_desk):
    (machine,) = ssh_lab.add()
    desk = make_desk(lab=ssh_lab.pool())
    batch = desk.start(pool="lab")
    (control,) = desk.controls(batch)
    control.launch(Job("test", "sleep 600"))
    machine.reboot("Kernel panic - not syncing\n")
    assert control.status("test", wait=60).state == "lost"
    assert (
        reserving.check_health(desk.yard, batch)["lab-1"].boot_id
        != desk.reservation(batch).machines[0].boot_id
    )
    assert "Kernel panic" in control.previous_kernel_log()


def test_a_frozen_host_costs_a_bounded_wait(ssh_lab, make_desk):
    (machine,) = ssh_lab.add()
    desk = make_desk(lab=ssh_lab.pool(ssh=ssh_lab.ssh() | {"connect_timeout": "3s"}))
    (control,) = desk.controls(desk.start(pool="lab"))
    for daemon in machine.daemons():
        daemon.suspend()
    with pytest.raises(Unreachable):
        control.status("test")


def test_declared_services_are_stopped(ssh_lab, make_desk):
    (machine,) = ssh_lab.add()
    running = machine.home / "db-running"
    running.touch()
    machine.install("service", f'case $2 in stop) rm "$HOME/$1-running" ;; status) test -e {running} ;; esac')
    machine.install("systemctl", f'case $1 in stop) rm "$HOME/$2-running" ;; *) test -e {running} ;; esac')
    machine.install("sudo", 'shift; exec "$@"')
    desk = make_desk(lab=ssh_lab.pool())
    batch = desk.start(pool="lab")
    desk.controls(batch)[0].on_clean(services=["db"])
    desk.finish(batch)
    assert (running.exists(), desk.states("lab")) == (False, ["free"])


def test_an_unknown_host_key_is_refused(ssh_lab, make_desk):
    ssh_lab.add()
    ssh_lab.known_hosts.write_text("")
    assert "is not known" in refusal(make_desk(lab=ssh_lab.pool()))


def test_a_changed_host_key_is_refused(ssh_lab, make_desk, tmp_path):
    (machine,) = ssh_lab.add()
    other = make_key(tmp_path / "other").with_suffix(".pub").read_text()
    ssh_lab.known_hosts.write_text(f"[{machine.ip}]:{machine.port} {other}")
    assert "does not match" in refusal(make_desk(lab=ssh_lab.pool()))


def test_known_hosts_may_be_hashed_and_hold_other_kinds_of_line(ssh_lab, make_desk):
    ssh_lab.add()
    subprocess.run(["ssh-keygen", "-H", "-f", ssh_lab.known_hosts], check=True, capture_output=True)
    key = ssh_lab.key.with_suffix(".pub").read_text()
    others = f"@cert-authority *.test {key}|1|broken {key}* ssh-rsa cut-short\n"
    ssh_lab.known_hosts.write_text(others + ssh_lab.known_hosts.read_text())
    desk = make_desk(lab=ssh_lab.pool())
    assert desk.names(desk.start(pool="lab")) == ["lab-1"]


def test_a_revoked_host_key_is_refused(ssh_lab, make_desk):
    ssh_lab.add()
    line = ssh_lab.known_hosts.read_text()
    ssh_lab.known_hosts.write_text(f"{line}@revoked {line}")
    assert "is revoked" in refusal(make_desk(lab=ssh_lab.pool()))


def test_ssh_config_supplies_the_alias_the_key_and_the_jump_host(ssh_lab, make_desk):
    gate, inner = ssh_lab.add(2)
    ssh_lab.config.write_text(
        f"Host inner\n HostName {inner.ip}\n Port {inner.port}\n ProxyJump gate\n"
        f"Host gate\n HostName {gate.ip}\n Port {gate.port}\n"
        f"Host *\n IdentityFile {ssh_lab.key}\n UserKnownHostsFile {ssh_lab.known_hosts}\n"
    )
    desk = make_desk(
        lab={"machines": ["inner"], "ssh": {key: ssh_lab.ssh()[key] for key in ("config", "root")}}
    )
    (control,) = desk.controls(desk.start(pool="lab"))
    assert (control.address, control.run("echo $HOME").output) == (inner.ip, f"{inner.home}\n")
    assert "Accepted publickey" in gate.log.read_text()


def test_the_ssh_agent_supplies_the_key(ssh_lab, make_desk, tmp_path, monkeypatch):
    ssh_lab.add()
    socket = ssh_lab.folder / "agent"
    monkeypatch.setenv("SSH_AUTH_SOCK", str(socket))
    monkeypatch.setenv("HOME", str(tmp_path))
    with subprocess.Popen(["ssh-agent", "-D", "-a", socket], stdout=subprocess.DEVNULL) as agent:
        try:
            wait_for(lambda: subprocess.run(["ssh-add", "-q", ssh_lab.key]).returncode == 0)
            desk = make_desk(lab=ssh_lab.pool(ssh=ssh_lab.ssh() | {"key_file": None}))
            assert desk.names(desk.start(pool="lab")) == ["lab-1"]
        finally:
            agent.kill()


PAUSED_WORKER = """
import os, signal
from machine_pool.errors import Fenced
from machine_pool.control import Job
from testyard.machines import reserving
from testyard.installation import open_yard

yard = open_yard()
(control,) = reserving.controls(yard, 1)["main"]
control.status("test")
os.kill(os.getpid(), signal.SIGSTOP)
for act in (lambda: control.launch(Job("late", "true")), control.kill, control.clean):
    try:
        act()
    except Fenced:
        print("fenced")
with yard.store.write() as conn:
    reserving.release(yard, conn, 1)
"""


def test_a_paused_worker_wakes_and_cannot_touch_the_next_batch(ssh_lab, make_desk):
    ssh_lab.add()
    desk = make_desk(lab=ssh_lab.pool())
    old = desk.start(pool="lab")
    with subprocess.Popen([sys.executable, "-c", PAUSED_WORKER], stdout=subprocess.PIPE, text=True) as worker:
        os.waitpid(worker.pid, os.WUNTRACED)
        try:
            desk.finish(old)
            (control,) = desk.controls(desk.start(pool="lab"))
            control.launch(Job("test", "sleep 600"))
        finally:
            worker.send_signal(signal.SIGCONT)
        assert worker.stdout.read() == "fenced\n" * 3
    assert (control.status("test").state, desk.states("lab")) == ("running", ["busy"])


def test_a_job_leaves_a_login_that_systemd_would_kill(ssh_lab, make_desk):
    """systemd's programs are played by scripts, after logind.conf(5) and the example in systemd-run(1)."""
    (machine,) = ssh_lab.add(environment="XDG_SESSION_ID=1")
    machine.install(
        "busctl", "case $5 in *Processes) echo b true ;; *Only*) echo as 0 ;; *) echo as 1 '\"x\"' ;; esac"
    )
    machine.install("loginctl", "cat ~/linger")
    machine.install("systemd-run", 'shift 4; SCOPE=own exec "$@"')
    (machine.home / "linger").write_text("Linger=yes")
    desk = make_desk(lab=ssh_lab.pool())
    (control,) = desk.controls(desk.start(pool="lab"))
    control.launch(Job("test", 'test "$SCOPE" = own'))
    assert control.status("test", wait=60).code == 0

    (machine.home / "linger").write_text("Linger=no")
    assert "enable-linger" in control.probe().reason
