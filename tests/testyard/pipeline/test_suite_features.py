import json
import shutil

import pytest

from tests.support.git_project import GitProject
from tests.support.suites import GREEN, RED, write_suite
from tests.support.waiting import wait_for
from tests.support.yards import archived, is_alive, machine_states, run_suite
from testyard.batches.files import list_files
from testyard.batches.queries import list_batches
from testyard.batches.rerun import rerun_batch
from testyard.batches.retention import expire
from testyard.core.actor import SYSTEM
from testyard.machines.preserving import release_hold
from testyard.worker import working
from testyard_base.errors import NotFound

PYTEST = "pytest -p no:cacheprovider --junitxml=report.xml"
QUICK = {"PYTEST_ADDOPTS": "-p no:hypothesispytest -p no:xdist -p no:anyio -p no:timeout"}


def names(yard, batch):
    return {file.name.partition("/")[2]: file for file in list_files(yard, SYSTEM, batch.id).items}


def test_values_reach_the_command_as_data(yard, tmp_path):
    nasty = f"'; touch {tmp_path}/pwned; $(touch {tmp_path}/pwned) `id` \"\n"
    command = f'printf %s "$PLAIN$CELL" >{tmp_path}/seen; cat "$TESTYARD_TESTS" >{tmp_path}/tests; {GREEN}'
    suite = write_suite(tmp_path, command=command, env={"PLAIN": nasty}, matrix={"CELL": [nasty]})

    run_suite(yard, suite, tests=[nasty.strip()])

    assert (tmp_path / "seen").read_text() == nasty * 2
    assert (tmp_path / "tests").read_text() == nasty
    assert not (tmp_path / "pwned").exists()


def test_secrets_reach_the_tests_and_nothing_that_is_stored(yard, home, tmp_path, monkeypatch):
    monkeypatch.setenv("STAGING_KEY", "hunter2-hunter2")
    monkeypatch.setenv("UNRELATED", "not-for-tests")
    report = '<testsuite><testcase name="a"><failure message="bad key $KEY"/></testcase></testsuite>'
    command = f"env; echo $KEY | tee notes.txt | rev; cat >report.xml <<END\n{report}\nEND"
    suite = write_suite(
        tmp_path, command=command, secrets={"KEY": "env:STAGING_KEY"}, artifacts=["notes.txt"]
    )

    (batch,) = run_suite(yard, suite).batches

    log = archived(yard, batch.id, names(yard, batch)["test.log"].name)
    assert "2retnuh-2retnuh" in log and "not-for-tests" not in log
    assert not [path for path in home.rglob("*") if path.is_file() and b"hunter2" in path.read_bytes()]


def test_shards_share_out_every_test_once_and_balance_by_past_durations(yard, tmp_path):
    source = "import time\ndef test_slow(): time.sleep(1)\n" + "".join(
        f"def test_{n}(): pass\n" for n in range(5)
    )
    project = GitProject(tmp_path / "project", {"tests/test_all.py": source})
    suite = write_suite(tmp_path, command=PYTEST, env=QUICK, repository="project", shards=2)

    assert [batch.counts["passed"] for batch in run_suite(yard, suite).batches] == [3, 3]

    project.commit({"tests/test_new.py": "class TestNew:\n    def test_today(self): pass\n"})
    second = run_suite(yard, suite)
    assert second.outcome == "passed"
    assert [batch.counts["passed"] for batch in second.batches] == [1, 6]


def test_any_runner_can_be_sharded_by_its_own_ids(yard, tmp_path):
    each = 'while read -r id; do echo "<testcase classname=\\"${id%#*}\\" name=\\"${id#*#}\\"/>"; done'
    command = f'{{ echo "<testsuite>"; {each} <"$TESTYARD_TESTS"; echo "</testsuite>"; }} >report.xml'
    keys = {"list_tests": "printf 'A#x\\nA#y\\nB#z\\n'", "test_id": "{classname}#{name}", "shards": 2}

    result = run_suite(yard, write_suite(tmp_path, command=command, **keys))

    assert (result.outcome, result.counts["passed"]) == ("passed", 3)


def test_a_rerun_runs_only_the_failed_tests_and_finds_the_flaky_one(yard, tmp_path, cli):
    (tmp_path / "test_all.py").write_text(
        "import os\n"
        f"def test_fine(): open({str(tmp_path / 'runs')!r}, 'a').write('x')\n"
        "def test_flaky():\n    warm = os.path.exists('cache'); open('cache', 'w'); assert warm\n"
    )
    suite = write_suite(tmp_path, command=f"{PYTEST} {tmp_path}/test_all.py", env=QUICK, reruns=2)

    printed = json.loads(cli("run", suite, "--json").stdout)

    assert (tmp_path / "runs").read_text() == "x"
    assert [cluster["diagnosis"]["verdict"] for cluster in printed["clusters"]] == ["flaky"]
    assert "rerun-2.log" not in names(yard, list_batches(yard, SYSTEM).items[0])


def test_a_build_runs_once_for_a_commit_and_configuration(yard, tmp_path):
    project = GitProject(tmp_path / "project", {"source": "one"})
    script = (
        f"echo $MODE >>{tmp_path}/builds; mkdir bin; echo true >bin/run; chmod +x bin/run; ln -s run bin/link"
    )
    keys = {"repository": "project", "build": {"command": script, "outputs": ["bin/*"]}}
    keys |= {"command": f"bin/link && {GREEN}", "matrix": {"MODE": ["debug", "release"]}}

    first = run_suite(yard, write_suite(tmp_path, "first", **keys))
    assert run_suite(yard, write_suite(tmp_path, "second", **keys)).outcome == first.outcome == "passed"
    assert sorted((tmp_path / "builds").read_text().split()) == ["debug", "release"]

    project.commit({"source": "two"})
    rerun = rerun_batch(yard, SYSTEM, first.batches[0].id)
    assert list_batches(yard, SYSTEM, submission_id=rerun.id).items[0].build_id == first.batches[0].build_id
    run_suite(yard, tmp_path / "first.yaml")
    assert len((tmp_path / "builds").read_text().split()) == 4


def test_a_build_that_leaves_out_an_output_has_failed(yard, tmp_path):
    result = run_suite(yard, write_suite(tmp_path, build={"command": "true", "outputs": ["server"]}))
    assert result.outcome == "build_failed"


def test_roles_start_in_order_each_after_the_one_before_is_ready(yard, tmp_path):
    order = tmp_path / "order"

    def server(name):
        return {
            "command": f"sleep 0.5; echo {name} >>{order}; touch up; exec sleep 600",
            "ready": "test -e up",
        }

    roles = {"store": server("store"), "proxy": server("proxy") | {"setup": f"echo setup >>{order}"}}
    roles["client"] = {"command": f"echo client >>{order}; {GREEN}"}

    assert run_suite(yard, write_suite(tmp_path, roles=roles)).outcome == "passed"
    assert order.read_text().split() == ["store", "setup", "proxy", "client"]


@pytest.mark.parametrize(
    ("server", "outcome", "reason"),
    [
        ({"command": "sleep 1; exit 0"}, "failed", "exited early"),
        (
            {"command": "sleep 600", "ready": "echo refused; false", "ready_timeout": "1s"},
            "timed_out",
            "refused",
        ),
    ],
)
def test_a_server_that_exits_or_never_gets_ready_ends_the_test(server, outcome, reason, yard, tmp_path):
    roles = {"server": server, "client": {"command": "sleep 600"}}
    (batch,) = run_suite(yard, write_suite(tmp_path, roles=roles)).batches
    assert batch.outcome == outcome and reason in batch.reason


def test_the_failed_state_lasts_until_release(yard, tmp_path):
    pid, torn_down = tmp_path / "pid", tmp_path / "torn-down"
    server = {"command": f"echo $$ >{pid}; exec sleep 600", "teardown": f"touch {torn_down}"}
    client = {"command": "exec sleep 600", "on_timeout": "kill -0 $TESTYARD_PIDS && echo still there"}
    roles = {"server": server | {"on_timeout": "echo server stacks"}, "client": client}

    (batch,) = run_suite(
        yard, write_suite(tmp_path, roles=roles, timeout="1s", preserve="on_failure")
    ).batches

    files = names(yard, batch)
    assert "still there" in archived(yard, batch.id, files["test.log"].name)
    assert "server stacks" in archived(yard, batch.id, files["on_timeout.log"].name)
    assert is_alive(pid) and not torn_down.exists()
    assert machine_states(yard).count("preserved") == 2

    release_hold(yard, SYSTEM, batch.id)
    with working(yard):
        wait_for(lambda: machine_states(yard) == ["free"] * 4)
    assert torn_down.exists() and not is_alive(pid)


def test_files_outside_the_working_folder_are_kept_and_oversized_ones_listed(make_yard, tmp_path):
    yard = make_yard(archive={"url": "memory://lab/archive"})
    command = (
        f"mkdir {tmp_path}/db; echo slow query >{tmp_path}/db/db.log; head -c 5000 /dev/zero >core; {RED}"
    )
    keys = {"logs": [f"{tmp_path}/db/*.log"], "artifacts": ["core"], "data": [f"{tmp_path}/db"]}

    (batch,) = run_suite(
        yard, write_suite(tmp_path, command=command, max_artifact_size="1kB", **keys)
    ).batches

    files = names(yard, batch)
    assert archived(yard, batch.id, files[f"files/_root{tmp_path}/db/db.log"].name) == "slow query\n"
    assert (files["files/core"].key, files["files/core"].size) == (None, 5000)
    assert not (tmp_path / "db").exists()


def test_files_go_after_the_retention_period_and_results_stay(make_yard, tmp_path):
    yard = make_yard()
    (batch,) = run_suite(yard, write_suite(tmp_path)).batches
    assert expire(yard) == 0

    assert expire(make_yard(archive={"retention": "1ms"})) == 1

    with pytest.raises(NotFound, match="retention"):
        archived(yard, batch.id, names(yard, batch)["test.log"].name)
    assert list_batches(yard, SYSTEM).items[0].counts["passed"] == 1


def test_untrusted_code_sees_neither_the_home_nor_secrets(yard, home, tmp_path, monkeypatch):
    if not shutil.which("bwrap"):
        pytest.skip("bubblewrap is not installed")
    monkeypatch.setenv("STAGING_KEY", "hunter2-hunter2")
    command = f'test ! -e {home}/testyard.db && test -z "$KEY" && {GREEN}'
    suite = write_suite(tmp_path, command=command, secrets={"KEY": "env:STAGING_KEY"})

    assert run_suite(yard, suite, trusted=False).outcome == "passed"
    assert run_suite(yard, suite).outcome == "no_results"
