"""Machine operations, on a local machine and over a real sshd."""

import os
import subprocess
import tarfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

from machine_pool import addresses
from machine_pool.control import Job, JobState, check_removable
from machine_pool.errors import Fenced, NoSandbox, PoolError, Unreachable
from machine_pool.pools import LOCAL, Pool, SshOptions
from tests.support.waiting import wait_for
from testyard_base.sandbox import Sandbox


def reach(pool, name, address):
    return lambda token: addresses.control(pool, name, address, token)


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
    options = SshOptions(
        **lab.ssh() | {"config": lab.config, "known_hosts": lab.known_hosts, "key_file": lab.key}
    )
    return reach(Pool("p", ssh=options), machine.name, machine.address)


@pytest.fixture
def control(at):
    claimed = at(1)
    claimed.claim()
    return claimed


def finish(control, job):
    control.launch(job)
    return control.status(job.name, wait=60)


def pid_in(control, name):
    return int(wait_for(lambda: control.run(f"cat {name} 2>/dev/null").output))


def alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_a_job_reports_its_exit_its_times_and_its_log(control):
    assert control.status("test").state is JobState.ABSENT
    status = finish(control, Job("test", "pwd; echo oops >&2; exit 3"))
    assert (status.state, status.code) == (JobState.EXITED, 3)
    assert status.started <= status.ended
    assert control.read_log("test").decode() == f"{control.workdir}\noops\n"
    assert control.read_log("test", len(control.workdir) + 1, 3) == b"oop"


def test_racing_launches_run_the_job_once(control):
    job = Job("test", "echo ran >> runs")
    with ThreadPoolExecutor(12) as threads:
        assert sum(threads.map(control.launch, [job] * 12)) == 1
    control.status("test", wait=60)
    assert not control.launch(job)
    assert control.run("cat runs").output == "ran\n"


def test_values_stay_data_and_off_command_lines(control):
    value = "s3cret '\"; $(touch pwned) `touch pwned`\n#end\né"
    control.launch(Job("test", 'printf %s "$VALUE" > seen; echo $$ > pid; sleep 600', {"VALUE": value}))
    shell = psutil.Process(pid_in(control, "pid"))
    assert control.run("cat seen; ls pwned 2>/dev/null").output == value
    assert not any("s3cret" in " ".join(each.cmdline()) for each in (shell, shell.parent()))
    with pytest.raises(PoolError, match="environment variable"):
        control.run("true", {"A;touch pwned": ""})


def test_tests_can_be_interrupted(control):
    assert finish(control, Job("test", "kill -INT $$; echo deaf")).code == 130


def test_stacks_are_captured_before_a_late_job_is_killed(control):
    command = "setsid sleep 600 & echo $! > server; echo $$ > pid; trap '' TERM; sleep 600"
    capture = 'until [ -s pid ]; do sleep 0.1; done; kill -0 "$(cat pid)" && echo "alive: $TESTYARD_PIDS "'
    assert finish(control, Job("test", command, time_limit=2, on_timeout=capture)).state is JobState.TIMED_OUT
    assert f" {pid_in(control, 'pid')} " in control.read_log("test").decode().partition("alive:")[2]
    assert not alive(pid_in(control, "pid"))
    assert alive(pid_in(control, "server"))


def test_a_job_whose_supervisor_died_is_lost(control):
    control.launch(Job("test", "echo $PPID > supervisor; sleep 600"))
    supervisor = pid_in(control, "supervisor")
    assert control.status("test").state is JobState.RUNNING
    os.kill(supervisor, 9)
    assert control.status("test", wait=60).state is JobState.LOST


def test_a_short_command_is_bounded_and_not_held_up_by_its_children(control):
    assert control.run("sleep 600", timeout=1).timed_out
    assert control.run("sleep 600 & echo started; exit 2") == (2, "started\n", False)


def test_cleaning_kills_all_that_the_batch_started_and_nothing_else(control, at):
    escapes = {
        "plain": "sleep 600 &",
        "session": "setsid sleep 600 &",
        "disguised": "setsid env -i /bin/sleep 600 &",
        "stubborn": "(trap '' TERM; exec sleep 600) &",
    }
    finish(control, Job("test", "\n".join(f"{start} echo $! > {name}" for name, start in escapes.items())))
    pids = [pid_in(control, name) for name in escapes]
    assert all(map(alive, pids))
    with subprocess.Popen(["sleep", "600"], cwd=control.workdir) as visitor:
        at(2).clean()
        survived = visitor.poll() is None
        visitor.kill()
    assert survived
    assert not any(map(alive, pids))
    assert not Path(control.workdir).parent.exists()


def test_one_job_can_be_killed_alone(control):
    for name in ("server", "client"):
        control.launch(Job(name, f"echo $$ > {name}; sleep 600"))
    server, client = pid_in(control, "server"), pid_in(control, "client")
    control.kill("client")
    assert (alive(server), alive(client)) == (True, False)
    control.kill()
    assert not alive(server)


def test_cleaning_tears_down_while_servers_are_up_then_removes_data_and_resets(control, at, tmp_path):
    data, kept, order = tmp_path / "my data-1", tmp_path / "kept", tmp_path / "order"
    for folder in (data / "deep", kept):
        folder.mkdir(parents=True)
    data.chmod(0o500)
    finish(control, Job("test", f"sleep 600 & echo $! > server; ln -s {kept} link"))
    teardown = 'kill -0 "$(cat server)" && echo teardown >> "$ORDER"; exit 7'
    control.on_clean(teardown, {"ORDER": str(order)}, [f"{tmp_path}/my data-*"])
    assert "status 7" in at(2).clean(f"echo reset $TESTYARD_MACHINE >> {order}")
    assert order.read_text() == f"teardown\nreset {control.name}\n"
    assert (data.exists(), kept.exists()) == (False, True)


@pytest.mark.parametrize("path", ["/", "/var", "/var/*", "/*/x", "/data/../etc"])
def test_a_top_level_folder_is_never_a_suites_data(path):
    with pytest.raises(PoolError, match="suite's own data"):
        check_removable(path)


def test_a_failed_reset_fails_the_cleaning(control):
    with pytest.raises(Unreachable, match=r"disk is gone.*status 4"):
        control.clean("echo disk is gone; exit 4")


def test_a_stale_token_can_do_nothing_to_the_next_batch(control, at, tmp_path):
    newer = at(2)
    newer.claim()
    newer.launch(Job("test", "echo $$ > pid; sleep 600"))
    pid = pid_in(newer, "pid")
    for stale in (
        control.claim,
        control.kill,
        control.clean,
        control.on_clean,
        lambda: control.launch(Job("late", "true")),
        lambda: control.run("true"),
        lambda: control.put({"file": b""}),
        lambda: control.status("test"),
        lambda: control.fetch(["*"], tmp_path, 100),
    ):
        with pytest.raises(Fenced):
            stale()
    assert alive(pid)


def test_files_travel_both_ways_whatever_their_names(control, tmp_path):
    big = os.urandom(5_000_000)
    names = ["-rf", "a b/c\\n d.xml", "é.xml", "deep/er/x.xml", ".hidden/y.xml", "glob[1].txt"]
    control.put({name: name.encode() for name in names} | {"big": big})
    fetched = control.fetch(["*", ".hidden"], tmp_path, 10_000_000)
    assert {file.path: path.read_bytes() for path, file in fetched.copied.items()} == {
        name: name.encode() for name in names
    } | {"big": big}


def test_globs_choose_files_and_large_ones_are_only_listed(control, tmp_path):
    outside = tmp_path / "var" / "server.log"
    outside.parent.mkdir()
    outside.write_text("log")
    control.put(
        {"r.xml": b"1", "a/b/r.xml": b"2", "a/b/r.txt": b"3", "core.1": b"x" * 2000, "core.2": b"x" * 900}
    )
    control.run("ln r.xml same.xml")
    patterns = ["**/*.xml", "./core.*", "missing", f"{tmp_path}/v*/*.log"]
    fetched = control.fetch(patterns, tmp_path / "out", 1000, max_total=500)
    assert {str(path.relative_to(tmp_path / "out")): path.read_text() for path in fetched.copied} == {
        "r.xml": "1",
        "same.xml": "1",
        "a/b/r.xml": "2",
        f"_root{outside}": "log",
    }
    assert {(file.path, file.size) for file in fetched.oversized} == {("core.1", 2000), ("core.2", 900)}


def test_a_report_from_before_the_job_is_told_from_its_own(control, tmp_path):
    finish(control, Job("setup", "touch stale.xml; sleep 0.05"))
    started = finish(control, Job("test", "touch fresh.xml")).started
    files = control.fetch(["*.xml"], tmp_path, 100).copied.values()
    assert [file.path for file in files if file.mtime >= started] == ["fresh.xml"]


@pytest.mark.parametrize("mode", ["w", "w:gz"])
def test_a_tar_file_is_unpacked(control, mode, tmp_path):
    with tarfile.open(tmp_path / "packed", mode) as archive:
        archive.add(__file__, "build/code.py")
    control.put_tar(tmp_path / "packed")
    assert Path(control.workdir, "build/code.py").read_bytes() == Path(__file__).read_bytes()


def test_a_long_log_keeps_its_start_and_its_end(control, tmp_path):
    finish(control, Job("test", "seq 100000"))
    text = control.fetch_logs(tmp_path, 1000)["test"].read_text()
    assert text.startswith("1\n2\n")
    assert text.endswith("99999\n100000\n")
    assert "bytes left out" in text
    assert len(text) < 1100


def test_the_health_command_decides_a_probe(control):
    assert control.probe(f'test "$TESTYARD_MACHINE" = {control.name}').boot_id
    probe = control.probe("echo fan has stopped; false")
    assert (probe.ok, "fan has stopped" in probe.reason) == (False, True)


def test_local_jobs_do_not_inherit_our_secrets(local_at, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "s3cret")
    control = local_at(1)
    control.claim()
    finish(control, Job("test", "env"))
    assert b"PATH=" in control.read_log("test")
    assert b"s3cret" not in control.read_log("test")


def test_sandboxed_code_reaches_nothing_in_the_home_even_through_a_link(local_at, home, tmp_path):
    secret = home / "secret"
    secret.write_text("s3cret")
    control = local_at(1)
    control.claim()
    command = f"cat {secret}; ln -s {secret} stolen.xml; ln -s {home} up; echo fine > report.xml; sleep 601 &"
    assert finish(control, Job("test", command, sandboxed=True)).code == 0
    assert b"s3cret" not in control.read_log("test") + control.run("cat stolen.xml").output.encode()
    assert [path.name for path in control.fetch(["*.xml", "up/secret"], tmp_path, 100).copied] == [
        "report.xml"
    ]
    control.put({"up/secret": b"overwritten"})
    assert secret.read_text() == "s3cret"
    everything = psutil.process_iter(["cmdline", "cwd"])
    (server,) = (
        p.pid
        for p in everything
        if p.info["cmdline"] == ["sleep", "601"] and p.info["cwd"] == control.workdir
    )
    local_at(2).clean()
    assert not alive(server)


def test_untrusted_code_is_refused_without_a_sandbox(local_at, monkeypatch):
    control = local_at(1)
    control.claim()
    monkeypatch.setattr("shutil.which", lambda name: f"/absent/{name}")
    with pytest.raises(NoSandbox, match="bubblewrap"):
        control.launch(Job("test", "true", sandboxed=True))
    assert control.status("test").state is JobState.ABSENT


def test_a_full_disk_can_still_be_cleaned(local_at):
    control = local_at(1)
    control.claim()
    Path(control.workdir).parents[1].joinpath("token.new").symlink_to("/dev/full")
    local_at(2).clean()
    assert not Path(control.workdir).exists()
    with pytest.raises(Fenced):
        control.claim()


def test_every_file_arrives_under_a_name_of_its_own_that_any_archive_takes(control, tmp_path):
    deep = "/".join(["d" * 200] * 19)
    names = ["a\nb", "a\\x0ab", "\udcff" * 200, "\udcfe" + "\udcff" * 199, "语" * 85, f"{deep}/x", "_root"]
    control.put({name: os.fsencode(name) for name in names})
    copied = control.fetch(["**"], tmp_path, 10_000).copied
    assert sorted(path.read_bytes() for path in copied) == sorted(map(os.fsencode, names))
    assert all(file.name.isprintable() and len(file.name.encode()) < 700 for file in copied.values())


@pytest.mark.parametrize("pattern", ["out/**/*.xml", "out/*/*.xml"])
def test_what_matches_but_cannot_be_read_is_listed_with_the_reason(pattern, local_at, tmp_path):
    control = local_at(1)
    control.claim()
    control.confine()  # where even root is refused
    control.run(r"""
        mkdir -p out/a "out/it's é" out/blind other; ln -s .. out/a/up; ln -s self out/a/self
        touch out/a/fine.xml out/a/secret.xml out/blind/r.xml; ln -s gone out/a/unrelated
        ln -s gone out/a/dangling.xml; ln -s loop.xml out/a/loop.xml; mkfifo out/a/pipe.xml
        chmod 0 "out/it's é" out/a/secret.xml other; chmod 400 out/blind""")
    fetched = control.fetch([pattern], tmp_path, 100)
    assert [file.path for file in fetched.copied.values()] == ["out/a/fine.xml"]
    problems = {file.path: file.problem for file in fetched.unreadable}
    assert [path for path in problems if path.startswith("out/blind/")]
    assert {path: problem for path, problem in problems.items() if "blind" not in path} == {
        "out/it's é/*": "is in a folder that cannot be read",
        "out/a/secret.xml": "cannot be read",
        "out/a/dangling.xml": "is a broken link",
        "out/a/loop.xml": "is a broken link",
        "out/a/pipe.xml": "is a pipe, not a file",
    }


def test_a_sender_that_wakes_from_a_pause_unpacks_nothing(local_at, tmp_path):
    control, tar = local_at(1), tmp_path / "code.tar"
    control.claim()
    with tarfile.open(tar, "w") as archive:
        archive.add(__file__, "first")
        archive.add(__file__, "second")
    work, script = Path(control.workdir), Path(addresses.__file__).parent / "drivers" / "machine.sh"

    def frozen(name):
        command = ["sh", script, work.parents[1], "1", "deliver", name, ""]
        (work / "first").unlink(missing_ok=True)
        sender = subprocess.Popen(command, stdin=subprocess.PIPE, bufsize=0)
        sender.stdin.write(tar.read_bytes()[:10240])
        wait_for((work / "first").exists)
        return sender

    with frozen(tar.name) as overtaken:
        control.put_tar(tar)
        assert overtaken.wait(60) < 0
    (work / "second").write_text("changed by the tests")
    control.put_tar(tar)
    assert (work / "second").read_text() == "changed by the tests"
    with frozen("other.tar") as outlived:
        local_at(2).claim()
        assert outlived.wait(60) < 0
    assert not work.parent.exists()
