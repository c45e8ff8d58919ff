"""The agent as a real child process, with a scripted model behind the real client."""

import sys

import psutil
import pytest

from diagnosis_agent.bridge import Bridge, Revoked, Unreachable
from diagnosis_agent.pod import ApiLink
from diagnosis_agent.protocol import Update
from diagnosis_agent.run_folder import RunFolder
from failure_analysis.diagnosis import Diagnosis
from tests.support.api import serving
from tests.support.diagnoses import LOG, ended, queue_diagnosis, report, session_of, tool_outputs
from tests.support.git_project import GitProject
from tests.support.model_server import HANG, ModelServer, call, said, status
from tests.support.nights import crashed, night, passed
from tests.support.waiting import wait_for
from testyard.agent_tasks.actions import steer_task, stop_task
from testyard.agent_tasks.duties import DUTIES
from testyard.agent_tasks.leases import claim_attempt, held_attempt
from testyard.agent_tasks.local import run_here
from testyard.agent_tasks.queries import list_traces
from testyard.agent_tasks.supervision import supervising
from testyard.core.actor import SYSTEM
from testyard.diagnoses.actions import diagnose_again
from testyard.triage.clusters import Source, load_cluster
from testyard.triage.diagnoses import record_decision
from testyard.triage.tables import diagnoses
from testyard.worker import working

pytestmark = pytest.mark.process


@pytest.fixture
def script(monkeypatch):
    with ModelServer() as server:
        server.use(monkeypatch)
        yield lambda *steps: server.script.extend(steps) or server


def cluster(yard):
    with yard.store.read() as conn:
        return load_cluster(conn, 1)


def agent_process():
    (agent,) = [child for child in psutil.Process().children() if "diagnosis_agent" in child.cmdline()]
    return agent


def test_the_tools_reach_history_commits_and_runbooks(script, yard, home, tmp_path):
    (home / "knowledge/db").mkdir(parents=True)
    (home / "knowledge/db/pager.md").write_text("# KeyError in the pager\nRebuild the page index.\n")
    project = GitProject(tmp_path / "db", {"pager.py": "old"})
    repository = {"repository": str(tmp_path / "db")}
    night(yard, passed("test_read"), log="all passed\n", commit=project.commit({"a": "1"}), **repository)
    (found,) = night(
        yard, crashed("test_read"), log=LOG, commit=project.commit({"pager.py": "new"}), **repository
    )
    looks = [
        call("recent_commits"),
        call("compare_with_last_pass", file="m1/test.log"),
        call("read_snapshot"),
    ]
    server = script(
        [*looks, call("search_verdicts", query="page")], report(f"failures/cluster-{found.id}.txt")
    )
    with yard.store.write() as conn:
        ruling = Diagnosis(verdict="test_bug", summary="The fixture lacks a page.")
        record_decision(conn, load_cluster(conn, found.id), Source.PERSON, "dev", ruling)
    started = diagnose_again(yard, SYSTEM, found.id, "Suspect the cache.")

    run_here(yard, started.attempt_id)

    commits, compared, snapshot, verdicts, _ = tool_outputs(yard, started.task_id)
    assert commits.count("file changed") == 1 and "pager.py" in commits
    assert "all passed" in compared and "test_read" in snapshot and "fixture lacks" in verdicts
    assert all(
        text in said(server.requests[0])
        for text in ("Suspect the cache.", "Rebuild the page", "fixture lacks", "page 7")
    )
    assert session_of(yard, started.task_id).result["diagnosis"]["verdict"] == "product_bug"
    assert session_of(yard, started.task_id).attempts[0].usage.requests == 2


def test_a_link_in_the_archive_leads_nowhere(script, yard, tmp_path):
    script(call("read_log", file="m1/test.log"), report())
    started = queue_diagnosis(yard)
    (tmp_path / "private").write_text("not for the model\n" * 3)
    log = yard.archive.local("1/test.log")
    log.unlink()
    log.symlink_to(tmp_path / "private")
    run_here(yard, started.attempt_id)
    assert "no such file" in tool_outputs(yard, started.task_id)[0]
    assert not any("not for the model" in trace.body for trace in list_traces(yard, SYSTEM, 1).items)


def test_when_no_model_answers_the_attempt_fails_and_the_rules_stand(script, yard):
    script(status(500))
    started = queue_diagnosis(yard)
    run_here(yard, started.attempt_id)
    assert session_of(yard, started.task_id).reason == "no model answered"
    assert cluster(yard).source == "rules" and "stands: no model answered" in cluster(yard).summary


def test_a_model_that_never_submits_leaves_an_inconclusive_report(script, yard):
    script(call("read_snapshot"))
    started = queue_diagnosis(yard)
    run_here(yard, started.attempt_id)
    assert session_of(yard, started.task_id).reason == "step limit"
    with yard.store.read() as conn:
        stored = conn.execute(diagnoses.select().where(diagnoses.c.attempt_id == started.attempt_id)).one()
    assert (stored.verdict, stored.source) == ("inconclusive", "agent")


def test_steering_arrives_and_a_stop_aborts_the_request_in_flight(script, yard, monkeypatch):
    monkeypatch.setenv("FORGE_TOKEN", "not for the agent")
    search = call("search_logs", pattern="page")
    server = script(search, lambda request: HANG if "Try the cache." in said(request) else search)
    task_id = queue_diagnosis(yard).task_id
    steer_task(yard, SYSTEM, task_id, "Try the cache.")
    with working(yard, DUTIES):
        wait_for(lambda: len(server.requests) > 1 and tool_outputs(yard, task_id))
        assert session_of(yard, task_id).state == "running"
        assert not {"FORGE_TOKEN", "TESTYARD_HOME"} & agent_process().environ().keys()
        stop_task(yard, SYSTEM, task_id)
        session = ended(yard, task_id)
    assert session.state == "stopped" and "page 7 is missing" in session.summary
    assert server.hung_up.wait(60)


def test_a_killed_agent_is_tried_again(script, make_yard, home):
    server, yard = script(HANG, report()), make_yard(agent={"backoff": "0.1s"})
    task_id = queue_diagnosis(yard).task_id
    with working(yard, DUTIES):
        wait_for(lambda: server.requests)
        agent_process().kill()
        assert [attempt.reason for attempt in ended(yard, task_id).attempts] == ["lost", "finished"]
        assert (cluster(yard).verdict, cluster(yard).source) == ("product_bug", "agent")
        wait_for(lambda: not list(home.glob("attempts/*")))


def test_an_agent_whose_supervisor_dies_while_it_starts_does_not_run_on(script, yard):
    script(HANG)
    supervise = (
        "from testyard.agent_tasks.local import run_here; from testyard.installation import open_yard; "
    )
    supervise += f"run_here(open_yard(), {queue_diagnosis(yard).attempt_id})"
    with psutil.Popen([sys.executable, "-c", supervise]) as supervisor:
        (agent,) = wait_for(lambda: [c for c in supervisor.children() if "diagnosis_agent" in c.cmdline()])
        supervisor.kill()
    _, alive = psutil.wait_procs([agent], timeout=60)
    assert [each.kill() for each in alive if each.status() != psutil.STATUS_ZOMBIE] == []


def test_a_diagnosis_waits_for_room_in_the_archive(script, yard, monkeypatch):
    script(report())
    started, put = queue_diagnosis(yard), yard.archive.put

    def full_once(*_):
        monkeypatch.setattr(yard.archive, "put", put)
        raise OSError("No space left on device")

    monkeypatch.setattr(yard.archive, "put", full_once)
    run_here(yard, started.attempt_id)
    assert yard.archive.put == put
    assert [attempt.reason for attempt in session_of(yard, started.task_id).attempts] == ["finished"]


class UnsteadyLink(ApiLink):
    """Loses the reply to the first sending of every update that carries something."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.sent = set()

    def exchange(self, update):
        orders = super().exchange(update)
        news = {trace.nonce for trace in update.traces} | ({"ending"} if update.ending else set())
        if news - self.sent:
            self.sent |= news
            raise Unreachable
        return orders


def test_the_api_takes_each_trace_once_when_replies_are_lost_and_then_revokes_the_token(
    script, yard, tmp_path
):
    server = script(call("search_logs", pattern="page 7"), report())
    started = queue_diagnosis(yard)
    claim = claim_attempt(yard, started.attempt_id)
    with serving(yard) as api, supervising(yard, claim, held_attempt(yard, claim)):
        url = f"{api}/api/v1/runner/attempts/{claim.attempt_id}/"
        with pytest.raises(Revoked):
            ApiLink(url, "wrong").fetch(RunFolder(tmp_path))
        assert Bridge(RunFolder(tmp_path), UnsteadyLink(url, claim.token)).carry(server.env)
        with pytest.raises(Revoked):
            ApiLink(url, claim.token).exchange(Update())
    assert session_of(yard, started.task_id).state == "succeeded"
    assert len(tool_outputs(yard, started.task_id)) == 2
