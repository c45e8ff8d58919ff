"""Real Airflow, worker, API, image and pods."""

import json
import threading

import pytest
import yaml

from tests.support.airflow import RealAirflow
from tests.support.cluster import kubectl, node_ip, pod_settings, pods
from tests.support.diagnoses import ended, queue_diagnosis, report, session_of, tool_outputs
from tests.support.model_server import HANG, ModelServer, call
from tests.support.pods import PATIENCE, Api
from tests.support.waiting import wait_for
from testyard.agent_tasks.actions import stop_task
from testyard.agent_tasks.dispatch import DAG_ID, run_id
from testyard.agent_tasks.duties import delete_orphan_pods
from testyard.agent_tasks.manifest import ATTEMPT_LABEL, YARD_LABEL, pod_name, yard_label
from testyard.core.actor import SYSTEM
from testyard.installation import open_yard

pytestmark = [pytest.mark.kubernetes, pytest.mark.airflow, pytest.mark.timeout(1800)]

SEARCH = call("search_logs", pattern="page 7")
PROFILES = {
    "tiny": {"memory": "60Mi"},
    "misspelt": {"image": "localhost/no-such-runner:dev"},
    "gpu": {"node_selector": {"accelerator": "none-such"}},
}


class Site:
    def __init__(self, yard, airflow, api, model):
        self.yard, self.airflow, self.api, self.model = yard, airflow, api, model

    def start(self, *script, **changes):
        self.model.script[:], self.model.requests[:] = script, []
        return queue_diagnosis(self.yard, **changes)

    def await_requests(self, count):
        wait_for(lambda: len(self.model.requests) >= count, PATIENCE)

    def ended(self, started):
        """The session, once its pod is gone too."""
        session = ended(self.yard, started.task_id, PATIENCE)
        wait_for(lambda: not pods(f"{ATTEMPT_LABEL}={session.attempts[-1].id}"), every=1)
        return session


@pytest.fixture(scope="module")
def joined(cluster):
    with cluster.joined():
        yield


@pytest.fixture(scope="module")
def site(joined, tmp_path_factory):
    home, api = tmp_path_factory.mktemp("site"), Api()
    kubectl("create", "secret", "generic", "model", "--from-literal=OPENAI_API_KEY=from-the-secret")
    cluster = pod_settings(api.url, **PROFILES) | {"model_secret": "model", "start_within": "30s"}
    (home / "testyard.yaml").write_text(yaml.safe_dump({"agent": {"backoff": "1s", "cluster": cluster}}))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TESTYARD_HOME", str(home))
        yard = open_yard()
    with ModelServer(host=node_ip()) as model, RealAirflow(home, env=model.env) as airflow:
        airflow.await_dag(DAG_ID)
        api.start(airflow.env)
        yield Site(yard, airflow, api, model)
        api.kill()


def test_traces_arrive_from_a_locked_down_pod_that_outlives_an_api_restart(site):
    go_on = threading.Event()
    started = site.start(SEARCH, lambda _: go_on.wait(PATIENCE) and call("read_snapshot"), report())
    assert "page 7 is missing" in wait_for(lambda: tool_outputs(site.yard, started.task_id), PATIENCE)[0]
    assert session_of(site.yard, started.task_id).state == "running"

    (pod,) = pods(f"{ATTEMPT_LABEL}={started.attempt_id}")
    assert pod["spec"]["activeDeadlineSeconds"] and len(pod["spec"]["containers"]) == 1  # no XCom sidecar
    assert "scripted-key" not in json.dumps(pod)
    look = "id -u; touch /opt/x 2>&1; ls /var/run/secrets 2>&1; echo $OPENAI_API_KEY"
    user, root, token, key = kubectl("exec", pod["metadata"]["name"], "--", "sh", "-c", look).splitlines()
    assert (user, key) == ("10001", "from-the-secret") and "Read-only" in root and "No such file" in token

    site.api.kill()
    go_on.set()
    site.await_requests(3)  # the agent works on through the outage
    site.api.start(site.airflow.env)

    session = site.ended(started)
    assert (session.state, len(session.attempts)) == ("succeeded", 1)
    assert len(tool_outputs(site.yard, started.task_id)) == 3
    assert wait_for(lambda: site.airflow.ended(DAG_ID, run_id(started.attempt_id, 0)), every=1) == "success"


def test_a_deleted_pod_gets_another_attempt(site):
    started = site.start(HANG, report())
    site.await_requests(1)
    kubectl("delete", "pods", "-l", f"{ATTEMPT_LABEL}={started.attempt_id}", "--wait=false")
    assert [attempt.reason for attempt in site.ended(started).attempts] == ["lost", "finished"]


def test_a_stop_ends_the_pod_and_a_second_run_starts_none(site):
    started = site.start(SEARCH, HANG)
    site.await_requests(2)
    site.airflow.client.trigger(DAG_ID, "twin", {"attempt_id": started.attempt_id})
    wait_for(lambda: site.airflow.ended(DAG_ID, "twin"), every=1)
    assert site.airflow.tasks(DAG_ID, "twin") == {"agent": "skipped"}
    stop_task(site.yard, SYSTEM, started.task_id)
    session = site.ended(started)
    assert session.state == "stopped" and "page 7 is missing" in session.summary


def test_each_way_of_failing_has_its_own_reason_and_none_hangs(site):
    expected = {
        "gpu": ("unschedulable", "node affinity/selector"),
        "tiny": ("out of memory", "60Mi"),
        "misspelt": ("bad image", "no-such-runner"),
    }
    runs = {profile: site.start(HANG, pod_profile=profile) for profile in expected}
    for profile, (reason, detail) in expected.items():
        session = site.ended(runs[profile])
        assert (session.state, session.reason, len(session.attempts)) == ("failed", reason, 1), (
            session.summary
        )
        assert detail in session.summary
        dag_run = run_id(runs[profile].attempt_id, 0)
        assert wait_for(lambda run=dag_run: site.airflow.ended(DAG_ID, run), every=1) == "failed"


def test_a_pod_that_has_not_started_can_be_stopped(site):
    started = site.start(HANG, pod_profile="gpu")
    wait_for(lambda: pods(f"{ATTEMPT_LABEL}={started.attempt_id}"), PATIENCE, every=1)
    stop_task(site.yard, SYSTEM, started.task_id)
    assert site.ended(started).state == "stopped"


def test_orphans_are_deleted_by_label_and_other_installations_pods_are_not(site):
    cluster = site.yard.settings.agent.cluster
    for name, owner in {
        pod_name(site.yard, cluster, 999): yard_label(site.yard, cluster),
        "theirs": "other",
    }.items():
        labels = f"--labels={YARD_LABEL}={owner},{ATTEMPT_LABEL}=999"
        kubectl("run", name, "--image=localhost/pause:dev", labels)
    delete_orphan_pods(site.yard)
    wait_for(lambda: [pod["metadata"]["name"] for pod in pods(f"{ATTEMPT_LABEL}=999")] == ["theirs"], every=1)
