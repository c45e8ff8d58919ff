"""What a process must do to be one of several in a deployment."""

import subprocess
import sys
import threading

from tests.support.waiting import wait_for
from testyard import worker
from testyard.duty import Duty
from testyard.orchestrator import run_link


def test_a_worker_touches_its_heartbeat_and_ends_well_when_told(tmp_path):
    with subprocess.Popen(
        [sys.executable, "-m", "testyard", "worker", "--heartbeat", tmp_path / "beat"]
    ) as it:
        try:
            wait_for((tmp_path / "beat").exists)
        finally:
            it.terminate()
    assert it.returncode == 0


def test_only_a_duty_that_does_not_return_is_stuck(yard, monkeypatch):
    monkeypatch.setattr(worker, "STUCK_SECONDS", 0.1)
    freed = threading.Event()
    duties = [Duty("hangs", 60, lambda _: freed.wait()), Duty("rests", 60, lambda _: None)]
    with worker.working(yard, duties) as stuck:
        wait_for(lambda: stuck() == ["hangs"])
        freed.set()
        wait_for(lambda: not stuck())


def test_links_to_airflow_use_its_public_address(make_yard):
    yard = make_yard(airflow={"url": "http://inside:8080", "public_url": "https://airflow.example.com/"})
    assert run_link(yard.settings, "regression", "r") == "https://airflow.example.com/dags/regression/runs/r"
