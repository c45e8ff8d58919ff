"""What a process must do to be one of several in a deployment."""

import subprocess
import sys
import threading

import pytest

from tests.support.receivers import HttpReceiver
from tests.support.suites import write_suite
from tests.support.waiting import wait_for
from testyard import worker
from testyard.batches.submit import Submission, submit
from testyard.core.actor import SYSTEM
from testyard.core.airflow_api import AirflowUnavailable, run_link
from testyard.core.yard import Duty
from testyard.pipeline import dispatch
from testyard.pipeline.duties import dispatch_runs

pytestmark = pytest.mark.process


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


def test_an_outage_is_logged_once_and_a_new_error_again(yard, caplog):
    errors = [*[AirflowUnavailable("it is down")] * 5, KeyError("a bug")]

    def fail(_):
        if errors:
            raise errors.pop(0)

    with worker.working(yard, [Duty("calls", 0.01, fail)]):
        wait_for(lambda: not errors)
    assert [bool(record.exc_info) for record in caplog.records] == [False, True]


def test_workers_take_turns_to_call_an_airflow_that_does_not_answer(make_yard, home, monkeypatch):
    write_suite(home / "suites", "green")
    monkeypatch.setenv("PASSWORD", "unused")
    with HttpReceiver() as airflow:
        airflow.answer = lambda request: 503
        yard = make_yard(airflow={"url": airflow.url, "password": "env:PASSWORD"})
        submit(yard, SYSTEM, Submission("green"))
        with pytest.raises(AirflowUnavailable):
            dispatch_runs(yard)
        dispatch_runs(yard)
        monkeypatch.setattr(dispatch, "ASK_EVERY_SECONDS", -1)
        with pytest.raises(AirflowUnavailable):
            dispatch_runs(yard)


def test_links_to_airflow_use_its_public_address(make_yard):
    yard = make_yard(airflow={"url": "http://inside:8080", "public_url": "https://airflow.example.com/"})
    assert run_link(yard.settings, "regression", "r") == "https://airflow.example.com/dags/regression/runs/r"
