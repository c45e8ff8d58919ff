"""Real Airflow, worker, API, image and pods."""

import pytest

from tests.support.airflow import RealAirflow
from tests.support.cluster import node_ip, pod_settings
from tests.support.code_tasks import CHECK, MEND, PLAN, finish, shell
from tests.support.gitlab_server import GitLabServer
from tests.support.model_server import ModelServer, call
from tests.support.pods import PATIENCE, Api
from tests.support.waiting import wait_for
from testyard.agent_tasks.actions import follow_up
from testyard.agent_tasks.dispatch import DAG_ID
from testyard.agent_tasks.queries import get_task, list_traces
from testyard.code_tasks.changes import get_change
from testyard.core.actor import SYSTEM

pytestmark = [pytest.mark.code_task, pytest.mark.kubernetes, pytest.mark.airflow, pytest.mark.timeout(1800)]

BROWSER_IMAGE = "localhost/testyard-runner:browser"


def published(yard, sessions):
    task, patches = get_task(yard, SYSTEM, 1), get_change(yard, SYSTEM, 1).patches
    assert task.task.state != "failed", task.sessions[-1].summary
    return [patch.stage for patch in patches] == ["published"] * sessions


@pytest.fixture
def joined(cluster):
    browser = ("--build-arg", "PACKAGES=chromium-headless-shell")
    cluster.add_image(BROWSER_IMAGE, "docker/runner.Dockerfile", *browser)
    with cluster.joined():
        yield


@pytest.fixture
def forge(joined, tmp_path, project):
    with GitLabServer(tmp_path / "forge") as server:
        server.push(project)
        yield server


def test_from_airflows_form_to_one_pull_request_in_two_pods(forge, make_yard, home, monkeypatch):
    api = Api()
    yard = make_yard(
        agent={"cluster": pod_settings(api.url, code={"image": BROWSER_IMAGE})},
        forges={"app": forge.settings(monkeypatch)},
        code={"repositories": {"default": forge.git_url}},
        access={"airflow_projects": ["default"]},
    )
    look = shell(
        "id -u; env; cat /proc/[0-9]*/environ; find / -name traces.jsonl -not -path '/usr/*' 2>/dev/null;"
        f"touch /opt/x; : </dev/tcp/{node_ip()}/{api.port}"
    )
    page = "echo '<p id=a></p><script>a.innerText = 6 * 7</script>' >/tmp/index.html"
    browse = call("browse", url="http://127.0.0.1:8000/", serve=f"{page}; python3 -m http.server -d /tmp")
    model = ModelServer(PLAN, look, browse, MEND, *finish(), host=node_ip())
    with model, RealAirflow(home, env=model.env) as airflow:
        api.start(airflow.env)
        try:
            airflow.await_dag(DAG_ID)
            airflow.await_dag("code_task")
            form = {"request": "Mend add", "repository": forge.git_url, "check": CHECK, "fix": True}
            airflow.client.trigger("code_task", "by-hand", form)
            assert wait_for(lambda: airflow.ended("code_task", "by-hand"), PATIENCE, 1) == "success"
            wait_for(lambda: published(yard, 1), PATIENCE, 1)
            model.script = [
                PLAN,
                call("read_feedback"),
                call("write", path="NEWS", content="Sums\n"),
                *finish(),
            ]
            follow_up(yard, SYSTEM, 1, "Add news")
            wait_for(lambda: published(yard, 2), PATIENCE, 1)
        finally:
            api.kill()

    [pull] = forge.pulls.values()
    assert forge.git("diff", "--name-only", "main", pull.branch).split() == ["NEWS", "calc.py"]
    assert "Before: fails" in pull.body and "After: passes" in pull.body
    seen = {trace.title: trace.body for trace in list_traces(yard, SYSTEM, 1).items}
    assert seen["shell"].startswith("10001\n")
    assert not any(word in seen["shell"] for word in ("scripted-key", "TOKEN", "traces.jsonl"))
    assert "Read-only file system" in seen["shell"] and "Network is unreachable" in seen["shell"]
    assert '<p id="a">42</p>' in seen["browse"]
    assert "The pull request is open" in seen["read_feedback"]
