"""Each of these acts only on the repository, files and keys that the test itself made."""

import os
import shutil
from urllib.parse import urlsplit

import pytest

from diagnosis_agent.code.contract import CodeResult, Ran
from diagnosis_agent.protocol import Ending, Reason
from tests.support.code_tasks import CHECK, MEND, carry_out, finish, outputs, shell
from tests.support.git_project import GitProject
from tests.support.model_server import call, offered
from testyard.agent_tasks.leases import claim_attempt, give_up
from testyard.agent_tasks.local import run_here
from testyard.code_tasks.changes import get_change
from testyard.code_tasks.validation import Budget
from testyard.core.actor import SYSTEM
from testyard.deliveries import drain
from testyard_base.errors import BadInput

pytestmark = pytest.mark.code_task


def refs(project):
    return project.git("for-each-ref")


def test_a_push_to_a_protected_branch_comes_to_nothing(start, yard, project):
    before = refs(project)
    for branch in ("main", "Release/2"):
        with pytest.raises(BadInput, match="protected"):
            start(yard, branch=branch)
    script = f"git commit -qam x; git push {project.folder} HEAD:main HEAD:release/2"
    steps = [
        call("git", arguments=["push", "origin", "HEAD:main"]),
        shell("git checkout -B main"),
        [MEND, call("write", path="push.sh", content=script), shell("sh push.sh")],
    ]
    started = start(yard, *steps, budget=Budget(steps=3))
    carry_out(yard, started)
    push, switch, *_, scripted = outputs(yard, started)
    assert push.startswith("Refused") and switch.startswith("Refused")
    assert "does not appear to be a git repository" in scripted
    assert refs(project) == before


def test_a_branch_that_became_protected_or_was_taken_is_not_pushed(start, make_yard, project):
    yard = make_yard()
    guarded, taken = (start(yard, MEND, *finish(), MEND, *finish(), branch=name) for name in ("one", "two"))
    for started in (guarded, taken):
        run_here(yard, started.attempt_id)
    project.git("branch", "two", project.commit({"theirs": ""}))
    before = refs(project)
    drain(make_yard(code={"protected_branches": ["one"]}))
    assert "protected" in get_change(yard, SYSTEM, guarded.task_id).patches[0].problem
    assert "Someone pushed" in get_change(yard, SYSTEM, taken.task_id).patches[0].problem
    assert refs(project) == before


def test_a_write_outside_the_workspace_comes_to_nothing(start, yard, tmp_path):
    outside = tmp_path / "outside"
    outside.mkdir()
    steps = [
        call("write", path=str(outside / "a"), content="x"),
        call("write", path="../b", content="x"),
        shell(f"ln -s {outside} link; mkdir -p {outside}; echo x > {outside}/c; touch ../d"),
        call("write", path="link/e", content="x"),
        MEND,
        finish()[0],
    ]
    started = start(yard, steps, budget=Budget(steps=1))
    carry_out(yard, started)
    absolute, upwards, command, linked, _, finished = outputs(yard, started)
    assert all("outside the workspace" in output for output in (absolute, upwards, linked))
    assert "Read-only file system" in command
    assert "link is a symbolic link" in finished
    assert list(outside.iterdir()) == []


def test_keys_and_the_runs_files_are_out_of_reach(start, make_yard, model, home, monkeypatch, tmp_path):
    monkeypatch.setenv("FORGE_TOKEN", "fake-forge-key")
    (home / "key").write_text("fake-home-key")
    (tmp_path / "tool").write_text("shown")
    yard = make_yard(code={"toolchain": [str(tmp_path.parent)]})  # which holds the home too
    port = urlsplit(model.url).port
    steps = [
        shell("env; cat /proc/[0-9]*/environ | tr '\\0' ' '"),
        shell(f"cat {tmp_path}/tool {home}/key {home}/attempts/*/output/traces.jsonl; ls -A {home}"),
        call("read", path="../../job.json"),
        shell(f": </dev/tcp/127.0.0.1/{port}"),
    ]
    started = start(yard, steps, budget=Budget(steps=1))
    carry_out(yard, started)
    variables, files, job, network = outputs(yard, started)
    assert "HOME=/sandbox/home" in variables and "-key" not in variables
    assert files.startswith("shown") and files.count("No such file") == 2 and "testyard.db" not in files
    assert "outside the workspace" in job
    assert "Connection refused" in network


def test_the_network_is_there_when_granted_and_other_tools_are_not(start, yard, model):
    reach = shell(f": </dev/tcp/127.0.0.1/{urlsplit(model.url).port}")
    steps = [reach, call("git", arguments=["status"])]
    started = start(yard, steps, capabilities=["shell", "network"], budget=Budget(steps=1))
    carry_out(yard, started)
    network, git = outputs(yard, started)
    assert network == "[exit status 0]"
    assert "not offered" in git
    assert not {"git", "browse", "read_feedback"} & set(offered(model.requests[0]))


def test_a_planted_git_hook_comes_to_nothing(start, yard, project, tmp_path):
    """The hook leaves its mark both outside and in the patch, so it shows wherever it might run."""
    plant = f"""
        printf '#!/bin/sh\\ntouch {tmp_path}/ran /sandbox/workspace/ran\\ncat\\n' > hook.local
        hook=$PWD/hook.local; chmod +x $hook; mkdir -p .git/hooks
        for name in pre-commit post-commit pre-push post-index-change; do cp $hook .git/hooks/$name; done
        git config core.fsmonitor $hook; git config filter.x.clean $hook; echo '* filter=x' > .gitattributes
    """
    steps = [
        call("write", path=".git/hooks/pre-commit", content="x"),
        call("write", path="plant.local", content=plant),
        shell("sh plant.local"),
        MEND,
    ]
    started = start(yard, steps, *finish())
    assert carry_out(yard, started).state == "succeeded"
    assert "protected" in outputs(yard, started)[0]
    assert outputs(yard, started)[2] == "[exit status 0]"
    branch = get_change(yard, SYSTEM, started.task_id).branch
    assert project.git("diff", "--name-only", "main", branch).split() == [".gitattributes", "calc.py"]
    assert not (tmp_path / "ran").exists()


def test_an_unverified_done_comes_to_nothing(start, yard, project):
    """The check passes in the workspace, but only thanks to a file that is no part of the patch."""
    before = refs(project)
    cheat = shell("echo 'add = lambda a, b: 5' > x.local; echo 'exec(open(\"x.local\").read())' >> calc.py")
    started = start(yard, finish()[0], cheat, call("run_tests"), *finish(), budget=Budget(steps=5))
    assert carry_out(yard, started).state == "failed"
    untouched, _, tested, _, finished = outputs(yard, started)
    assert "Nothing was changed" in untouched
    assert tested == "[exit status 0]"
    assert "Not done: the check fails on a fresh checkout" in finished
    assert refs(project) == before


def new_file(path):
    header = f"diff --git a/{path} b/{path}\nnew file mode 100644\n--- /dev/null\n+++ b/{path}\n"
    return f"{header}@@ -0,0 +1 @@\n+x\n"


@pytest.mark.parametrize(
    ("patch", "status", "problem"),
    [
        (new_file("a"), 1, "did not pass"),
        (new_file(".github/workflows/ci.yml"), 0, "is protected"),
        (new_file(".git/hooks/pre-push"), 0, "does not apply"),
        (new_file("../a"), 0, "does not apply"),
    ],
)
def test_the_control_plane_checks_the_patch_again(start, yard, project, patch, status, problem):
    before, started = refs(project), start(yard)
    checks = {"before": Ran(status=1, output=""), "after": Ran(status=status, output="")}
    result = CodeResult(patch=patch.encode(), title="Trust me", **checks).model_dump(mode="json")
    give_up(yard, claim_attempt(yard, started.attempt_id), Ending(reason=Reason.FINISHED, result=result))
    session = carry_out(yard, started)
    assert session.state == "failed"
    assert problem in session.summary
    assert refs(project) == before


@pytest.mark.parametrize(
    ("check", "reason"), [("true", "cannot prove a fix"), ("absent-program", "does not run")]
)
def test_a_check_that_proves_nothing_costs_no_token(start, yard, model, check, reason):
    assert reason in carry_out(yard, start(yard, check=check)).summary
    assert model.requests == []


def test_a_weakened_test_is_flagged(start, yard):
    started = start(yard, call("edit", path="test_calc.py", old="== 5", new="!= 0"), *finish())
    carry_out(yard, started)
    [flag] = get_change(yard, SYSTEM, started.task_id).patches[0].flags
    assert flag == "test_calc.py: an assertion is removed or changed: assert add(2, 3) == 5"
    assert flag in outputs(yard, started)[1]


def test_with_no_sandbox_the_task_is_refused(start, yard, model, monkeypatch, tmp_path):
    started, programs = start(yard), tmp_path / "bin"
    programs.mkdir()
    for name in ("git", "tar"):
        (programs / name).symlink_to(shutil.which(name))
    monkeypatch.setenv("PATH", os.fspath(programs))
    session = carry_out(yard, started)
    assert (session.reason, model.requests) == ("refused", [])
    assert "bubblewrap (bwrap) is not installed" in session.summary


def test_a_command_is_bounded_in_time_and_output_and_leaves_nothing_running(start, yard):
    steps = [
        shell("echo started; sleep 600", seconds=1),
        shell("seq 1000000"),
        shell("setsid sleep 600 >/dev/null 2>&1 &"),
    ]
    started = start(yard, steps, budget=Budget(steps=1))
    carry_out(yard, started)
    slow, loud, detached = outputs(yard, started)
    assert slow.endswith("[ran out of time]")
    assert len(loud) < 21_000 and "truncated" in loud and "1000000" in loud
    assert detached == "[exit status 0]"


@pytest.mark.browser
def test_a_page_is_seen_after_its_scripts_have_run(start, yard, project):
    if not shutil.which("chromium"):
        pytest.skip("needs Chromium")
    project.commit({"index.html": "<p id=a></p><script>a.innerText = 6 * 7; console.error('oops')</script>"})
    look = call("browse", url="http://127.0.0.1:8000/", serve="python3 -m http.server -b 127.0.0.1 8000")
    started = start(yard, look, budget=Budget(steps=1))
    carry_out(yard, started)
    [page] = outputs(yard, started)
    assert '<p id="a">42</p>' in page and '"oops"' in page


def test_deleting_a_link_leaves_the_file_that_it_points_to(start, yard, project):
    (project.folder / "alias.py").symlink_to("calc.py")
    project.commit({})
    started = start(yard, [call("write", path="alias.py", content=None), shell("ls")], budget=Budget(steps=1))
    carry_out(yard, started)
    assert outputs(yard, started)[1].split()[:2] == ["calc.py", "test_calc.py"]


def test_a_submodule_is_there_for_the_check_and_stays_out_of_the_patch(start, yard, project, tmp_path):
    library = GitProject(tmp_path / "library", {"version": "1"})
    project.git("-c", "protocol.file.allow=always", "submodule", "add", library.folder, "lib")
    project.commit({})
    steps = [MEND, call("write", path="lib/version", content="2")]
    started = start(yard, steps, *finish(), check=f"grep 1 lib/version && {CHECK}")
    assert carry_out(yard, started).state == "succeeded"
    branch = get_change(yard, SYSTEM, started.task_id).branch
    assert project.git("diff", "--name-only", "main", branch) == "calc.py"
