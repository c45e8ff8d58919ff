"""A diagnosis that reads the code, through its supervisor."""

import pytest

from tests.support.diagnoses import LOG, report, tool_outputs
from tests.support.git_project import GitProject
from tests.support.model_server import ModelServer, call, said
from tests.support.nights import crashed, night, passed
from tests.support.pages import press, signed_in, text, visit
from tests.support.suites import write_suite
from testyard.agent_tasks.attempt import load_attempt
from testyard.agent_tasks.creation import create_task
from testyard.agent_tasks.local import run_here
from testyard.agent_tasks.queries import list_tasks
from testyard.code_tasks.codemaps import CodeQuestion, start_codemap
from testyard.code_tasks.fix_request import describe_cluster, suspected_change
from testyard.core.actor import SYSTEM
from testyard.diagnoses.kind import KIND
from testyard.diagnoses.snapshots import diagnosis_task
from testyard.triage.lineups import Culprit
from testyard.triage.tables import lineups
from testyard_base.errors import Conflict, Forbidden

PAGER = "class Pager:\n    def fetch(self, key):\n        return self.pages.get(key)\n"
TEST = "def test_other():\n    pass\n\n\ndef test_read():\n    fill()\n    read()\n"


@pytest.fixture
def project(tmp_path):
    return GitProject(tmp_path / "project", {"db/pager.py": PAGER, "tests/test_db.py": TEST})


def break_it(yard, project):
    """The guilty commit, the cluster and its pending diagnosis."""
    place = {"repository": str(project.folder)}
    night(yard, passed("test_read"), commit=project.git("rev-parse", "HEAD"), **place)
    guilty = project.commit({"db/pager.py": PAGER.replace(".get(key)", "[key]")}, "Fetch faster")
    failure = crashed("test_read", where="db/pager.py:3: in fetch\n    return self.pages[key]")
    (cluster,) = night(yard, failure, commit=project.commit({"README.md": "Hello\n"}), log=LOG, **place)
    with yard.store.write() as conn:
        return guilty, cluster, create_task(conn, SYSTEM, diagnosis_task(yard, conn, cluster.id))


@pytest.mark.process
def test_the_agent_starts_from_the_suspect_and_its_report_quotes_the_code(yard, project, monkeypatch):
    guilty, cluster, started = break_it(yard, project)
    cited = [{"file": "db/pager.py", "first": 3, "last": 3, "note": "It no longer allows a missing page"}]
    script = [call("show_commit", commit=guilty[:9]), report(source=cited, commit="abcdef1")]
    with ModelServer(*script, report(source=cited, commit=guilty[:9])) as server:
        server.use(monkeypatch)
        run_here(yard, started.attempt_id)
    opening = said(server.requests[0])
    assert f'{guilty:.12} "Fetch faster"' in opening and "-        return self.pages.get(key)" in opening
    assert "5: def test_read():\n6:     fill()" in opening and "test_other" not in opening
    shown, refused, _ = tool_outputs(yard, started.task_id)
    assert "+        return self.pages[key]" in shown and "commit abcdef1: That is not" in refused
    with signed_in(yard):
        page = text(visit(f"cluster?cluster={cluster.id}"))
    assert f"{guilty:.12} Fetch faster" in page and "db/pager.py, at the tested commit" in page


def test_a_proven_culprit_leads_a_diagnosis_and_a_fix_and_can_be_reverted(yard, home, project):
    guilty, cluster, _ = break_it(yard, project)
    write_suite(home / "suites", "unit", project="db", repository=str(project.folder))

    def told():
        return suspected_change(yard, describe_cluster(SYSTEM, yard, cluster.id))

    assert "was proven" not in told()
    proof = Culprit(guilty, "dev", "dev@example.com", "Fetch faster", "2 runs failed on it.", 1)
    with yard.store.write() as conn:
        conn.execute(lineups.update().values(culprit=guilty, proof=vars(proof)))
        [suspect] = diagnosis_task(yard, conn, cluster.id).spec["suspects"]
    assert suspect["proven"] and "self.pages[key]" in suspect["hunk"]
    assert "was proven" in told() and "-        return self.pages.get(key)" in told()
    with signed_in(yard):
        press(visit(f"cluster?cluster={cluster.id}"), "Propose")
    [task] = list_tasks(yard, SYSTEM, kind="code").items
    assert task.title == 'Revert "Fetch faster"'


def test_a_site_can_keep_its_source_from_the_model(make_yard, home, project, monkeypatch, tmp_path):
    monkeypatch.setenv("TESTYARD_MODEL", "never-called")
    yard = make_yard(agent={"send_source": False})
    *_, started = break_it(yard, project)
    with yard.store.read() as conn:
        attempt = load_attempt(conn, started.attempt_id)
    case = KIND.prepare(yard, attempt, tmp_path)
    assert case["code"] is None and "pages.get" not in str(case)
    with pytest.raises(Conflict, match="not available"):
        KIND.answer(yard, attempt, "read_source", {"path": "db/pager.py"})
    with pytest.raises(Forbidden, match="send_source"):
        start_codemap(yard, SYSTEM, CodeQuestion("How are pages read?", str(project.folder)))
