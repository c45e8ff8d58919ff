"""Runs every shell block of the manual as written, a page at a time. A new one is run too, unless listed."""

import re
import shutil
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import NamedTuple

import pytest

from tests.support.api import serving
from tests.support.example_lab import answer, install, park_events, run_branches, run_nights, save_baseline
from tests.support.git_project import GitProject
from tests.support.manual import PAGES, blocks, run_script, shell_blocks
from tests.support.model_server import ModelServer
from testyard.worker import working

pytestmark = pytest.mark.process

# The blocks that are not run here, by page and heading.
ELSEWHERE = {
    "tests/product/deploy/test_restore.py runs them": {
        "operations.md": [
            *("Back up SQLite", "Back up MySQL", "Back up the home"),
            *("Restore the home", "Restore SQLite", "Restore MySQL"),
        ]
    },
    "They need a cluster and the images. `make test-deploy` runs them, with an overlay for Apply": {
        "deployment.md": [
            *("Make the databases and secrets", "Load suites and plans", "Apply", "Check and sign in"),
        ],
        "operations.md": ["Upgrade"],
    },
    "They would run the tests again. tests/product/test_demo.py runs the demo, and CI the other targets": {
        "README.md": ["Testyard"],
        "quickstart.md": ["Install"],
    },
    "They take too long for CI, which runs the short form": {"chaos.md": ["The chaos test"]},
    "They need a Docker engine": {"deployment.md": ["Images", "Compose"], "agent.md": ["Pods"]},
}
LISTED = [
    (page, each) for pages in ELSEWHERE.values() for page, headings in pages.items() for each in headings
]

PRELUDE = """
curl() { command curl --fail-with-body --silent --show-error "$@"; }
for program in docker kubectl make; do
  eval "$program() { echo 'A block that needs $program belongs in ELSEWHERE' >&2; return 1; }"
done
"""
# `testyard up` stays in the foreground, so it gets a terminal of its own.
SECOND_TERMINAL = """
testyard() {
  if [ "$*" != up ]; then command testyard "$@"; return; fi
  env testyard up > up.log 2>&1 &
  trap "kill $!; wait $! || true; cat up.log" EXIT
  until grep -qs Ctrl-C up.log; do kill -0 $!; sleep 0.5; done
}
"""


class Scene(NamedTuple):
    prints: Sequence[str] = ()  # besides succeeding
    prepare: Callable | None = None
    server: Callable = nullcontext
    says_no: str | None = None  # a command that must exit with 1


SCENES = {
    "access.md": Scene(["Token ci is revoked"]),
    "admission.md": Scene(["longest wait 59 s"]),
    "agent.md": Scene(["Model: scripted", "Began on Monday", "succeeded"], run_nights, working),
    "api.md": Scene(['"batch_ids":[1]', "waiting", "Stored as batch 2", '"origin":"upload"'], server=serving),
    "bisection.md": Scene(["dev: Try the lock once"], run_nights, working),
    "branches.md": Scene(
        ["main is not ready", "Newly failing: 1"], run_branches, says_no="testyard branches main"
    ),
    "code-tasks.md": Scene(["published", "Task 2", "Session 2"], run_nights),
    "evaluation.md": Scene(["Within the gates", "3 of 3 done"], save_baseline),
    "evidence.md": Scene(["page 7 is missing"]),
    "knowledge.md": Scene(['"path":"journal.py"', "Sums matter."]),
    "merge-requests.md": Scene(["test_add", "Imported 1 test."], run_nights),
    "notifications.md": Scene(["Queued again: 2.", "Queued again: 1."], park_events),
    "culprits.md": Scene(["Suspects, not proven"], run_nights),
    "suspects.md": Scene(["Try the lock once"]),
    "triage.md": Scene(["1 passed, 1 failed", "Closed known issue", "test_lock is quarantined"], run_nights),
}


def script_of(page):
    return "".join(block.text for block in shell_blocks(page) if (page, block.heading) not in LISTED)


@pytest.mark.parametrize("page", [page for page in PAGES if script_of(page) and page != "quickstart.md"])
def test_a_page_runs_as_written(page, home, make_yard, tmp_path, monkeypatch):
    if page == "code-tasks.md" and not shutil.which("bwrap"):
        pytest.skip("code tasks need bubblewrap")
    monkeypatch.setenv("HOME", str(tmp_path))
    scene, project = SCENES.get(page, Scene()), install(home, tmp_path / "src/db")
    configuration = {"batches": {"poll": "250ms"}, "pools": {"local": {"machines": 1}}}
    if scene.prepare:  # before there is a model, so that no agent starts
        scene.prepare(make_yard(**configuration), project)
    with ModelServer(answer) as model:
        model.use(monkeypatch)
        with scene.server(make_yard(**configuration)) as url:
            script = PRELUDE + script_of(page).replace("http://127.0.0.1:8470", str(url))
            if scene.says_no:
                script = script.replace(scene.says_no, f"{scene.says_no} && exit 1 || [ $? = 1 ]")
            printed = run_script(script, project.folder, SHA=project.git("rev-parse", "main"), JOB=7)
    assert [text for text in scene.prints if text not in printed] == [], printed


@pytest.mark.airflow
def test_the_quickstart_runs_as_written(tmp_path):
    GitProject(tmp_path, {"test_sum.py": "def test_sum(): assert 1 + 1 == 2\n"})
    ports = {f"TESTYARD_PORTS__{name}": 0 for name in ("WORKBENCH", "API", "AIRFLOW")}
    printed = run_script(PRELUDE + SECOND_TERMINAL + script_of("quickstart.md"), tmp_path, **ports)
    assert "Passed: 1 passed" in printed
    assert re.search(r"Workbench +http.*\n +API +http.*\n +Airflow +http", printed)


@pytest.mark.parametrize(("page", "heading"), LISTED)
def test_a_listed_heading_excuses_one_block(page, heading):
    assert [block.heading for block in shell_blocks(page)].count(heading) == 1


@pytest.mark.parametrize("page", PAGES)
def test_no_command_hides_in_a_block_without_a_language(page):
    command = re.compile(r"^(\$ )?(testyard|make|python3?|curl|docker|kubectl|git) ", re.MULTILINE)
    assert [
        each.text for each in blocks(page) if each.language in ("", "text") and command.search(each.text)
    ] == []
