import json
import os
import signal
import subprocess
import sys

import pytest

from tests.support import scenarios
from tests.support.suites import GREEN, RED, write_suite
from tests.support.waiting import wait_for
from tests.support.yards import is_alive, machine_states
from testyard.batches.queries import get_submission, list_batches
from testyard.core.actor import SYSTEM


@pytest.mark.parametrize("name", scenarios.NAMES)
def test_scenario(name, home, tmp_path, make_yard, store_url, cli):
    found, configuration = scenarios.install(home, tmp_path)
    yard = make_yard(store=store_url, **configuration)

    done = cli("run", home / "suites" / f"{name}.yaml", "--json")

    expected = found[name].outcome
    assert done.returncode == {"passed": 0, "failed": 1}.get(expected, 3), done.stderr
    printed = json.loads(done.stdout)
    assert printed["outcome"] == expected
    assert len(printed["clusters"]) == (expected != "passed")
    scenarios.check(found[name], *get_submission(yard, SYSTEM, 1).batches)
    assert machine_states(yard) == ["free"] * 3 + ["quarantined" if name == "sick" else "free"]


def test_the_smallest_suite_needs_no_configuration_and_no_airflow(tmp_path, cli):
    (tmp_path / "test_one.py").write_text("def test_one(): assert 1 + 1 == 2")
    suite = write_suite(tmp_path, command=f"pytest {tmp_path}/test_one.py --junitxml=report.xml")

    done = cli("run", suite, PYTHONPROFILEIMPORTTIME="1")

    assert done.returncode == 0
    assert "1 passed" in done.stdout
    assert "testyard.batches" in done.stderr and "| airflow" not in done.stderr


def test_a_failure_is_shown_with_its_diagnosis(tmp_path, cli):
    done = cli("run", write_suite(tmp_path, command=RED))
    assert "AssertionError: 2 != 3" in done.stdout
    assert "t::b" in done.stdout


def start_a_long_run(tmp_path):
    pid = tmp_path / "pid"
    suite = write_suite(tmp_path, command=f"echo $$ >{pid}.new; mv {pid}.new {pid}; exec sleep 600")
    command = [sys.executable, "-m", "testyard", "run", suite, "--json"]
    process = subprocess.Popen(command, stdout=subprocess.PIPE)
    wait_for(pid.exists)
    return process, pid


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_cancels_the_run_and_stops_its_tests(number, tmp_path, yard):
    process, pid = start_a_long_run(tmp_path)

    process.send_signal(number)

    assert json.loads(process.communicate(timeout=120)[0])["outcome"] == "cancelled"
    assert process.returncode == 3
    assert not is_alive(pid)
    assert machine_states(yard) == ["free"] * 4


def test_the_next_run_finishes_what_a_killed_one_left(tmp_path, make_yard, cli):
    yard = make_yard(pools={"local": {"machines": 1}}, batches={"lease": "2s", "abandoned_after": "2s"})
    process, pid = start_a_long_run(tmp_path)
    process.kill()
    process.communicate()
    os.kill(int(pid.read_text()), signal.SIGKILL)

    assert cli("run", write_suite(tmp_path, "next", command=GREEN)).returncode == 0
    assert [batch.outcome for batch in list_batches(yard, SYSTEM).items] == ["passed", "no_results"]


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"timeoutt": "5m"}, ["timeoutt", "did you mean 'timeout'"]),
        ({"timeout": "soon"}, ["timeout", "10m"]),
        ({"pool": "lab"}, ["pool", "lab", "local"]),
        ({"machines": 5}, ["machines", "ask for less"]),
        ({"labels": ["gpu"]}, ["gpu"]),
        ({"repository": "nowhere"}, ["repository", "nowhere"]),
        ({"secrets": {"KEY": "env:NOT_SET_ANYWHERE"}}, ["secrets.KEY", "export NOT_SET_ANYWHERE"]),
        ({"data": ["/var"]}, ["data", "/var"]),
    ],
)
def test_a_wrong_suite_is_refused_and_nothing_is_written(keys, words, tmp_path, yard, cli):
    done = cli("run", write_suite(tmp_path, "wrong", **keys), "--json")

    assert (done.returncode, done.stdout) == (2, "")
    assert all(word in done.stderr for word in ["wrong.yaml", *words]), done.stderr
    assert "Traceback" not in done.stderr
    assert list_batches(yard, SYSTEM).items == []


def test_a_test_id_cannot_become_an_option(tmp_path, cli):
    done = cli("run", write_suite(tmp_path), "--test=--delete-everything")
    assert done.returncode == 2 and "leading dash" in done.stderr


def test_an_absurd_id_gives_no_traceback(cli):
    done = cli("batch", "show", "9" * 30)
    assert done.returncode == 2 and "too large" in done.stderr
