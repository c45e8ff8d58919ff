"""A real one-node Kubernetes cluster, set up on demand by `local-cluster`.

The cluster has a network of its own, with no way out. Build images first, then join that network:

    @pytest.fixture(scope="module")
    def site(cluster):
        with cluster.joined():
            yield ...

Inside, `kubectl` works, pods reach the tests' servers at `node_ip()`, and `pod_settings` configures a yard.
"""

import fcntl
import json
import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
SCRIPT = Path(__file__).with_name("local-cluster")
FOLDER = Path(os.environ.get("LOCAL_CLUSTER_DIR", "/var/tmp/local-cluster"))
BASE_IMAGE = "localhost/base:dev"
RUNNER_IMAGE = "localhost/testyard-runner:dev"


class Cluster:
    def command(self, *arguments):
        done = subprocess.run([SCRIPT, *arguments], cwd=ROOT, capture_output=True, text=True)
        if done.returncode:
            pytest.fail(f"local-cluster {arguments[0]}:\n{done.stdout[-20000:]}{done.stderr[-5000:]}", False)
        return done.stdout

    def add_image(self, image, dockerfile, *options):
        """Builds from the repository's root, with cached layers, and loads the result."""
        self.command("build", image, ".", "-f", dockerfile, "--build-arg", f"BASE={BASE_IMAGE}", *options)
        self.command("load", image)

    @contextmanager
    def joined(self):
        """Puts this thread on the cluster's network, and with it the threads and processes that it starts."""
        names = ("CLUSTER_NETWORK", "KUBECONFIG", "KUBECACHEDIR", "NODE_IP", "PATH")
        variables = dict(zip(names, self.command("exec", "printenv", *names).splitlines(), strict=True))
        with (
            Path("/proc/thread-self/ns/net").open() as ours,
            Path(variables["CLUSTER_NETWORK"]).open() as clusters,
            pytest.MonkeyPatch.context() as patch,
        ):
            for name, value in variables.items():
                patch.setenv(name, value)
            os.setns(clusters, os.CLONE_NEWNET)
            try:
                yield
            finally:
                os.setns(ours, os.CLONE_NEWNET)


def _obstacle():
    needs = {
        "Linux and root": sys.platform == "linux" and os.geteuid() == 0,
        "cgroup v1": Path("/sys/fs/cgroup/memory").is_dir(),
        "Debian's apt-get": shutil.which("apt-get"),
        "micromamba on PATH": shutil.which("micromamba") or (FOLDER / "tools/bin/kubelet").exists(),
    }
    return ", ".join(need for need, met in needs.items() if not met)


@contextmanager
def running_cluster():
    """An empty cluster with the runner's image. There is one to a machine, so its users take turns."""
    if missing := _obstacle():
        pytest.skip(f"the local Kubernetes cluster needs {missing}")
    FOLDER.mkdir(parents=True, exist_ok=True)
    cluster = Cluster()
    with (FOLDER / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        cluster.command("base")
        cluster.command("down")
        cluster.command("up")
        try:
            cluster.add_image(RUNNER_IMAGE, "docker/runner.Dockerfile")
            yield cluster
        finally:
            cluster.command("down")


def node_ip():
    return os.environ["NODE_IP"]


def kubectl(*arguments):
    return subprocess.run(["kubectl", *arguments], capture_output=True, text=True, check=True).stdout


def pods(selector):
    return json.loads(kubectl("get", "pods", "-l", selector, "-o", "json"))["items"]


def pod_settings(api_url, **profiles):
    """The `agent.cluster` section. Each keyword is a profile, given by how it differs from the default."""
    default = {"image": RUNNER_IMAGE, "cpu": "1", "memory": "1Gi", "disk": "1Gi"}
    return {
        "kubeconfig": os.environ["KUBECONFIG"],
        "api_url": api_url,
        "profiles": {name: default | changes for name, changes in {"default": {}, **profiles}.items()},
    }
