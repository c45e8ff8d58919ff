"""Machine operations, on a local machine and over a real sshd."""

import os
import subprocess
import tarfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

from machine_pool import addresses
from machine_pool.drivers.local import Sandbox
from machine_pool.errors import Fenced, NoSandbox, PoolError, Unreachable
from machine_pool.hosts import Job, JobState, check_removable
from machine_pool.pools import LOCAL, Pool, SshOptions
from tests.support.waiting import wait_for


def reach(pool, name, address):
    return lambda token: addresses.host(pool, name, address, token)


@pytest.fixture
def local_at(home):
    at = reach(Pool("p", folder=home / "it's [here]", sandbox=Sandbox([str(home)])), "m", LOCAL)
    yield at
    at(99).clean()


@pytest.fixture(params=["local", pytest.param("ssh", marks=pytest.mark.ssh)])
def at(request):
    """The same machine under any token."""
    if request.param == "local":
        return request.getfixturevalue("local_at")
    lab = request.getfixturevalue("ssh_lab")
    (machine,) = lab.add()
    options = SshOptions(**lab.ssh() | {"config": lab.config})
    return reach(Pool("p", ssh=options), machine.name, machine.address)


@pytest.fixture
def host(at):
    claimed = at(1)
    claimed.claim()
    return claimed


def finish(host, job):
    host.launch(job)
    return host.status(job.name, wait=60)


def pid_in(host, name):
    return int(wait_for(lambda: host.run(f"cat {name} 2>/dev/null").output))


def alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_a_job_reports_its_exit_its_times_and_its_log(host):
    assert host.status("test").state is JobState.ABSENT
    status = finish(host, Job("test", "pwd; echo oops >&2; exit 3"))
    assert (status.state, status.code) == (JobState.EXITED, 3)
    assert status.started <= status.ended
    assert host.read_log("test").decode() == f"{host.workdir}\noops\n"
    assert host.read_log("test", len(host.workdir) + 1, 3) == b"oop"


def test_racing_launches_run_the_job_once(host):
    job = Job("test", "echo ran >> runs")
    with ThreadPoolExecutor(12) as threads:
        assert sum(threads.map(host.launch, [job] * 12)) == 1
    host.status("test", wait=60)
    assert not host.launch(job)
    assert host.run("cat runs").output == "ran\n"


def test_values_stay_data_and_off_command_lines(host):
    value = "s3cret '\"; $(touch pwned) `touch pwned`\n#end\né"
    host.launch(Job("test", 'printf %s "$VALUE" > seen; echo $$ > pid; sleep 600', {"VALUE": value}))
    shell = psutil.Process(pid_in(host, "pid"))
    assert host.run("cat seen; ls pwned 2>/dev/null").output == value
    assert not any("s3cret" in " ".join(each.cmdline()) for each in (shell, shell.parent()))
    with pytest.raises(PoolError, match="environment variable"):
        host.run("true", {"A;touch pwned": ""})


def test_tests_can_be_interrupted(host):
    assert finish(host, Job("test", "kill -INT $$; echo deaf")).code == 130


def test_stacks_are_captured_before_a_late_job_is_killed(host):
    command = "setsid sleep 600 & echo $! > server; echo $$ > pid; trap '' TERM; sleep 600"
    capture = 'until [ -s pid ]; do sleep 0.1; done; kill -0 "$(cat pid)" && echo "alive: $TESTYARD_PIDS "'
    assert finish(host, Job("test", command, time_limit=2, on_timeout=capture)).state is JobState.TIMED_OUT
    assert f" {pid_in(host, 'pid')} " in host.read_log("test").decode().partition("alive:")[2]
    assert not alive(pid_in(host, "pid"))
    assert alive(pid_in(host, "server"))


def test_a_job_whose_supervisor_died_is_lost(host):
    host.launch(Job("test", "echo $PPID > supervisor; sleep 600"))
    supervisor = pid_in(host, "supervisor")
    assert host.status("test").state is JobState.RUNNING
    os.kill(supervisor, 9)
    assert host.status("test", wait=60).state is JobState.LOST


def test_a_short_command_is_bounded_and_not_held_up_by_its_children(host):
    assert host.run("sleep 600", timeout=1).timed_out
    assert host.run("sleep 600 & echo started; exit 2") == (2, "started\n", False)


def test_cleaning_kills_all_that_the_batch_started_and_nothing_else(host, at):
    escapes = {
        "plain": "sleep 600 &",
        "session": "setsid sleep 600 &",
        "disguised": "setsid env -i /bin/sleep 600 &",
        "stubborn": "(trap '' TERM; exec sleep 600) &",
    }
    finish(host, Job("test", "\n".join(f"{start} echo $! > {name}" for name, start in escapes.items())))
    pids = [pid_in(host, name) for name in escapes]
    assert all(map(alive, pids))
    with subprocess.Popen(["sleep", "600"], cwd=host.workdir) as visitor:
        at(2).clean()
        survived = visitor.poll() is None
        visitor.kill()
    assert survived
    assert not any(map(alive, pids))
    assert not Path(host.workdir).parent.exists()


def test_one_job_can_be_killed_alone(host):
    for name in ("server", "client"):
        host.launch(Job(name, f"echo $$ > {name}; sleep 600"))
    server, client = pid_in(host, "server"), pid_in(host, "client")
    host.kill("client")
    assert (alive(server), alive(client)) == (True, False)
    host.kill()
    assert not alive(server)


def test_cleaning_tears_down_while_servers_are_up_then_removes_data_and_resets(host, at, tmp_path):
    data, kept, order = tmp_path / "my data-1", tmp_path / "kept", tmp_path / "order"
    for folder in (data / "deep", kept):
        folder.mkdir(parents=True)
    data.chmod(0o500)
    finish(host, Job("test", f"sleep 600 & echo $! > server; ln -s {kept} link"))
    teardown = 'kill -0 "$(cat server)" && echo teardown >> "$ORDER"; exit 7'
    host.on_clean(teardown, {"ORDER": str(order)}, [f"{tmp_path}/my data-*"])
    assert "status 7" in at(2).clean(f"echo reset $TESTYARD_MACHINE >> {order}")
    assert order.read_text() == f"teardown\nreset {host.name}\n"
    assert (data.exists(), kept.exists()) == (False, True)


@pytest.mark.parametrize("path", ["/", "/var", "/var/*", "/*/x", "/data/../etc"])
def test_a_top_level_folder_is_never_a_suites_data(path):
    with pytest.raises(PoolError, match="suite's own data"):
        check_removable(path)


def test_a_failed_reset_fails_the_cleaning(host):
    with pytest.raises(Unreachable, match=r"disk is gone.*status 4"):
        host.clean("echo disk is gone; exit 4")


def test_a_stale_token_can_do_nothing_to_the_next_batch(host, at, tmp_path):
    newer = at(2)
    newer.claim()
    newer.launch(Job("test", "echo $$ > pid; sleep 600"))
    pid = pid_in(newer, "pid")
    for stale in (
        host.claim,
        host.kill,
        host.clean,
        host.on_clean,
        lambda: host.launch(Job("late", "true")),
        lambda: host.run("true"),
        lambda: host.put({"file": b""}),
        lambda: host.status("test"),
        lambda: host.fetch(["*"], tmp_path, 100),
    ):
        with pytest.raises(Fenced):
            stale()
    assert alive(pid)


def test_files_travel_both_ways_whatever_their_names(host, tmp_path):
    big = os.urandom(5_000_000)
    names = ["-rf", "a b/c\\n d.xml", "é.xml", "deep/er/x.xml", ".hidden/y.xml", "glob[1].txt"]
    host.put({name: name.encode() for name in names} | {"big": big})
    fetched = host.fetch(["*", ".hidden"], tmp_path, 10_000_000)
    assert {file.path: path.read_bytes() for path, file in fetched.copied.items()} == {
        name: name.encode() for name in names
    } | {"big": big}


def test_globs_choose_files_and_large_ones_are_only_listed(host, tmp_path):
    outside = tmp_path / "var" / "server.log"
    outside.parent.mkdir()
    outside.write_text("log")
    host.put(
        {"r.xml": b"1", "a/b/r.xml": b"2", "a/b/r.txt": b"3", "core.1": b"x" * 2000, "core.2": b"x" * 900}
    )
    host.run("ln r.xml same.xml")
    patterns = ["**/*.xml", "./core.*", "missing", f"{tmp_path}/v*/*.log"]
    fetched = host.fetch(patterns, tmp_path / "out", 1000, max_total=500)
    assert {str(path.relative_to(tmp_path / "out")): path.read_text() for path in fetched.copied} == {
        "r.xml": "1",
        "same.xml": "1",
        "a/b/r.xml": "2",
        f"_root{outside}": "log",
    }
    assert {(file.path, file.size) for file in fetched.oversized} == {("core.1", 2000), ("core.2", 900)}


def test_a_report_from_before_the_job_is_told_from_its_own(host, tmp_path):
    finish(host, Job("setup", "touch stale.xml; sleep 0.05"))
    started = finish(host, Job("test", "touch fresh.xml")).started
    files = host.fetch(["*.xml"], tmp_path, 100).copied.values()
    assert [file.path for file in files if file.mtime >= started] == ["fresh.xml"]


@pytest.mark.parametrize("mode", ["w", "w:gz"])
def test_a_tar_file_is_unpacked(host, mode, tmp_path):
    with tarfile.open(tmp_path / "packed", mode) as archive:
        archive.add(__file__, "build/code.py")
    host.put_tar(tmp_path / "packed")
    assert Path(host.workdir, "build/code.py").read_bytes() == Path(__file__).read_bytes()


def test_a_long_log_keeps_its_start_and_its_end(host, tmp_path):
    finish(host, Job("test", "seq 100000"))
    text = host.fetch_logs(tmp_path, 1000)["test"].read_text()
    assert text.startswith("1\n2\n")
    assert text.endswith("99999\n100000\n")
    assert "bytes left out" in text
    assert len(text) < 1100


def test_the_health_command_decides_a_probe(host):
    assert host.probe(f'test "$TESTYARD_MACHINE" = {host.name}').boot_id
    probe = host.probe("echo fan has stopped; false")
    assert (probe.ok, "fan has stopped" in probe.reason) == (False, True)


def test_local_jobs_do_not_inherit_our_secrets(local_at, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "s3cret")
    host = local_at(1)
    host.claim()
    finish(host, Job("test", "env"))
    assert b"PATH=" in host.read_log("test")
    assert b"s3cret" not in host.read_log("test")


def test_sandboxed_code_reaches_nothing_in_the_home_even_through_a_link(local_at, home, tmp_path):
    secret = home / "secret"
    secret.write_text("s3cret")
    host = local_at(1)
    host.claim()
    command = f"cat {secret}; ln -s {secret} stolen.xml; ln -s {home} up; echo fine > report.xml; sleep 601 &"
    assert finish(host, Job("test", command, sandboxed=True)).code == 0
    assert b"s3cret" not in host.read_log("test") + host.run("cat stolen.xml").output.encode()
    assert [path.name for path in host.fetch(["*.xml", "up/secret"], tmp_path, 100).copied] == ["report.xml"]
    host.put({"up/secret": b"overwritten"})
    assert secret.read_text() == "s3cret"
    everything = psutil.process_iter(["cmdline", "cwd"])
    (server,) = (
        p.pid for p in everything if p.info["cmdline"] == ["sleep", "601"] and p.info["cwd"] == host.workdir
    )
    local_at(2).clean()
    assert not alive(server)


def test_untrusted_code_is_refused_without_a_sandbox(local_at, monkeypatch):
    host = local_at(1)
    host.claim()
    monkeypatch.setattr("shutil.which", lambda name: None)
    with pytest.raises(NoSandbox, match="bubblewrap"):
        host.launch(Job("test", "true", sandboxed=True))
    assert host.status("test").state is JobState.ABSENT
