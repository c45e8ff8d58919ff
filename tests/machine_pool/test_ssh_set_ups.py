"""Set-ups in which `ssh HOST` works, each on a real sshd."""

import io
import shlex
import socket
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from machine_pool.drivers.ssh.config import Target
from machine_pool.drivers.ssh.shell import SshShell
from machine_pool.errors import Unreachable
from machine_pool.pools import SshOptions
from tests.support.sshd import make_key, ssh_lab  # noqa: F401
from tests.support.waiting import wait_for

pytestmark = pytest.mark.ssh


@pytest.fixture
def lab(ssh_lab):  # noqa: F811
    return ssh_lab


def shell_of(lab, address, **settings):
    files = {"key_file": lab.key, "known_hosts": lab.known_hosts, "config": lab.config}
    return SshShell(Target.parse(address), SshOptions(**files | settings))


def run(shell, script, stdin=b""):
    stdout = io.BytesIO()
    status, errors = shell.execute(["sh", "-c", script], io.BytesIO(stdin), stdout, 120)
    return status, stdout.getvalue(), errors


def certify(authority, key, *options):
    subprocess.run(["ssh-keygen", "-q", "-s", authority, "-I", "id", *options, f"{key}.pub"], check=True)
    return Path(f"{key}-cert.pub")


def test_what_a_profile_prints_is_left_out(lab):
    noisy = """echo Loading; echo modules >&2; trap 'echo Bye' EXIT; eval "$SSH_ORIGINAL_COMMAND\""""
    (machine,) = lab.add(ForceCommand=noisy)
    data = bytes(range(256)) * 4000
    assert run(shell_of(lab, machine.address), "cat; echo oh >&2; exit 3", data) == (3, data, "oh\n")


def test_a_login_that_runs_nothing_is_no_success(lab):
    (machine,) = lab.add(ForceCommand="echo This account is for git only")
    with pytest.raises(Unreachable, match="for git only"):
        run(shell_of(lab, machine.address), "true")


def test_more_calls_than_the_server_allows_sessions(lab):
    (machine,) = lab.add(MaxSessions=2)
    shell = shell_of(lab, machine.address)
    meet = "mkdir -p ~/in; touch ~/in/$$; until [ $(ls ~/in | wc -l) = 5 ]; do sleep 0.1; done; echo met"
    with ThreadPoolExecutor(5) as threads:
        assert set(threads.map(lambda _: run(shell, meet), range(5))) == {(0, b"met\n", "")}


def test_a_server_with_too_many_logins_under_way_is_called_again(lab):
    (machine,) = lab.add(MaxStartups=1)

    def occupy():
        caller = socket.create_connection((machine.ip, machine.port))
        return caller if caller.recv(4) == b"SSH-" else caller.close()

    def leave():
        wait_for(lambda: machine.log.read_text().count("past MaxStartups"))
        caller.close()

    caller = wait_for(occupy)
    threading.Thread(target=leave).start()
    assert run(shell_of(lab, machine.address, connect_timeout=60), "true")[0] == 0


def test_includes_matches_and_certificates_on_both_sides(lab):
    authority, host_key, own = (make_key(lab.folder / name) for name in ("authority", "host", "own"))
    host_certificate = certify(authority, host_key, "-h", "-n", "db1.lab")
    (machine,) = lab.add(
        HostKey=host_key, HostCertificate=host_certificate, TrustedUserCAKeys=f"{authority}.pub"
    )
    certify(authority, own, "-n", lab.ssh()["user"]).rename(lab.folder / "mine")
    lab.known_hosts.write_text(f"@cert-authority *.lab {Path(f'{authority}.pub').read_text()}")
    (lab.folder / "more").write_text(f"Host db*\n HostName {machine.ip}\n Port {machine.port}\n")
    lab.config.write_text(
        f"Include {lab.folder}/more\nHost db1\n HostKeyAlias db1.lab\nHost db2\n HostKeyAlias db2.lab\n"
        f"Match final all\n IdentityFile {own}\n CertificateFile {lab.folder}/mine\n"
        f" UserKnownHostsFile {lab.known_hosts}\n"
    )
    assert run(shell_of(lab, "db1", key_file=None, known_hosts=None), "echo in")[1] == b"in\n"
    with pytest.raises(Unreachable, match="is not known"):  # the certificate is another host's
        run(shell_of(lab, "db2"), "true")
    lab.known_hosts.write_text(f"@cert-authority *.lab {Path(f'{own}.pub').read_text()}")
    with pytest.raises(Unreachable, match="is not known"):  # and now another authority's
        run(shell_of(lab, "db1"), "true")


def test_a_new_host_is_remembered_if_the_configuration_accepts_it(lab):
    (machine,) = lab.add()
    lab.config.write_text(f"StrictHostKeyChecking accept-new\nUserKnownHostsFile {lab.known_hosts}\n")
    lab.known_hosts.write_text("")
    with pytest.raises(Unreachable, match="is not known"):
        run(shell_of(lab, machine.address, known_hosts=None, verify_host_keys=True), "true")
    run(shell_of(lab, machine.address, known_hosts=None), "true")
    assert run(shell_of(lab, machine.address), "true")[0] == 0


def test_the_login_command_and_a_proxy_command_pass_through_jump_hosts(lab):
    outer, gate, inner = lab.add(3)
    typed = shell_of(lab, inner.address, jump_host=f"{outer.address},{gate.address}").command()
    done = subprocess.run([*typed, "echo $HOME"], input="", capture_output=True, text=True, timeout=120)
    assert done.stdout == f"{inner.home}\n", done.stderr

    proxy = shlex.join(shell_of(lab, gate.address).command()).replace("-t", "-W %h:%p", 1)
    lab.config.write_text(f"Host {inner.ip}\n ProxyCommand {proxy}\n")
    assert run(shell_of(lab, inner.address), "echo $HOME")[1] == f"{inner.home}\n".encode()
