"""Runs on the cluster's network, started by test_pods.py: real Airflow, worker, API, images and pods."""

import json
import os

import pytest

from tests.support.airflow import RealAirflow
from tests.support.cluster import node_ip, pod_settings
from tests.support.diagnoses import LOG, report
from tests.support.evaluations import IN_HALF_A_YEAR, agent_and_judge
from tests.support.model_server import ModelServer, offered
from tests.support.waiting import wait_for
from tests.testyard.agent_tasks.inside_pods import Api
from testyard.agent_tasks.dispatch import DAG_ID
from testyard.core.actor import SYSTEM
from testyard.evaluation.review import get_evaluation, list_evaluations


def reply(request):
    return report() if "submit_diagnosis" in offered(request) else agent_and_judge(request)


@pytest.mark.timeout(1800)
def test_checkouts_images_and_replays(make_yard, home, tmp_path):
    (tmp_path / "test.log").write_text(LOG)
    case = {
        "kind": "diagnosis",
        "question": "Page",
        "verdict": "product_bug",
        "logs": {"m1/test.log": "test.log"},
    }
    (tmp_path / "replay.json").write_text(json.dumps(case))
    api, paths = Api(), [os.environ["EVALUATION_CASES"], str(tmp_path / "replay.json")]
    yard = make_yard(
        agent={"cluster": pod_settings(api.url)},
        evaluation={"cases": paths, "pods": True, "workers": 4, "schedule": IN_HALF_A_YEAR},
    )
    with ModelServer(reply, host=node_ip()) as model, RealAirflow(home, env=model.env) as airflow:
        api.start(airflow.env)
        try:
            airflow.await_dag(DAG_ID)
            airflow.await_dag("evaluation")
            airflow.client.trigger("evaluation", "tonight", {})
            assert wait_for(lambda: airflow.ended("evaluation", "tonight"), 1200, 1) == "failed"
        finally:
            api.kill()

    [run] = list_evaluations(yard, SYSTEM).items
    results = {result.case: result for result in get_evaluation(yard, SYSTEM, run.config.id).results}
    assert [results[name].error for name in ("sent", "prebuilt", "replay")] == [None] * 3
    assert results["sent"].metrics["rubric_score"] == results["prebuilt"].metrics["rubric_score"] == 0.75
    assert results["replay"].metrics["diagnosis_accuracy"] == 1
    assert "/workspace is at" in results["stale"].error
