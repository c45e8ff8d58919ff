"""Patches, working trees and parameters."""

import json
import subprocess

import pytest

from tests.support.git_project import GitProject
from tests.support.shop import BROKEN_CART, FILES, QUICK, shop, shop_suite
from tests.support.sshd import ssh_lab  # noqa: F401
from tests.support.suites import GREEN, write_suite
from tests.support.yards import archived, run_suite
from testyard.batches.queries import get_batch, list_batches
from testyard.batches.submit import Submission, submit
from testyard.cli.unpushed import with_changes
from testyard.core.actor import SYSTEM, Actor, Role
from testyard.git.repositories import mirror
from testyard.triage.inbox import Filter, list_clusters
from testyard_base.errors import BadInput
from testyard_base.git import git

PATCH = "--- a/a.txt\n+++ b/a.txt\n@@ -1 +1 @@\n-old\n+new\n"
DEVELOPER = Actor("ada", {"default": Role.DEVELOPER})


@pytest.fixture
def project(tmp_path, home):
    project = GitProject(tmp_path / "project", {"a.txt": "old\n"})
    write_suite(home / "suites", "unit", repository=str(project.folder), parameters={"LEVEL": "1"})
    return project


def committed(yard, request, path):
    batch = get_batch(yard, SYSTEM, submit(yard, DEVELOPER, request).batch_ids[0])
    return git(mirror(yard, batch.repository, having=batch.commit), "show", f"{batch.commit}:{path}")


def test_a_patch_is_judged_against_its_base_and_moves_no_marks(make_yard, tmp_path, home, cli):
    yard, project = make_yard(**QUICK), shop(tmp_path / "shop", BROKEN_CART)
    suite = shop_suite(home, project.folder)
    run_suite(yard, suite)
    on_main = list_clusters(yard, SYSTEM, Filter(branch="main")).items

    (project.folder / "tax.py").write_text("def rate():\n    raise KeyError('vat')\n")
    (tmp_path / "tax.diff").write_text(project.git("diff") + "\n")
    printed = json.loads(cli("run", suite, "--patch", "tax.diff", "--json").stdout)
    blames = {each["test"]: each["blame"] for each in printed["against_base"]["failures"]}
    assert blames == {"tests/test_cart.py::test_total": "on_base", "tests/test_tax.py::test_rate": "new"}
    assert not printed["batches"][0]["trusted"]

    for name in ("cart.py", "tax.py"):
        (project.folder / name).write_text(FILES[name])
    done = cli("run", suite, "--working-tree")
    assert (done.returncode, "Against main: No new failures" in done.stdout) == (0, True)
    after = list_clusters(yard, SYSTEM, Filter(branch="main")).items
    assert [(each.id, each.mark) for each in after] == [(each.id, each.mark) for each in on_main]


@pytest.mark.parametrize(
    "saved",
    [
        PATCH.encode("utf-8-sig"),
        PATCH.replace("\n", "\r\n").encode("utf-16"),
        PATCH.rstrip().encode(),
        PATCH.replace(" a/", " ").replace(" b/", " ").encode(),
    ],
    ids=["byte-order mark", "PowerShell", "no last newline", "diff -u"],
)
def test_a_patch_applies_however_it_was_saved(yard, project, tmp_path, saved):
    (tmp_path / "diff").write_bytes(saved)
    request = with_changes(Submission("unit"), tmp_path / "diff", False, None, str)
    assert committed(yard, request, "a.txt") == "new"


@pytest.mark.parametrize(
    ("asked", "words"),
    [
        ({"patch": PATCH.replace("-old", "-other")}, "does not apply.*a.txt"),
        ({"patch": ""}, "does not apply"),
        ({"patch": PATCH.replace("a.txt", "../a.txt")}, "does not apply"),
        ({"parameters": {"PATH": "/tmp"}}, "PATH is not one of the suite's, which are: LEVEL"),
        ({"repeat": 0}, "from 1 to 1,000"),
    ],
)
def test_what_cannot_be_tried_is_refused_before_it_queues(yard, project, asked, words):
    with pytest.raises(BadInput, match=words):
        submit(yard, DEVELOPER, Submission("unit", **asked))
    assert list_batches(yard, SYSTEM).items == []


def test_a_clone_s_changes_include_unpushed_commits_and_new_files(yard, project, tmp_path, monkeypatch):
    clone = tmp_path / "clone"
    subprocess.run(["git", "clone", "-q", project.folder, clone], check=True)
    (clone / "a.txt").write_text("unpushed\n")
    git(clone, "-c", "user.name=a", "-c", "user.email=a@example.com", "commit", "-am", "Mine")
    (clone / "größe.txt").write_bytes("größe".encode("cp1252"))
    monkeypatch.chdir(clone)

    request = with_changes(Submission("unit"), None, True, None, lambda: str(project.folder))

    assert request.patch.isascii() and git(clone, "status", "--short").startswith("??")
    assert committed(yard, request, "a.txt") == "unpushed"
    assert committed(yard, request, "größe.txt").encode(errors="surrogateescape") == b"gr\xf6\xdfe"


@pytest.mark.ssh
def test_a_patch_and_a_parameter_reach_a_machine_and_secrets_do_not(
    make_yard,
    ssh_lab,  # noqa: F811
    project,
    home,
    monkeypatch,
):
    ssh_lab.add()
    monkeypatch.setenv("KEY", "hunter2-key")
    yard = make_yard(pools={"lab": ssh_lab.pool()}, **QUICK)
    keys = {"parameters": {"LEVEL": "1"}, "secrets": {"KEY": "env:KEY"}, "pool": "lab"}
    command = f'echo "$(cat a.txt) $LEVEL ${{KEY:-none}}"; {GREEN}'
    suite = write_suite(home, repository=str(project.folder), command=command, **keys)

    (batch,) = run_suite(yard, suite, patch=PATCH, parameters={"LEVEL": "$(id) 9"}).batches

    assert archived(yard, batch.id, "lab-1/test.log").startswith("new $(id) 9 none")
