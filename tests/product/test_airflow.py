"""Real Airflow and a real worker, on the same scenarios as `testyard run`."""

import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
import yaml

from tests.support import scenarios
from tests.support.airflow import RealAirflow
from tests.support.git_project import GitProject
from tests.support.suites import GREEN, write_suite
from tests.support.waiting import wait_for
from tests.support.yards import is_alive, machine_states
from testyard.batches.cancel import cancel_batch
from testyard.batches.loans import LoanRequest, borrow, get_loan
from testyard.batches.queries import get_batch, get_submission, list_batches
from testyard.batches.shells import open_shell
from testyard.batches.states import Step
from testyard.batches.submit import Submission, submit
from testyard.core.actor import SYSTEM
from testyard.core.settings import Settings
from testyard.core.yard import Yard
from testyard.installation import open_yard
from testyard.machines.preserving import release_hold
from testyard.stack.demo import clean_local_machines
from testyard.stack.embedded_airflow import package_folder

pytestmark = [pytest.mark.airflow, pytest.mark.timeout(1500)]
PATIENT = {"seconds": 600, "every": 1}


@dataclass
class Site:
    airflow: RealAirflow
    yard: Yard
    folder: Path
    scenarios: dict

    def start_waiting_suite(self):
        """A batch whose command runs until the file `go` appears."""
        for name in ("go", "pid", "starts"):
            (self.folder / name).unlink(missing_ok=True)
        (batch_id,) = submit(self.yard, SYSTEM, Submission("waits")).batch_ids
        run = ("regression", f"waits_batch_{batch_id}_0")
        wait_for((self.folder / "pid").exists, **PATIENT)
        wait_for(lambda: self.airflow.client.run_state(*run), **PATIENT)
        wait_for(lambda: self.airflow.tasks(*run)["run_tests"] == "deferred", **PATIENT)
        return batch_id, run

    def finished(self, batch_id):
        wait_for(lambda: get_batch(self.yard, SYSTEM, batch_id).step is Step.FINISHED, **PATIENT)
        return get_batch(self.yard, SYSTEM, batch_id)


def open_site(tmp_path_factory, store):
    home, folder = tmp_path_factory.mktemp("home"), tmp_path_factory.mktemp("site")
    found, configuration = scenarios.install(home, folder)
    waits = f"echo x >>{folder}/starts; echo $$ >{folder}/pid; until test -e {folder}/go; do sleep 0.2; done"
    write_suite(home / "suites", "waits", command=f"{waits}; {GREEN}", timeout="20m")
    write_suite(home / "suites", "cells", command=f"test $CELL = a && {GREEN}", matrix={"CELL": ["a", "b"]})
    project = GitProject(folder / "project", {"answer": "no\n"})
    write_suite(
        home / "suites", "mended", repository=str(project.folder), command=f"grep -q yes answer && {GREEN}"
    )
    write_suite(home / "suites", "tuned", parameters={"LEVEL": "1"}, command=f'test "$LEVEL" = 2 && {GREEN}')
    (home / "suites/broken.yaml").write_text("name: broken\ncomand: make test\n")
    (home / "plans").mkdir()
    plans = {
        "all": {"suites": list(found)},
        "yearly": {"suites": ["green"], "schedule": "30 2 1 7 *", "timezone": "Asia/Tokyo"},
        "spoiled": {"suites": ["broken"]},
    }
    for name, plan in plans.items():
        (home / f"plans/{name}.yaml").write_text(yaml.safe_dump({"name": name, **plan}))
    # The worker must not hide a fault in the DAGs by taking over from them.
    configuration |= {"store": store, "batches": {"poll": "1s", "lease": "10s", "abandoned_after": "4m"}}
    (home / "testyard.yaml").write_text(yaml.safe_dump(configuration))
    yard = open_yard(Settings(**configuration, home=home))
    with RealAirflow(home) as airflow:
        yield Site(airflow, yard, folder, found)
    clean_local_machines(home)


@pytest.fixture(scope="class")
def site(tmp_path_factory):
    yield from open_site(tmp_path_factory, None)


@pytest.fixture(scope="class")
def mysql_site(tmp_path_factory, mysql_server):
    yield from open_site(tmp_path_factory, mysql_server.new_database())


def run_every_scenario(site):
    airflow, yard = site.airflow, site.yard
    airflow.await_dag("plan_all")
    airflow.client.trigger("plan_all", "tonight", {})

    assert wait_for(lambda: airflow.ended("plan_all", "tonight"), **PATIENT) == "failed"

    everything = list_batches(yard, SYSTEM).items
    for batch in get_submission(yard, SYSTEM, everything[0].submission_id).batches:
        scenarios.check(site.scenarios[batch.suite], batch)
    for batch in everything:
        colour = wait_for(lambda batch=batch: airflow.ended("regression", batch.dag_run_id), **PATIENT)
        assert colour == ("success" if batch.outcome == "passed" else "failed"), batch
    wait_for(lambda: machine_states(yard) == ["free", "free", "free", "quarantined"], **PATIENT)


@pytest.mark.mysql
class TestOnMySQL:
    def test_a_plan_runs_every_scenario(self, mysql_site):
        run_every_scenario(mysql_site)


class TestOnSQLite:
    def test_a_broken_suite_is_reported_and_spoils_no_other_plan(self, site):
        site.airflow.await_dag("plan_yearly")
        yearly = wait_for(
            lambda: site.airflow.api("GET", "dags/plan_yearly")["next_dagrun_run_after"], **PATIENT
        )
        assert "-06-30T17:30" in yearly
        (error,) = wait_for(lambda: site.airflow.api("GET", "importErrors")["import_errors"], **PATIENT)
        assert "broken.yaml" in error["stack_trace"] and "did you mean 'command'" in error["stack_trace"]

    def test_the_form_runs_a_configured_suite_and_links_to_the_workbench(self, site):
        airflow = site.airflow
        assert "green" in airflow.api("GET", "dags/regression/details")["params"]["suite"]["schema"]["enum"]

        airflow.client.trigger("regression", "by_hand", {"suite": "green", "priority": 3})

        assert wait_for(lambda: airflow.ended("regression", "by_hand"), **PATIENT) == "success"
        batch = list_batches(site.yard, SYSTEM).items[0]
        assert (batch.dag_run_id, batch.priority, batch.outcome) == ("by_hand", 3, "passed")
        assert airflow.client.run_state("regression", f"green_batch_{batch.id}_0") is None
        assert batch.submitted_by == "service:airflow (testyard)"
        links = airflow.api("GET", "dags/regression/dagRuns/by_hand/taskInstances/run_tests/links")
        assert links["extra_links"]["Testyard workbench"].endswith(f"/batches?batch={batch.id}")
        (plugin,) = [each for each in airflow.api("GET", "plugins")["plugins"] if each["name"] == "testyard"]
        assert plugin["external_views"][0]["href"] == site.yard.settings.workbench_url

    def test_a_patch_and_the_form_s_parameters_are_tested(self, site):
        patch = "--- a/answer\n+++ b/answer\n@@ -1 +1 @@\n-no\n+yes\n"
        (patched,) = submit(site.yard, SYSTEM, Submission("mended", patch=patch)).batch_ids
        site.airflow.client.trigger("regression", "tuned", {"suite": "tuned", "parameters": ["LEVEL=2"]})

        assert wait_for(lambda: site.airflow.ended("regression", "tuned"), **PATIENT) == "success"
        batch = site.finished(patched)
        assert (batch.outcome, batch.dag_run_id) == ("passed", f"mended_batch_{patched}_0")

    def test_a_loan_has_a_green_run_and_outlasts_it(self, site):
        number = borrow(site.yard, SYSTEM, LoanRequest("to look around", suite="green")).batch_id
        run_id = site.finished(number).dag_run_id
        assert wait_for(lambda: site.airflow.ended("regression", run_id), **PATIENT) == "success"
        assert get_loan(site.yard, SYSTEM, number).state == "lent"
        assert (
            subprocess.call(open_shell(site.yard, SYSTEM, str(number), "test ! -e report.xml").program) == 0
        )
        release_hold(site.yard, SYSTEM, number)
        wait_for(lambda: not {"preserved", "dirty", "cleaning"} & {*machine_states(site.yard)}, **PATIENT)

    def test_a_run_is_green_only_if_all_that_it_asked_for_ran_and_passed(self, site):
        airflow = site.airflow
        airflow.client.trigger("regression", "matrix", {"suite": "cells"})
        assert wait_for(lambda: airflow.ended("regression", "matrix"), **PATIENT) == "failed"
        second, first = list_batches(site.yard, SYSTEM).items[:2]
        assert (first.dag_run_id, first.outcome, second.outcome) == ("matrix", "passed", "no_results")

        airflow.client.trigger("regression", "recent_configuration", {"batch_id": first.id})
        assert wait_for(lambda: airflow.ended("regression", "recent_configuration"), **PATIENT) == "success"
        again = list_batches(site.yard, SYSTEM).items[0]
        assert (again.id, again.title, again.outcome) == (second.id + 1, first.title, "passed")

    def test_a_run_left_from_before_a_restore_does_not_end_the_batch_that_gets_its_id(self, site):
        coming = max((batch.id for batch in list_batches(site.yard, SYSTEM).items), default=0) + 1
        site.airflow.client.trigger("regression", f"green_batch_{coming}_0", {"batch_id": coming})
        wait_for(lambda: site.airflow.ended("regression", f"green_batch_{coming}_0"), **PATIENT)

        assert submit(site.yard, SYSTEM, Submission("green")).batch_ids == [coming]

        batch = site.finished(coming)
        assert (batch.outcome, batch.dag_run_id) == ("passed", f"green_batch_{coming}_1")

    @pytest.mark.parametrize("side", ["airflow", "testyard"])
    def test_cancelling_from_either_side_stops_the_tests_and_frees_the_machine(self, site, side):
        batch_id, run = site.start_waiting_suite()

        if side == "airflow":
            site.airflow.api("PATCH", f"dags/{run[0]}/dagRuns/{run[1]}", {"state": "failed"})
        else:
            cancel_batch(site.yard, SYSTEM, batch_id)

        batch = site.finished(batch_id)
        assert batch.state == "cancelled"
        assert batch.cancelled_by == ("service:airflow (testyard)" if side == "airflow" else SYSTEM.name)
        assert not is_alive(site.folder / "pid")
        assert "busy" not in machine_states(site.yard)
        assert wait_for(lambda: site.airflow.ended(*run), **PATIENT) == "failed"

    def test_killing_airflow_and_the_worker_runs_no_test_twice(self, site):
        batch_id, run = site.start_waiting_suite()

        site.airflow.kill_everything()
        assert is_alive(site.folder / "pid")
        site.airflow.restart()
        (site.folder / "go").touch()

        assert site.finished(batch_id).outcome == "passed"
        assert wait_for(lambda: site.airflow.ended(*run), **PATIENT) == "success"
        assert (site.folder / "starts").read_text() == "x\n"


def test_a_task_that_cannot_open_the_store_is_tried_again(home):
    task = (
        "from testyard_airflow.operators import AdvanceBatchOperator\n"
        "task = AdvanceBatchOperator(task_id='t', subject=1, until='launch')\n"
        "assert (task.retries * task.max_retry_delay).days > 365\n"
        "task.execute({})"
    )
    env = {"AIRFLOW_HOME": str(home / "airflow"), "TESTYARD_STORE": f"sqlite:///{home}/gone/store.db"}
    done = subprocess.run([sys.executable, "-c", task], env=os.environ | env, capture_output=True, text=True)
    assert "store: cannot open" in done.stderr and "AirflowFailException" not in done.stderr


def test_a_plan_whose_git_host_is_away_is_tried_again(home):
    write_suite(home / "suites", repository=f"file://{home}/away")
    (home / "plans").mkdir()
    (home / "plans/nightly.yaml").write_text("name: nightly\nsuites: [suite]")
    task = (
        "from unittest.mock import MagicMock\n"
        "from testyard_airflow.operators import SubmitPlanOperator\n"
        "run = MagicMock(triggering_user_name=None)\n"
        "context = {'ti': MagicMock(try_number=1), 'run_id': 'r', 'dag_run': run}\n"
        "SubmitPlanOperator(task_id='t', plan='nightly').execute(context)"
    )
    env = {"AIRFLOW_HOME": str(home / "airflow")}
    done = subprocess.run([sys.executable, "-c", task], env=os.environ | env, capture_output=True, text=True)
    assert "suite.yaml: repository: git" in done.stderr and "AirflowFailException" not in done.stderr


def test_parsing_the_dags_opens_no_database(home):
    write_suite(home / "suites", "green")
    parse = (
        "import runpy, sys, sqlalchemy\n"
        "sqlalchemy.event.listen(sqlalchemy.Engine, 'do_connect', lambda *_: sys.exit('connected'))\n"
        "for path in sys.argv[1:]: runpy.run_path(path)"
    )
    env = {**os.environ, "AIRFLOW_HOME": str(home / "airflow")}
    subprocess.run(
        [sys.executable, "-c", parse, *package_folder("testyard_dags").glob("*.py")], env=env, check=True
    )
    assert not (home / "testyard.db").exists()
