from pathlib import Path

import pytest

from tests.support.cluster import ROOT, running_cluster


@pytest.mark.kubernetes
@pytest.mark.airflow
@pytest.mark.timeout(3600)
def test_real_airflow_runs_the_real_image_on_a_real_cluster():
    with running_cluster() as cluster:
        cluster.run_tests(
            Path(__file__).with_name("inside_pods.py"), ROOT / "tests/product/deploy/inside_manifests.py"
        )
