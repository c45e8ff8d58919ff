import json

import pytest

from tests.support.code_tasks import carry_out, outputs
from tests.support.model_server import call, offered
from testyard.code_tasks.codemaps import CodeQuestion, get_codemap, save_codemap, start_codemap
from testyard.code_tasks.validation import Budget
from testyard.core.actor import SYSTEM
from testyard.knowledge.references import knowledge_for

pytestmark = pytest.mark.process

TRACE = call(
    "put_trace", id="1", title='Testing "add"', motivation="Sums matter.", details="[1a] calls [1b]."
)
DONE = call("finish", title="How sums are tested", summary="By one assertion.")


def place(name, path, start, end):
    return call("put_location", trace="1", id=name, path=path, start=start, end=end, title=f"In {path}")


def ask(yard, project, **more):
    return start_codemap(yard, SYSTEM, CodeQuestion("How is add tested?", str(project.folder), **more))


def test_a_map_holds_only_checked_locations_and_becomes_knowledge(model, yard, project):
    invented = [
        place("1b", "absent.py", 1, 1),
        place("1b", "calc.py", 1, 3),
        place("1b", "../../job.json", 1, 1),
    ]
    arrow = call("link", source="1a", target="1b", label="calls")
    model.script = [
        [TRACE, place("1a", "test_calc.py", 4, 5), *invented, arrow, DONE],
        [place("1b", "./calc.py", 1, 2), arrow, DONE],
    ]
    commit, started = project.git("rev-parse", "HEAD"), ask(yard, project)
    project.commit({"calc.py": None})
    assert carry_out(yard, started).state == "succeeded"

    reasons = ["does not exist", "has 2 lines", "outside", "no location 1b", "cites [1b]"]
    assert all(reason in output for reason, output in zip(reasons, outputs(yard, started)[2:7], strict=True))
    assert not {"shell", "edit", "write"} & set(offered(model.requests[0]))
    found = get_codemap(yard, SYSTEM, started.task_id)
    assert (found.commit, found.complete, found.model, found.usage.requests) == (commit, True, "scripted", 2)
    assert [(at.path, at.code[:8]) for at in found.locations()] == [
        ("test_calc.py", "def test"),
        ("calc.py", "def add("),
    ]
    assert '"1a" -> "1b" [label="calls"]' in found.dot()
    assert r'label="Testing \"add\""' in found.dot()

    path = save_codemap(yard, SYSTEM, started.task_id)
    [document] = knowledge_for(yard, "default", "sums").documents
    assert (document.path, document.text) == (path, found.markdown().strip())


def test_a_map_cut_short_keeps_its_draft(model, yard, project):
    model.script = [[TRACE, place("1a", "calc.py", 1, 2)], call("search", pattern="add")]
    started = ask(yard, project, budget=Budget(steps=3))
    assert carry_out(yard, started).reason == "step limit"
    found = get_codemap(yard, SYSTEM, started.task_id)
    assert (found.complete, len(found.locations()), len(model.requests)) == (False, 1, 3)


def test_with_no_model_the_command_maps_the_likely_places(project, cli):
    done = cli("codemap", "project", "Where is add defined?", "--json", "--save")
    assert done.returncode == 0, done.stderr
    found = json.loads(done.stdout)
    assert (found["model"], found["traces"][0]["locations"][0]["path"]) == (None, "calc.py")
    assert "codemaps/1.md" in cli("knowledge", "add").stdout


@pytest.mark.parametrize(
    ("arguments", "message"), [(["."], "git repository"), (["project", "--revision=no"], "'no'")]
)
def test_what_has_no_commit_is_bad_input(project, cli, arguments, message):
    done = cli("codemap", arguments[0], "Why?", *arguments[1:])
    assert done.returncode == 2
    assert message in done.stderr
