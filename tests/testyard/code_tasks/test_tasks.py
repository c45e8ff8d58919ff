import json
import threading
from base64 import b64decode

import pytest

from tests.support.code_tasks import CHECK, MEND, PLAN, carry_out, finish, outputs, shell
from tests.support.model_server import HANG, call, said, status
from tests.support.pages import drawn, offered, pick, press, signed_in, text, visit
from tests.support.waiting import wait_for
from testyard.agent_tasks.actions import follow_up, steer_task, stop_task
from testyard.agent_tasks.local import run_here
from testyard.agent_tasks.queries import get_task, list_traces
from testyard.code_tasks import progress, pull_requests
from testyard.code_tasks.changes import export_patch, get_change
from testyard.code_tasks.publishing import advance
from testyard.code_tasks.tables import changes
from testyard.code_tasks.validation import Budget
from testyard.core.actor import SYSTEM, Actor, Role
from testyard.deliveries import drain
from testyard.knowledge.references import find_knowledge, knowledge_folder
from testyard_base.errors import BadInput, Conflict, Forbidden

pytestmark = pytest.mark.code_task

DEVELOPER = Actor("dev", {"default": Role.DEVELOPER})


@pytest.fixture
def hosted(start, forge_server, project, make_yard, monkeypatch):
    forge_server.push(project)
    return make_yard(
        forges={"app": forge_server.settings(monkeypatch)}, notifications={"first_retry": "10ms"}
    )


@pytest.mark.forge
def test_a_failing_test_becomes_one_pull_request_that_a_follow_up_updates(
    hosted, start, forge_server, model, project
):
    started = start(hosted, MEND, call("run_tests"), *finish(), repository=forge_server.git_url)
    assert carry_out(hosted, started).state == "succeeded"
    [pull] = forge_server.pulls.values()
    first = forge_server.head(pull)
    assert (pull.title, pull.target) == ("Make add add", "main")
    assert "a + b" in forge_server.git("show", f"{first}:calc.py")
    for part in ("Before: fails", "AssertionError", "After: passes", "+    return a + b", "tasks?task=1"):
        assert part in pull.body

    project.git("fetch", "-q", forge_server.bare, f"{pull.branch}:{pull.branch}")
    project.git("switch", "-q", pull.branch)
    reviewers = project.commit({"NOTES": "from a reviewer\n"})
    forge_server.push(project)
    forge_server.comment(pull, "maintainer", "Please add a docstring", "calc.py", 1)
    forge_server.add_status(reviewers, "lint", "success")
    document = call("edit", path="calc.py", old="b):\n", new='b):\n    """The sum."""\n')
    model.script = [PLAN, call("read_feedback"), document, *finish("Fix #7 for @ada [skip ci]")]
    again = follow_up(hosted, SYSTEM, started.task_id, "Answer the review")
    assert carry_out(hosted, again).state == "succeeded"

    assert "lint: passed" in outputs(hosted, again)[0]
    assert "maintainer on calc.py:1: Please add a docstring" in outputs(hosted, again)[0]
    assert "Asked: add(2, 3) should be 5" in said(model.requests[-1])
    assert list(forge_server.pulls.values()) == [pull]
    assert pull.title == "Fix\u200b #7 for @\u200bada [\u200bskip ci]"
    message = forge_server.git("log", "-1", "--format=%B", pull.branch)
    assert message.startswith(f"{pull.title}\n\nIt subtracted. @\u200beveryone")
    assert "Before: fails" in pull.body
    assert forge_server.git("rev-list", f"main..{pull.branch}").split()[1:] == [reviewers, first]


@pytest.mark.forge
def test_a_lost_reply_opens_no_second_pull_request_and_a_closed_one_stays_closed(
    hosted, start, forge_server, model
):
    forge_server.lose_replies = 1
    started = start(hosted, MEND, *finish(), repository=forge_server.git_url)
    run_here(hosted, started.attempt_id)
    wait_for(lambda: drain(hosted) or get_change(hosted, SYSTEM, started.task_id).pull_url)
    advance(hosted, started.task_id)
    [pull] = forge_server.pulls.values()
    assert forge_server.lose_replies == 0
    assert forge_server.git("rev-list", "--count", f"main..{pull.branch}") == "1"

    model.script = [PLAN, call("write", path="more.py", content=""), *finish()]
    again = follow_up(hosted, SYSTEM, started.task_id, "More")
    pull.state = "closed"
    session = carry_out(hosted, again)
    assert (session.state, len(forge_server.pulls)) == ("failed", 1)
    with pytest.raises(Conflict, match="closed"):
        follow_up(hosted, SYSTEM, started.task_id, "Yet more")


@pytest.mark.forge
def test_the_page_tells_of_a_refusal_a_failed_follow_up_and_a_merge(
    hosted, start, forge_server, model, monkeypatch
):
    forge_server.forbidden = True
    started = start(hosted, MEND, *finish(), repository=forge_server.git_url)
    carry_out(hosted, started)
    with signed_in(hosted):
        page = visit("tasks?task=1")
        assert "Stuck" in text(page) and "403" in text(page) and "Succeeded" not in text(page)
        forge_server.forbidden = False
        press(page, "Try again")
        wait_for(lambda: drain(hosted) or get_change(hosted, SYSTEM, 1).pull_url)
        assert "Succeeded Pull request 1 Open" in text(drawn(page))

        model.script = [PLAN, call("write", path="more.py", content="more = 1"), status(401)]
        assert carry_out(hosted, follow_up(hosted, SYSTEM, 1, "More")).state == "failed"
        assert "return a + b" in text(drawn(page)) and "more.py" not in text(page)
        assert "more.py" in text(pick(page, "Patch", "latest"))

        forge_server.pulls[1].state = "merged"
        monkeypatch.setattr(progress, "FRESH_SECONDS", -1)
        drawn(page)
        pull_requests.refresh_open(hosted)
        assert "Pull request 1 Merged" in text(drawn(page)) and "Continue" not in offered(page)
    with hosted.store.write() as conn:
        conn.execute(changes.update().values(pull_state="open"))
    with pytest.raises(Conflict, match="merged"):
        follow_up(hosted, SYSTEM, 1, "Yet more")


def test_with_no_forge_the_command_leaves_a_branch_and_a_patch(start, model, project, cli):
    model.script = [PLAN, MEND, *finish()]
    done = cli("task", "start", "Mend add", "--repo", "project", "--check", CHECK, "--fix", "--json")
    assert done.returncode == 0, done.stderr
    change = json.loads(done.stdout)["change"]
    assert "a + b" in project.git("show", f"{change['branch']}:calc.py")
    assert project.git("rev-parse", "main") == change["base"]
    assert "+    return a + b" in cli("task", "patch", 1).stdout
    assert change["branch"] in cli("task", "show", 1).stdout
    assert "The check passes after the patch" in cli("task", "watch", 1).stdout


def test_bytes_that_are_not_utf8_arrive_unchanged(start, any_yard, project):
    write = shell(r"printf 'caf\351\r\n' > 'ré sumé.txt'; printf '\0\1\377' > blob; chmod +x calc.py")
    started = start(any_yard, MEND, write, *finish())
    assert carry_out(any_yard, started).state == "succeeded"
    project.git("switch", "-q", get_change(any_yard, SYSTEM, started.task_id).branch)
    assert (project.folder / "ré sumé.txt").read_bytes() == b"caf\xe9\r\n"
    assert (project.folder / "blob").read_bytes() == b"\0\1\xff"


def test_stopping_saves_the_diff_and_a_follow_up_goes_on_from_it(start, yard, model, project):
    started = start(yard, MEND, shell("sleep 600", seconds=600), HANG)
    runner = threading.Thread(target=run_here, args=(yard, started.attempt_id))
    runner.start()
    wait_for(lambda: get_task(yard, SYSTEM, started.task_id).sessions[0].attempts[0].tool == "shell")
    stop_task(yard, SYSTEM, started.task_id)
    runner.join()
    drain(yard)
    assert get_task(yard, SYSTEM, started.task_id).task.state == "stopped"
    assert b"+    return a + b" in b64decode(export_patch(yard, SYSTEM, started.task_id))
    assert project.git("branch", "--list", "testyard/*") == ""

    model.script = [PLAN, *finish()]
    assert carry_out(yard, follow_up(yard, SYSTEM, started.task_id, "Go on")).state == "succeeded"
    assert "a + b" in project.git("show", f"{get_change(yard, SYSTEM, started.task_id).branch}:calc.py")


def test_a_limit_fails_the_task_with_a_summary_and_its_diff(start, yard):
    started = start(yard, MEND, call("read", path="calc.py"), budget=Budget(steps=2))
    session = carry_out(yard, started)
    assert (session.state, session.reason) == ("failed", "step limit")
    assert "Edited calc.py" in session.summary
    assert [patch.stage for patch in get_change(yard, SYSTEM, started.task_id).patches] == ["draft"]


@pytest.mark.parametrize("summary", [{"goal": "mend add"}, {"goal": "mend add", "findings": ["x" * 90_000]}])
def test_compaction_always_shrinks_and_steering_survives_it(start, yard, model, monkeypatch, summary):
    """A summary longer than what it replaces must not set off another compaction, and another."""
    monkeypatch.setenv("TESTYARD_MODEL_CONTEXT", "9000")
    steps = [MEND, *(shell(f"seq {n} 2000") for n in range(8)), *finish()]

    def answer(request):
        if "tools" not in request:
            assert "Keep the name" not in said(request)
            return summary
        return steps.pop(0)

    started = start(yard, answer)
    steer_task(yard, SYSTEM, started.task_id, "Keep the name add")
    assert carry_out(yard, started).state == "succeeded"
    compactions = [t for t in list_traces(yard, SYSTEM, started.task_id).items if t.kind == "summary"]
    assert 1 <= len(compactions) <= 8
    last = said(model.requests[-1])
    assert last.index("mend add") < last.index("Keep the name add")


def test_a_session_is_told_of_knowledge_guidance_skills_and_a_plan(start, yard, model, project):
    skill = "---\nname: release\ndescription: Cut a release\n---\nSECRET STEPS"
    project.commit({"AGENTS.md": "Use tabs.", ".agents/skills/release/SKILL.md": skill})
    folder = knowledge_folder(yard, "default")
    folder.mkdir(parents=True)
    (folder / "sums.md").write_text("---\ntitle: Sums\n---\nSums commute.")
    (folder / "other.md").write_text("Unrelated.")
    started = start(yard, {"paths": ["sums.md", "../../testyard.yaml"]}, PLAN, MEND, *finish(), plan="")
    assert carry_out(yard, started).state == "succeeded"
    prompt = said(model.requests[2])
    for part in (
        "Sums commute.",
        "Use tabs.",
        "release (.agents/skills/release/SKILL.md): Cut a",
        "2. Mend add",
    ):
        assert part in prompt
    assert "calc.py:1-2 add" in prompt
    assert not any(part in prompt for part in ("SECRET STEPS", "Unrelated", "title: Sums"))


def test_a_knowledge_reference_is_its_owners_and_expires(start, make_yard, model, project):
    code = {"repositories": {"default": str(project.folder)}}
    yard = make_yard(code=code)
    knowledge_folder(yard, "default").mkdir(parents=True)
    (knowledge_folder(yard, "default") / "sums.md").write_text("Sums commute.")
    model.script = [{"paths": ["sums.md"]}]
    found = find_knowledge(yard, DEVELOPER, "sums")
    with pytest.raises(BadInput, match="unknown or has expired"):
        start(yard, knowledge=found.reference)
    brief = find_knowledge(make_yard(code=code | {"reference_life": "1ms"}), DEVELOPER, "sums")
    wait_for(lambda: yard.store.now() > brief.expires_at)
    with pytest.raises(BadInput, match="unknown or has expired"):
        start(yard, actor=DEVELOPER, knowledge=brief.reference)
    carry_out(yard, start(yard, MEND, *finish(), actor=DEVELOPER, knowledge=found.reference))
    assert "Sums commute." in said(model.requests[-1])


@pytest.mark.parametrize(
    ("asked", "error", "message"),
    [
        ({"check": " "}, BadInput, "give a check"),
        ({"target": "absent"}, BadInput, "no branch absent"),
        ({"branch": "a..b"}, BadInput, "not a name"),
        ({"budget": Budget(steps=0)}, BadInput, "above 0"),
        ({"budget": Budget(cost_usd=1000)}, Forbidden, "only a maintainer"),
        ({"capabilities": ["network"]}, Forbidden, "maintainer role"),
        ({"repository": "/elsewhere"}, Forbidden, "no repository of project"),
    ],
)
def test_a_bad_request_is_refused_at_once(start, make_yard, project, asked, error, message):
    yard = make_yard(code={"repositories": {"default": str(project.folder)}})
    with pytest.raises(error, match=message):
        start(yard, actor=DEVELOPER, **asked)


def test_a_token_in_the_models_words_does_not_reach_the_commit_message(start, yard, project):
    started = start(yard, MEND, *finish("Clone https://ci:hunter2@git.example.com/a.git"))
    assert carry_out(yard, started).state == "succeeded"
    message = project.git("log", "-1", "--format=%B", get_change(yard, SYSTEM, started.task_id).branch)
    assert message.startswith("Clone https://ci:***@") and "Testyard-Task: 1" in message
