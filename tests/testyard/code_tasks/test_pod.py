from pathlib import Path

import pytest

from tests.support.cluster import running_cluster

BROWSER_IMAGE = "localhost/testyard-runner:browser"


@pytest.mark.code_task
@pytest.mark.kubernetes
@pytest.mark.airflow
@pytest.mark.timeout(3600)
def test_a_code_task_runs_in_a_real_pod():
    with running_cluster() as cluster:
        browser = ("--build-arg", "PACKAGES=chromium-headless-shell")
        cluster.add_image(BROWSER_IMAGE, "docker/runner.Dockerfile", *browser)
        cluster.run_tests(Path(__file__).with_name("inside_pod.py"))
