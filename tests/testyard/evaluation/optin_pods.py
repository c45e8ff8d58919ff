"""Real Airflow, worker, API, images and pods."""

import json
import shutil

import pytest

from tests.support.airflow import RealAirflow
from tests.support.cluster import RUNNER_IMAGE, node_ip, pod_settings
from tests.support.diagnoses import LOG, report
from tests.support.evaluations import IN_HALF_A_YEAR, agent_and_judge
from tests.support.model_server import ModelServer, offered
from tests.support.pods import Api
from tests.support.waiting import wait_for
from testyard.agent_tasks.dispatch import DAG_ID
from testyard.core.actor import SYSTEM
from testyard.evaluation.review import get_evaluation, list_evaluations

pytestmark = [pytest.mark.kubernetes, pytest.mark.airflow, pytest.mark.timeout(1800)]

PREBUILT = "localhost/project:prebuilt"


@pytest.fixture
def joined(cluster, cases, tmp_path):
    shutil.copytree(cases.project.folder, tmp_path / "build/workspace")
    recipe = ("-f", "evaluation/workspace.Dockerfile", "--build-arg", f"RUNNER={RUNNER_IMAGE}")
    cluster.command("build", PREBUILT, tmp_path / "build", *recipe)
    cluster.command("load", PREBUILT)
    with cluster.joined():
        yield


def reply(request):
    return report() if "submit_diagnosis" in offered(request) else agent_and_judge(request)


def test_the_nightly_dag_evaluates_checkouts_images_and_replays(joined, cases, make_yard, home, tmp_path):
    cases.write("sent")
    cases.write("prebuilt", image=PREBUILT)
    cases.write("stale", image=PREBUILT, commit=cases.project.commit({"NEWS": "Later\n"}))
    (tmp_path / "test.log").write_text(LOG)
    case = {
        "kind": "diagnosis",
        "question": "Page",
        "verdict": "product_bug",
        "logs": {"m1/test.log": "test.log"},
    }
    (tmp_path / "replay.json").write_text(json.dumps(case))
    api, paths = Api(), [str(cases.folder), str(tmp_path / "replay.json")]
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
