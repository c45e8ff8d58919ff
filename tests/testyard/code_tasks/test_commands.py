import json
import os
import signal
import subprocess
import sys

import pytest

from tests.support.api import new_token, serving
from tests.support.code_tasks import CHECK, MEND, finish
from tests.support.model_server import HANG
from tests.support.waiting import wait_for
from testyard.worker import working

pytestmark = pytest.mark.code_task

START = ("task", "start", "Mend add", "--repo", "project", "--check", CHECK, "--plan", "Mend it.", "--json")


def test_a_developer_starts_tasks_on_a_server(start, model, make_yard, project, cli):
    yard = make_yard(code={"repositories": {"default": str(project.folder)}})
    model.script = [MEND, *finish()]
    with serving(yard) as url, working(yard):
        server = {"TESTYARD_SERVER": url, "TESTYARD_TOKEN": new_token(yard, "developer", "default")}
        done = cli(*START, "--deny", "browser", "--cost", "1", **server)
        assert done.returncode == 0, done.stderr
        change = json.loads(done.stdout)["change"]
        assert (change["patches"][0]["stage"], change["before"]["status"]) == ("published", 1)
        assert change["capabilities"] == ["shell", "git", "forge"]
        assert "+    return a + b" in cli("task", "patch", 1, **server).stdout


def test_ctrl_c_stops_the_task_and_keeps_its_diff(start, model, tmp_path):
    model.script = [MEND, HANG]
    command = [sys.executable, "-m", "testyard", *START]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, start_new_session=True) as process:
        wait_for(lambda: len(model.requests) == 2 or process.poll())
        os.killpg(process.pid, signal.SIGINT)
        shown = json.loads(process.communicate()[0])
    assert (process.returncode, shown["task"]["state"]) == (1, "stopped")
    assert "+    return a + b" in shown["change"]["patches"][0]["diff"]
