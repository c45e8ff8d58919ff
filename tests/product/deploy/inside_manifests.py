"""Runs on the cluster's network. It takes a moment, so it shares the cluster of attempts/test_pods.py."""

from tests.support.cluster import ROOT, kubectl

MANIFESTS = ROOT / "docker/kubernetes"


def test_the_api_server_accepts_the_manifests_with_no_warning_about_pod_security():
    kubectl("apply", "-f", MANIFESTS / "base/namespaces.yaml")
    accepted = kubectl("apply", "--dry-run=server", "--warnings-as-errors", "-k", MANIFESTS / "site")
    assert "deployment.apps/worker created" in accepted
