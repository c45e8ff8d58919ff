from pathlib import Path

import pytest

from tests.support.cluster import running_cluster


@pytest.mark.code_task
@pytest.mark.kubernetes
@pytest.mark.airflow
@pytest.mark.timeout(3600)
def test_a_code_task_runs_in_a_real_pod():
    with running_cluster() as cluster:
        cluster.run_tests(Path(__file__).with_name("inside_pod.py"))
