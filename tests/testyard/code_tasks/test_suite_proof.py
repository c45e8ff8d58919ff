"""Fixes that are proven on the local pool, with a real worker."""

import pytest

from tests.support.code_tasks import MEND, PLAN, finish, outputs
from tests.support.model_server import call, said
from tests.support.nights import clusters_of
from tests.support.pages import press, signed_in, text, visit
from tests.support.suites import GREEN, RED, write_suite
from tests.support.waiting import wait_for
from tests.support.yards import run_suite
from testyard.agent_tasks.queries import get_task
from testyard.batches.queries import get_submission
from testyard.code_tasks.changes import approve_secrets, get_change
from testyard.code_tasks.reverts import propose_revert
from testyard.code_tasks.start import propose_fix
from testyard.core.actor import SYSTEM, Actor, Role
from testyard.worker import working
from testyard_base.errors import Conflict, Forbidden

pytestmark = pytest.mark.code_task

DEVELOPER = Actor("dev", {"default": Role.DEVELOPER})


@pytest.fixture
def yard(start, make_yard):
    return make_yard(batches={"poll": "100ms"}, agent={"diagnosis": {"nightly_runs": 0}})


def settled(yard, started):
    def last_patch():
        session = get_task(yard, SYSTEM, started.task_id).sessions[-1]
        patches = get_change(yard, SYSTEM, started.task_id).patches
        assert session.state != "failed" or session.reason == "not published", session.summary
        return patches and patches[-1].stage in ("published", "rejected") and patches[-1]

    return wait_for(last_patch, 300, every=0.2)


def test_a_clusters_fix_is_pushed_only_if_its_test_fails_before_and_passes_after(yard, home, project, model):
    other = project.commit({"test_other.py": "def test_other():\n    raise OSError('another cause')\n"})
    suite = write_suite(
        home / "suites",
        repository=str(project.folder),
        command="pytest --junitxml=report.xml",
        preserve="never",
    )
    [batch] = run_suite(yard, suite).batches
    [cluster] = [cluster for cluster in clusters_of(yard, batch.id) if "another" not in cluster.title]
    skip = call(
        "edit", path="test_calc.py", old="    assert", new="    import pytest; pytest.skip()\n    assert"
    )
    trial = call("run_suite")
    model.script = [
        PLAN,
        skip,
        *finish(),
        PLAN,
        trial,
        MEND,
        trial,
        call("show_commit", commit=other),
        *finish(),
    ]
    with working(yard):
        skipped = settled(yard, propose_fix(yard, DEVELOPER, cluster.id))
        assert project.git("branch", "--list", "testyard/*") == ""
        started = propose_fix(yard, DEVELOPER, cluster.id, "Look at the sign")
        mended = settled(yard, started)

    assert skipped.stage == "rejected"
    assert "skips tests" in skipped.flags[0]
    assert mended.stage == "published", mended.problem
    before, after = (
        get_submission(yard, SYSTEM, run).counts for run in (mended.suite_before, mended.suite_after)
    )
    assert (before["failed"], after["failed"], after["passed"]) == (1, 0, 1)
    assert project.git("rev-parse", get_change(yard, SYSTEM, started.task_id).branch) == mended.commit
    assert all(part in said(model.requests[-1]) for part in ("test_calc.py::test_add", "-1 == 5", "the sign"))
    told = (
        "command: pytest --junitxml",
        "1 more failed in that run",
        "<recent_commits>",
        "test_other.py | 2",
    )
    assert [part for part in told if part not in said(model.requests[-1])] == []
    failing, _, passing, shown, *_ = outputs(yard, started)
    assert "1 failed, 1 deselected" in failing and "1 passed, 1 deselected" in passing
    assert "+def test_other():" in shown


def test_a_commit_is_reverted_with_no_model(make_yard, home, project):
    yard = make_yard(batches={"poll": "100ms"})
    right = "def add(a, b):\n    return a + b\n\n\nLIMIT = 1\n"
    project.commit({"calc.py": right})
    guilty = project.commit({"calc.py": right.replace("+", "*")}, "Add faster")
    project.commit({"calc.py": right.replace("+", "*").replace("1", "2")})
    project.commit({"notes.txt": "a\n"})
    overwritten = project.commit({"notes.txt": "b\n"})
    project.commit({"notes.txt": "c\n"})
    command = "pytest --junitxml=report.xml"
    suite = write_suite(home / "suites", repository=str(project.folder), command=command, preserve="never")
    [cluster] = clusters_of(yard, run_suite(yard, suite).batches[0].id)
    with pytest.raises(Forbidden):
        propose_revert(yard, Actor("eve", {"default": Role.VIEWER}), cluster.id, guilty)
    with pytest.raises(Conflict, match="no proven culprit"):
        propose_revert(yard, DEVELOPER, cluster.id)
    with pytest.raises(Conflict, match="later commits conflict"):
        propose_revert(yard, DEVELOPER, cluster.id, overwritten)
    with working(yard):
        patch = settled(yard, propose_revert(yard, DEVELOPER, cluster.id, guilty[:8]))
    assert patch.stage == "published", patch.problem
    assert project.git("show", f"{patch.commit}:calc.py") == right.replace("1", "2").strip()
    assert project.git("log", "-1", "--format=%s", patch.commit) == 'Revert "Add faster"'


def test_a_suite_gets_its_secrets_only_once_a_maintainer_approves(start, yard, home, project, monkeypatch):
    monkeypatch.setenv("LICENCE", "fake-licence-key")
    command = f'if [ -n "$KEY" ]; then {GREEN}; else {RED}; fi'
    write_suite(
        home / "suites", repository=str(project.folder), command=command, secrets={"KEY": "env:LICENCE"}
    )
    with working(yard):
        started = start(yard, MEND, *finish(), actor=DEVELOPER, suite="suite", check=None, fix=False)
        patch = settled(yard, started)
        assert "does not pass with the patch" in patch.problem
        with pytest.raises(Forbidden):
            approve_secrets(yard, DEVELOPER, started.task_id, patch.commit)
        with pytest.raises(Conflict, match="read that one"):
            approve_secrets(yard, SYSTEM, started.task_id, "0" * 40)
        with signed_in(yard):
            assert "Proving it again" in text(
                press(visit(f"tasks?task={started.task_id}"), "Approve this commit")
            )
        approved = settled(yard, started)
    assert (approved.stage, approved.commit) == ("published", patch.commit)
    assert get_task(yard, SYSTEM, started.task_id).task.state == "succeeded"
