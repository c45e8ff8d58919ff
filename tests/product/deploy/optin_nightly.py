"""The images and manifests, set up as the manual says. Slow, so only `make test-deploy` runs this."""

import json
import os
import shutil
import subprocess
import sys
from contextlib import ExitStack, suppress
from pathlib import Path
from types import SimpleNamespace

import httpx
import pytest
import yaml

from tests.support.cluster import ROOT, kubectl, node_ip
from tests.support.diagnoses import report
from tests.support.git_project import GitProject
from tests.support.manual import follow
from tests.support.model_server import ModelServer, call, said
from tests.support.mysql import MySQL, find_mysqld
from tests.support.sshd import SshLab
from tests.support.suites import write_suite
from tests.support.waiting import wait_for
from testyard.api.client import Client
from testyard.batches.queries import list_batches
from testyard.core.airflow_api import Airflow, AirflowUnavailable
from testyard.machines.overview import list_machines
from testyard.triage.details import list_batch_clusters

pytestmark = [pytest.mark.kubernetes, pytest.mark.timeout(7200)]

API, WORKBENCH, AIRFLOW = "http://10.96.0.10:8470", "http://10.96.0.11:8501", "http://10.96.0.12:8080"
AGENTS = "testyard-agents"
PATIENCE = 900
GREEN = "def test_sum():\n    assert 1 + 1 == 2\n"
RED = "def test_read():\n    open('state', 'w').write('wedged at 7')\n    raise OSError('no page 7')\n"


@pytest.fixture(scope="module", autouse=True)
def joined(cluster):
    find_mysqld()  # installed now, since the cluster's network has no way out
    for target in ("control-plane", "airflow"):
        cluster.add_image(f"localhost/testyard-{target}:dev", "docker/Dockerfile", "--target", target)
    with cluster.joined():
        yield


def start_mysql(folder, cleanup):
    server = MySQL(folder, "0.0.0.0")  # every address of the cluster's own network
    server.port = 3306
    cleanup.callback(server.start().stop)
    server.execute("CREATE USER root IDENTIFIED BY 'chosen'")
    server.execute("GRANT ALL ON *.* TO root WITH GRANT OPTION")
    return server


def write_project(folder, cleanup):
    GitProject(folder / "code", {"test_green.py": GREEN, "test_red.py": RED})
    daemon = ["git", "daemon", "--export-all", f"--listen={node_ip()}", f"--base-path={folder}"]
    cleanup.callback(subprocess.Popen(daemon).terminate)
    for name in ("green", "red"):
        command = f"{sys.executable} -m pytest --disable-plugin-autoload test_{name}.py --junitxml=report.xml"
        write_suite(
            folder / "suites", name, pool="lab", repository=f"git://{node_ip()}/code", command=command
        )
    (folder / "plans").mkdir()
    (folder / "plans/nightly.yaml").write_text("name: nightly\nsuites: [green, red]\n")


def write_site(folder, lab):
    """A copy of docker/, with the example's machines replaced and the overlay beside it."""
    shutil.copytree(ROOT / "docker", folder / "docker", ignore=shutil.ignore_patterns("*.env"))
    shutil.copytree(Path(__file__).with_name("overlay"), folder / "docker/kubernetes/overlay")
    path = folder / "docker/kubernetes/site/testyard.yaml"
    site, ours = yaml.safe_load(path.read_text()), lab.pool()
    site["pools"]["lab"]["machines"] = ours["machines"]
    site["pools"]["lab"]["ssh"] |= {key: ours["ssh"][key] for key in ("user", "root")}
    site["agent"]["probes"] = {"state": "cat state"}
    path.write_text(yaml.safe_dump(site))


def provide_volume(folder):
    folder.mkdir()
    os.chown(folder, 10001, 10001)
    spec = {
        "accessModes": ["ReadWriteMany"],
        "capacity": {"storage": "200Gi"},
        "hostPath": {"path": str(folder)},
    }
    volume = {"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": "home"}, "spec": spec}
    subprocess.run(["kubectl", "apply", "-f", "-"], input=json.dumps(volume), text=True, check=True)


def apply(folder):
    kubectl("apply", "--warnings-as-errors", "-k", folder / "docker/kubernetes/overlay")
    kubectl("-n", "testyard", "wait", "--for=condition=complete", "jobs", "--all", f"--timeout={PATIENCE}s")
    kubectl("-n", "testyard", "rollout", "status", "deployment", f"--timeout={PATIENCE}s")


def await_airflow(condition):
    def holds():
        with suppress(AirflowUnavailable):  # a service answers a moment after its pod is ready
            return condition()

    wait_for(holds, PATIENCE, every=5)


def in_worker(*command):
    return kubectl("-n", "testyard", "exec", "deployment/worker", "--", "testyard", *command).strip()


def running_pods(namespace):
    return json.loads(kubectl("-n", namespace, "get", "pods", "-o", "json"))["items"]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder, lab = tmp_path_factory.mktemp("site"), SshLab(tmp_path_factory.mktemp("lab"), node_ip())
    with ExitStack() as cleanup, ModelServer(host=node_ip()) as model:
        mysql = start_mysql(tmp_path_factory.mktemp("mysql"), cleanup)
        for machine in lab.add(2):
            cleanup.callback(machine.power_off)
        write_project(folder / "project", cleanup)
        write_site(folder, lab)
        provide_volume(folder / "home")

        given = {"MYSQL_HOST": node_ip(), "ROOT_PASSWORD": "chosen", **model.env}
        given |= {"SSH_KEY": lab.key, "KNOWN_HOSTS": lab.known_hosts}
        given |= {"PATH": f"{os.environ['PATH']}:{mysql.mysqld.parent}"}
        follow("deployment.md", "Make the databases and secrets", folder, **given)
        follow("deployment.md", "Load suites and plans", folder, PROJECT=folder / "project")
        apply(folder)

        passwords = dict(line.split("=", 1) for line in (folder / "docker/.env").read_text().splitlines())
        airflow = Airflow(AIRFLOW, "admin", passwords["AIRFLOW_ADMIN_PASSWORD"])
        await_airflow(lambda: all(map(airflow.has_dag, ("plan_nightly", "regression", "agent_run"))))
        yield SimpleNamespace(folder=folder, model=model, airflow=airflow)


def test_a_nightly_runs_on_ssh_machines_and_its_failure_is_diagnosed_in_a_pod(site):
    api = Client(API, in_worker("sign-in").partition("token=")[2])
    seen = []

    def probe_the_machine(_):
        seen.extend(pod for pod in running_pods(AGENTS) if "attempt" in pod["metadata"]["name"])
        (red,) = api.call(list_batches, suite="red").items
        seen.extend(each.name for each in api.call(list_machines) if each.batch_id == red.id)
        return call("probe", machine=seen[-1], probe="state")

    keep = {"action": "preserve", "reason": "Its state shows the fault."}
    site.model.script[:] = [probe_the_machine, lambda _: report(f"{seen[-1]}/test.log", 1, machine=keep)]
    site.airflow.trigger("plan_nightly", "tonight", {})
    await_airflow(lambda: site.airflow.run_state("plan_nightly", "tonight") in ("success", "failed"))

    batches = {batch.suite: batch for batch in api.call(list_batches).items}
    assert {name: batch.outcome for name, batch in batches.items()} == {"green": "passed", "red": "failed"}
    (cluster,) = api.call(list_batch_clusters, batches["red"].id)
    assert (cluster.source, cluster.diagnosis.summary) == ("agent", "A page is missing.")
    assert "wedged at 7" in said(site.model.requests[-1])
    assert seen[0]["spec"]["containers"][0]["image"] == "localhost/testyard-runner:dev"

    def runs():
        return [site.airflow.run_state("regression", batches[name].dag_run_id) for name in ("green", "red")]

    await_airflow(lambda: runs() == ["success", "failed"])
    wait_for(lambda: sorted(each.state for each in api.call(list_machines)) == ["free", "preserved"], every=2)
    wait_for(lambda: len(running_pods(AGENTS)) == 1, every=2)  # the one that pre-pulls
    api.download(batches["red"].id, f"{seen[-1]}/test.log", site.folder / "test.log")
    assert "no page 7" in (site.folder / "test.log").read_text()
    log = f"dags/regression/dagRuns/{batches['red'].dag_run_id}/taskInstances/triage_and_diagnose/logs/1"
    assert "airflow-logs" in json.dumps(site.airflow._call("GET", log))


def test_the_doctor_finds_nothing_and_the_link_signs_in(site):
    site.model.script[:] = [{"total": 5}]
    printed = follow("deployment.md", "Check and sign in", site.folder)
    assert "2 of 2 machines are healthy" in printed and "suite red" in printed
    link = printed.splitlines()[-1]
    assert link.startswith(WORKBENCH) and httpx.get(link, timeout=60).cookies
    assert httpx.get(f"{API}/api/v1/batches").status_code == 401


@pytest.mark.parametrize(
    ("account", "namespace", "action", "allowed"),
    [
        ("pod-launcher", AGENTS, "create pods", True),
        ("pod-launcher", AGENTS, "get secrets", False),
        ("pod-launcher", AGENTS, "create pods --subresource=exec", False),
        ("pod-launcher", "testyard", "create pods", False),
        ("worker", AGENTS, "delete pods", True),
        ("worker", AGENTS, "create pods", False),
        ("default", AGENTS, "list pods", False),
    ],
)
def test_each_account_may_do_only_its_job(site, account, namespace, action, allowed):
    asking = ["kubectl", "auth", "can-i", *action.split(), "-n", namespace]
    answer = subprocess.run([*asking, f"--as=system:serviceaccount:testyard:{account}"], capture_output=True)
    assert answer.stdout.strip() == (b"yes" if allowed else b"no")


def test_no_container_restarted_and_no_duty_lacked_a_right(site):
    for pod in running_pods("testyard"):
        name = pod["metadata"]["name"]
        assert [each["restartCount"] for each in pod["status"]["containerStatuses"]] == [0], name
        assert "Forbidden" not in kubectl("-n", "testyard", "logs", name)


def test_what_is_submitted_after_the_steps_of_an_upgrade_runs(site):
    link = in_worker("sign-in")
    follow("operations.md", "Upgrade", site.folder)
    assert not running_pods("testyard")
    apply(site.folder)

    assert in_worker("sign-in") == link
    assert json.loads(in_worker("submit", "green", "--wait", "--json"))["outcome"] == "passed"
