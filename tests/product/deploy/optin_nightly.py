"""Builds the images, and runs a nightly on the manifests. Slow, so only `make test-deploy` runs it."""

from pathlib import Path

import pytest

from tests.support.cluster import running_cluster
from tests.support.mysql import find_mysqld


@pytest.mark.kubernetes
@pytest.mark.timeout(7200)
def test_the_manifests_run_a_nightly():
    find_mysqld()  # installed now, since the cluster's network has no way out
    with running_cluster() as cluster:
        for target in ("control-plane", "airflow"):
            cluster.add_image(f"localhost/testyard-{target}:dev", "docker/Dockerfile", "--target", target)
        here = Path(__file__).parent
        cluster.run_tests(here / "inside_manifests.py", here / "inside_nightly.py", "--timeout=3600")
