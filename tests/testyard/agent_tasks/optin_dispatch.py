import pytest

from tests.support.airflow import RealAirflow
from tests.support.diagnoses import ended, queue_diagnosis, report
from tests.support.model_server import ModelServer
from tests.support.waiting import wait_for
from testyard.agent_tasks import dispatch
from testyard.agent_tasks.duties import start_attempts
from testyard.installation import open_yard


@pytest.mark.airflow
def test_without_a_cluster_airflow_runs_a_child_process_and_a_dead_run_is_replaced(home, monkeypatch):
    with ModelServer(report()) as model, RealAirflow(home, worker=False, env=model.env) as airflow:
        for name in ("TESTYARD_AIRFLOW__URL", "TESTYARD_AIRFLOW_PASSWORD"):
            monkeypatch.setenv(name, airflow.env[name])
        monkeypatch.setattr(dispatch, "RECHECK_SECONDS", 0)
        yard = open_yard()
        airflow.await_dag(dispatch.DAG_ID)
        started = queue_diagnosis(yard)
        dead, replacement = (dispatch.run_id(started.attempt_id, generation) for generation in (0, 1))
        airflow.client.trigger(dispatch.DAG_ID, dead, {})  # it names no attempt, so it fails unclaimed

        def replaced():
            start_attempts(yard)
            return airflow.ended(dispatch.DAG_ID, replacement)

        assert wait_for(replaced, 400, every=1) == "success"
        assert airflow.ended(dispatch.DAG_ID, dead) == "failed"
        assert [attempt.state for attempt in ended(yard, started.task_id).attempts] == ["succeeded"]
