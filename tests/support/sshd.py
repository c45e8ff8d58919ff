"""Real machines for tests: an sshd each, on 127.0.0.2 and up.

from tests.support.sshd import ssh_lab  # noqa: F401

def test_something(ssh_lab, make_yard):
    first, second = ssh_lab.add(2)
    yard = make_yard(pools={"lab": ssh_lab.pool()})
    first.stop()  # off the network, while its jobs go on; also start() and reboot(kernel_log)
"""

import getpass
import os
import shutil
import socket
import subprocess
import uuid
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from tests.support.waiting import free_port, wait_for

BOOT_ID = "/proc/sys/kernel/random/boot_id"


def make_key(path):
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", path], check=True)
    return path


class SshMachine:
    def __init__(self, lab, number, environment="", **more):
        self.name, self.ip, self.port = f"lab-{number}", lab.ip or f"127.0.0.{number + 1}", free_port()
        self.address = f"{self.ip}:{self.port}"
        self.folder = lab.folder / self.name
        self.home = self.folder / "home"
        self.log = self.folder / "sshd.log"
        self._sshd = lab.sshd
        (self.home / "bin").mkdir(parents=True)
        options = {
            "ListenAddress": self.address,
            "HostKey": make_key(self.folder / "host_key"),
            "AuthorizedKeysFile": f"{lab.key}.pub",
            "PidFile": "none",
            "StrictModes": "no",
            "UsePAM": "no",
            "PasswordAuthentication": "no",
            "MaxStartups": 100,
            "SetEnv": f"HOME={self.home} PATH={self.home / 'bin'}:{os.environ['PATH']} {environment}",
            **more,
        }
        (self.folder / "config").write_text("".join(f"{key} {value}\n" for key, value in options.items()))
        with lab.known_hosts.open("a") as known:
            known.write(f"[{self.ip}]:{self.port} {(self.folder / 'host_key.pub').read_text()}")
        self.install("journalctl", f"cat {self.folder / 'kernel.log'}")
        self._boot("")

    def install(self, program, script):
        (self.home / "bin" / program).write_text(f"#!/bin/sh\n{script}\n")
        (self.home / "bin" / program).chmod(0o755)

    def start(self):
        """bubblewrap only gives it a boot id of its own."""
        wrapper = ["bwrap", "--dev-bind", "/", "/", "--ro-bind", self.folder / "boot_id", BOOT_ID]
        with self.log.open("ab") as log:
            command = [*wrapper, self._sshd, "-D", "-e", "-f", self.folder / "config"]
            self._process = subprocess.Popen(command, stdout=log, stderr=log)
        wait_for(self._answers)

    def daemons(self):
        """The listener and the server's end of each connection."""
        if self._process.poll() is not None:
            return []
        found = []
        for process in psutil.Process(self._process.pid).children(recursive=True):
            with suppress(psutil.Error):
                found += [process] if process.name().startswith("sshd") else []
        return found

    def stop(self):
        _kill(self.daemons())
        self._process.wait()

    def processes(self):
        """All that was started through this machine's sshd and is still alive."""
        found, mounted = [], "/".join([*self.folder.parts[-4:], "boot_id"])
        for process in psutil.process_iter():
            with suppress(OSError, psutil.Error):  # only they have this machine's boot id mounted
                ours = mounted in Path(f"/proc/{process.pid}/mountinfo").read_text()
                found += [process] if ours and not process.name().startswith(("sshd", "bwrap")) else []
        return found

    def power_off(self):
        self.stop()
        wait_for(lambda: not _kill(self.processes()))

    def reboot(self, kernel_log=""):
        self.power_off()
        self._boot(kernel_log)

    def _boot(self, kernel_log):
        (self.folder / "boot_id").write_text(f"{uuid.uuid4()}\n")
        (self.folder / "kernel.log").write_text(kernel_log)
        self.start()

    def _answers(self):
        assert self._process.poll() is None, self.log.read_text()
        with socket.socket() as probe:
            return probe.connect_ex((self.ip, self.port)) == 0


def _kill(processes):
    # All are stopped first, so that none lives to report another's death.
    for act in (psutil.Process.suspend, psutil.Process.kill):
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                act(process)
    return processes


class SshLab:
    def __init__(self, folder, ip=None):
        self.ip = ip  # one address for all, where pods must reach them
        self.sshd = shutil.which("sshd", path=f"{os.environ['PATH']}:/usr/sbin")
        if not (self.sshd and shutil.which("bwrap")):
            pytest.skip("needs sshd (openssh-server) and bubblewrap")
        if os.getuid() == 0:
            Path("/run/sshd").mkdir(exist_ok=True)
        self.folder, self.machines = folder, []
        self.key, self.known_hosts = make_key(folder / "key"), folder / "known_hosts"
        self.config = folder / "ssh_config"
        self.config.touch()

    def add(self, count=1, **sshd_options):
        for _ in range(count):
            self.machines.append(SshMachine(self, len(self.machines) + 1, **sshd_options))
        return self.machines[-count:]

    def ssh(self):
        """The pool's `ssh` section. Nothing of the developer's own ~/.ssh is used."""
        paths = {"key_file": self.key, "known_hosts": self.known_hosts, "config": self.config}
        paths["root"] = self.folder / "root"
        return {"user": getpass.getuser(), **{key: str(path) for key, path in paths.items()}}

    def pool(self, **more):
        """A section for `pools` with every machine added so far."""
        machines = [{"name": each.name, "address": each.address} for each in self.machines]
        return {"machines": machines, "ssh": self.ssh(), **more}


@pytest.fixture
def ssh_lab(tmp_path_factory, monkeypatch):
    monkeypatch.delenv("SSH_AUTH_SOCK", raising=False)
    lab = SshLab(tmp_path_factory.mktemp("lab"))
    yield lab
    for machine in lab.machines:
        machine.power_off()
