"""A full disk, a signal and a taken port each end in a plain message or a recovery, never a traceback."""

import resource
import socket
import subprocess
import sys

import pytest

from tests.support.suites import GREEN, junit, write_suite
from tests.support.waiting import wait_for
from testyard.batches.submit import Submission, submit
from testyard.core.actor import SYSTEM
from testyard.stack import up
from testyard.stack.services import Service, Supervisor

pytestmark = pytest.mark.process


def start(*arguments, **options):
    command = [sys.executable, "-m", "testyard", *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options)


def test_a_run_whose_store_fills_up_stops_and_says_why(yard, tmp_path):
    waits = f"touch {tmp_path}/began; until [ -e {tmp_path}/go ]; do sleep 0.1; done; {GREEN}"
    run = start("run", write_suite(tmp_path, command=waits))
    try:
        wait_for((tmp_path / "began").exists)
        resource.prlimit(run.pid, resource.RLIMIT_FSIZE, (1000, 1000))
        (tmp_path / "go").touch()
        said = run.communicate(timeout=200)[0]
    finally:
        run.kill()
    assert (run.returncode, "Traceback" in said) == (3, False), said
    assert "the store cannot be written" in said.splitlines()[-1]


def test_an_upload_that_fills_the_store_says_why(yard, tmp_path):
    (tmp_path / "report.xml").write_text(junit(passed=range(5000)))
    limit = (250_000, 250_000)
    arguments = "upload", tmp_path / "report.xml", "--suite", "s"
    upload = start(*arguments, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, limit))
    said = upload.communicate()[0]
    assert (upload.returncode, said.startswith("testyard: the store cannot be written")) == (2, True), said


def test_a_busy_worker_stops_quietly(yard, home, tmp_path):
    write_suite(home / "suites", command=f"touch {tmp_path}/began; {GREEN}", matrix={"n": list("abcdefgh")})
    submit(yard, SYSTEM, Submission("suite"))
    worker = start("worker")
    try:
        wait_for((tmp_path / "began").exists)
    finally:
        worker.terminate()
    said = worker.communicate()[0]
    assert (worker.returncode, "Traceback" in said) == (0, False), said
    assert "stopping" in said.splitlines()[-1]


def test_the_stack_moves_off_a_port_that_is_taken_after_it_was_checked(make_yard, monkeypatch):
    wanted = up.free_ports({"api": 0, "workbench": 0, "airflow": 0})
    real_start, taken = Supervisor.start, []

    def start_late(supervisor, service):
        """Small servers stand in for the services, which are slow to start."""
        taken[:] = taken or [socket.create_server(("127.0.0.1", wanted["api"]))]
        (supervisor.folder / "_stcore").mkdir(exist_ok=True)
        for page in ("healthz", "_stcore/health"):
            (supervisor.folder / page).touch()
        port = "0" if service.name == "worker" else service.command[-1]
        command = [sys.executable, "-m", "http.server", "--bind", "127.0.0.1", port]
        real_start(supervisor, Service(service.name, command, service.env, service.starts))

    monkeypatch.setattr(Supervisor, "start", start_late)
    with up.running(make_yard(ports=wanted).settings, with_airflow=False) as stack, taken[0]:
        assert f":{wanted['api']}/" not in stack.links["API"]
        assert f":{wanted['workbench']}/" in stack.links["Workbench"]
