"""A page offers only what can be done, asks for what that needs, and refuses in plain words."""

import pytest

from failure_analysis.diagnosis import Diagnosis
from streamlit_app.components.words import plain
from tests.support.git_project import GitProject
from tests.support.nights import add_batch, crashed, night
from tests.support.pages import behind, drawn, fill, markup, offered, press, signed_in, text, visit
from tests.support.suites import write_suite
from testyard.bisection.actions import list_bisections
from testyard.code_tasks.changes import get_change
from testyard.core.actor import SYSTEM
from testyard.triage.details import show_cluster
from testyard.triage.diagnoses import record_diagnosis


@pytest.fixture
def project(make_yard, monkeypatch, tmp_path):
    monkeypatch.setenv("TESTYARD_MODEL", "never-called")
    yard, repository = make_yard(), GitProject(tmp_path / "code")
    commits = [repository.commit({"db.py": f"version = {number}"}) for number in range(3)]
    write_suite(yard.settings.home / "suites", "unit", project="db", repository=str(repository.folder))
    with signed_in(yard):
        yield yard, str(repository.folder), commits


def test_bisect_takes_a_good_commit_where_none_is_known(project):
    yard, repository, (good, _, bad) = project
    night(yard, crashed("test_a"), repository=repository, commit=bad, spec={})
    page = press(visit("cluster?cluster=1"), "Bisect")
    assert "name a good commit" in text(page)
    press(fill(page, **{"A commit": good[:8]}), "Bisect")
    assert list_bisections(yard, SYSTEM).items[0].good == good


def test_a_merge_requests_failure_is_mended_on_its_own_branch(project):
    yard, repository, (older, _, tip) = project
    request = {"repository": repository, "origin": "merge_request", "branch": "merge-requests/1"}
    night(yard, crashed("test_a"), commit=older, **request)
    page = press(visit("cluster?cluster=1"), "Start")
    assert "name the branch to mend" in text(page)
    assert "Bisect" not in offered(page)
    assert "Started task 1" in text(press(fill(page, Branch="main"), "Start"))
    night(yard, crashed("test_a"), commit=tip, **request)
    press(visit("cluster?cluster=1"), "Start")
    assert get_change(yard, SYSTEM, 2).target == "main"


def test_only_what_can_run_again_offers_to(yard):
    kinds = [{}, {"is_build": True}, {"origin": "upload"}]
    with signed_in(yard):
        pages = [visit(f"batches?batch={add_batch(yard, pool='local', **kind)}") for kind in kinds]
    assert ["Rerun" in offered(page) for page in pages] == [True, False, False]


def test_a_split_offers_the_tests_of_every_shard(yard):
    for name in ("test_a", "test_b"):
        night(yard, crashed(name))
    with signed_in(yard):
        page = visit("cluster?cluster=1&tab=Split or merge")
        assert page.multiselect[0].options == ["tests.test_db::test_a", "tests.test_db::test_b"]
        assert "Nothing was changed. Choose the tests to move." in text(press(page, "Split off"))
        assert "Moved to cluster 2" in text(press(fill(page, Tests=[1]), "Split off"))


def test_refusals_show_neither_a_programs_output_nor_the_servers_folders(yard):
    add_batch(yard, log="one line\n")
    with signed_in(yard):
        page = drawn(visit("batches?batch=1&tab=Logs&search=(").checkbox[0].check())
        assert text(page).endswith("That is not a regular expression: unclosed group.")
        assert plain(f"{yard.settings.home}/suites/a.yaml: is empty") == "suites/a.yaml: is empty"


def test_a_running_batchs_logs_are_said_to_come_later(yard):
    add_batch(yard, state="running", step="watch")
    with signed_in(yard):
        assert "archived when its tests end" in text(visit("batches?batch=1&tab=Logs"))


def test_a_verdict_that_disagrees_with_a_persons_is_shown_and_can_be_taken(yard):
    [cluster] = night(yard, crashed("test_a"))
    with signed_in(yard):
        page = press(visit("cluster?cluster=1"), "Confirm")
        assert not behind(page)
        with yard.store.write() as conn:
            report = Diagnosis(verdict="flaky", summary="It races.", model="m")
            record_diagnosis(yard, conn, cluster.id, report, batch_id=1)
        assert behind(page)
        assert "The agent disagrees: it says flaky" in text(drawn(page))
        assert "disagrees" not in text(press(page, "Take its verdict"))
    assert show_cluster(yard, SYSTEM, 1).cluster.verdict == "flaky"


@pytest.mark.parametrize(("kind", "page"), [("github", "commit"), ("gitlab", "-/commit")])
def test_commits_link_to_their_forge(make_yard, kind, page):
    url = "https://forge.example.com/db/core"
    yard = make_yard(forges={"core": {"kind": kind, "url": url, "token": "env:TOKEN"}})
    night(yard, crashed("test_a"), repository="git@forge.example.com:db/core.git", commit="c" * 40)
    with signed_in(yard):
        for address in ("batches", "batches?batch=1", "cluster?cluster=1&tab=History"):
            assert f'href="{url}/{page}/{"c" * 40}"' in markup(visit(address))
