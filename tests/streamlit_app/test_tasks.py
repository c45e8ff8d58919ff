"""A task's page says what has really happened, and what to do next."""

import pytest

from diagnosis_agent.codemap.codemap import Codemap, CodeTrace, Guide, Location
from tests.support.diagnoses import queue_diagnosis, report
from tests.support.furnished import MARK, furnish
from tests.support.git_project import GitProject
from tests.support.model_server import ModelServer, raw
from tests.support.pages import behind, drawn, markup, press, signed_in, text, visit
from testyard.agent_tasks.creation import NewTask, create_task
from testyard.agent_tasks.local import run_here
from testyard.agent_tasks.queries import get_task
from testyard.agent_tasks.tables import attempts, sessions, tasks
from testyard.code_tasks.codemaps import CodeQuestion, start_codemap
from testyard.code_tasks.tables import patches
from testyard.core.actor import SYSTEM
from testyard.evaluation.planning import RunRequest, create_run
from testyard.evaluation.running import TrialRunner


@pytest.mark.process
def test_a_models_failure_is_explained_and_tried_again(make_yard, monkeypatch):
    with ModelServer(raw(b"<html>Sign in</html>")) as model:
        model.use(monkeypatch)
        started = queue_diagnosis(yard := make_yard())
        with signed_in(yard):
            cluster, task = visit("cluster?cluster=1"), visit("tasks?task=1")
            assert "will diagnose this" in text(cluster)
            run_here(yard, started.attempt_id)
            for page in (cluster, task):
                assert behind(page)
                assert "The model gave no usable answer" in text(drawn(page))
                assert "OPENAI_BASE_URL" in text(page) and "Expecting value" not in text(page)
            model.script = [report()]
            press(cluster, "Try again")
            run_here(yard, get_task(yard, SYSTEM, 1).sessions[-1].attempts[-1].id)
            assert "A page is missing" in text(drawn(cluster))
            assert "no usable answer" not in text(cluster)
            with yard.store.write() as conn:
                conn.execute(attempts.update().values(started_at=1, ended_at=61))
            assert "Time 2m" in text(drawn(task))


def test_a_task_has_not_succeeded_while_its_patch_is_proved_and_is_found_in_the_list(make_yard, monkeypatch):
    monkeypatch.setenv("TESTYARD_MODEL", "never-called")
    furnish(yard := make_yard())
    with yard.store.write() as conn:
        conn.execute(tasks.update().filter_by(id=1).values(state="succeeded"))
        conn.execute(patches.update().values(stage="proving"))
        create_task(conn, SYSTEM, NewTask("eval-codemap", "db", "A case", "Where?"))
    with signed_in(yard):
        for address in ("tasks", "tasks?task=1"):
            assert "Proving" in (said := text(visit(address))) and "Succeeded" not in said
        for query, found in {"": [1, 2], "text=%232": [2], "text=mend": [1], "view=evaluations": [3]}.items():
            listed = markup(visit(f"tasks?{query}"))
            assert [id for id in (1, 2, 3) if f"task={id}" in listed] == found

        cases = [yard.settings.home / f"cases/{MARK}.yaml"]
        TrialRunner(
            yard, SYSTEM, create_run(yard, RunRequest(cases, without_a_model=True, project="db"))
        ).finish()
        beside = f"evaluation?evaluation=2&case={MARK}&repeat=1&baseline=1"
        assert beside.replace("&", "&amp;") in markup(visit("evaluation?evaluation=2"))
        ours, _, theirs = text(visit(beside)).partition("The baseline Run 1")
        assert "db.py" in ours and "db.py" in theirs


def test_a_codemaps_place_has_all_its_lines(yard, tmp_path):
    project = GitProject(tmp_path / "code")
    commit = project.commit({"db.py": "".join(f"step_{number}()\n" for number in range(1, 41))})
    started = start_codemap(yard, SYSTEM, CodeQuestion("How?", str(project.folder)))
    place = Location(id="1a", path="db.py", start=5, end=30, title="Steps", code="step_5()")
    trace = CodeTrace(id="1", title="All", guide=Guide(details="See [1a]."), locations=[place])
    made = Codemap(question="How?", commit=commit, traces=[trace]).model_dump(mode="json")
    with yard.store.write() as conn:
        conn.execute(sessions.update().values(result=made))
        conn.execute(tasks.update().values(state="succeeded"))
    with signed_in(yard):
        page = visit(f"tasks?task={started.task_id}")
    assert "16 step_16() 14 more lines 17 step_17()" in text(page) and text(page).endswith("30 step_30()")
    assert 'href="#place-1a"' in markup(page) and 'id="place-1a"' in markup(page)
