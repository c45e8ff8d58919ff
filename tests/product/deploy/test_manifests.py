import pytest

from tests.support.cluster import ROOT, kubectl

MANIFESTS = ROOT / "docker/kubernetes"


@pytest.mark.kubernetes
@pytest.mark.timeout(1800)
def test_the_api_server_accepts_the_manifests_with_no_warning_about_pod_security(cluster):
    with cluster.joined():
        kubectl("apply", "-f", MANIFESTS / "base/namespaces.yaml")
        accepted = kubectl("apply", "--dry-run=server", "--warnings-as-errors", "-k", MANIFESTS / "site")
    assert "deployment.apps/worker created" in accepted
