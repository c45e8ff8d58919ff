import shutil
from pathlib import Path

import pytest

from tests.support.cluster import RUNNER_IMAGE, running_cluster

PREBUILT = "localhost/project:prebuilt"


@pytest.mark.kubernetes
@pytest.mark.airflow
@pytest.mark.timeout(3600)
def test_the_nightly_dag_evaluates_in_real_pods(cases, tmp_path, monkeypatch):
    shutil.copytree(cases.project.folder, tmp_path / "build/workspace")
    cases.write("sent")
    cases.write("prebuilt", image=PREBUILT)
    cases.write("stale", image=PREBUILT, commit=cases.project.commit({"NEWS": "Later\n"}))
    monkeypatch.setenv("EVALUATION_CASES", str(cases.folder))
    recipe = ("-f", "evaluation/workspace.Dockerfile", "--build-arg", f"RUNNER={RUNNER_IMAGE}")
    with running_cluster() as cluster:
        cluster.command("build", PREBUILT, tmp_path / "build", *recipe)
        cluster.command("load", PREBUILT)
        cluster.run_tests(Path(__file__).with_name("inside_pods.py"))
