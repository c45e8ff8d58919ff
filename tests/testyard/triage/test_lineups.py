import json
import shutil

import pytest

from tests.support.git_project import GitProject
from tests.support.nights import DEVELOPER, add_batch, clusters_of, crashed, night, overflowed, passed
from tests.support.outbox import let_time_pass
from tests.support.pages import signed_in, text, visit
from tests.support.receivers import HttpReceiver
from tests.support.suites import RED, reporting, write_suite
from tests.support.yards import run_suite
from testyard.core.actor import SYSTEM
from testyard.deliveries import drain
from testyard.triage import intake
from testyard.triage.culprits import Proof, record_proof
from testyard.triage.details import show_cluster
from testyard.triage.inbox import list_clusters
from testyard.triage.lineups import Culprit, lineup_of
from testyard.triage.submission_causes import submission_causes
from testyard.uploads.files import SentFile
from testyard.uploads.upload import Upload, upload_results

PAGER = "class Pager:\n    def fetch(self, key):\n        return self.pages{}\n"
BOTH_PASS = reporting(passed=["a", "b"])
WHERE = "db/pager.py:3: in fetch\n    return self.pages[key]"


@pytest.fixture
def project(tmp_path):
    """A good commit, then one that breaks the pager among others that do not."""
    project = GitProject(
        tmp_path / "db", {"db/pager.py": PAGER.format(".get(key)"), "db/dates.py": "A = 1\n"}
    )
    project.good = project.git("rev-parse", "HEAD")
    project.commit({"db/dates.py": "A = 2\n"})
    project.culprit = project.commit(
        {"db/pager.py": PAGER.format("[key]")}, "Trust the key", "ada <a@example.com>"
    )
    project.bad = project.commit({"README.md": "A database"})
    return project


def run(yard, project, commit, *cases, **columns):
    return night(yard, *cases, repository=str(project.folder), commit=commit, **columns)


def lineup(yard, cluster, batch=None):
    return show_cluster(yard, DEVELOPER, cluster.id, batch).context.lineup


def test_a_cluster_keeps_its_suspects_until_it_returns(make_yard, store_url, project):
    yard, failure = make_yard(store=store_url), crashed("test_read", where=WHERE)
    run(yard, project, project.good, passed("test_read"))
    (cluster,) = run(yard, project, project.bad, failure)
    run(yard, project, project.commit({"db/dates.py": "A = 3\n"}), failure)

    first = lineup(yard, cluster)
    assert (first.good, first.bad, first.culprit) == (project.good, project.bad, None)
    assert first.suspects[0].commit == project.culprit
    assert "+        return self.pages[key]" in first.suspects[0].hunk
    assert project.bad not in [each.commit for each in first.suspects]
    (listed,) = list_clusters(yard, DEVELOPER).items
    assert listed.lead.text == f"Suspect, not proven: {project.culprit:.10} by ada: Trust the key"

    run(yard, project, project.commit({"db/pager.py": PAGER.format(".get(key)")}), passed("test_read"))
    again = project.commit({"db/pager.py": PAGER.format("[key]")})
    run(yard, project, again, failure)
    assert [each.commit for each in lineup(yard, cluster).suspects] == [again]
    assert lineup(yard, cluster, first.batch_id) == first


def test_a_test_that_has_never_passed_on_the_branch_has_no_suspects(yard, project):
    run(yard, project, project.good, overflowed("test_read"))
    (cluster,) = run(yard, project, project.bad, crashed("test_read", where=WHERE))
    assert lineup(yard, cluster) is None


def test_a_repository_that_is_gone_costs_the_batch_nothing(yard, project):
    run(yard, project, project.good, passed("test_read"))
    shutil.rmtree(project.folder)
    (cluster,) = run(yard, project, project.bad, crashed("test_read", where=WHERE))
    assert cluster.diagnosis
    assert lineup(yard, cluster).summary.startswith("The commits could not be ranked: ")


def test_git_is_read_outside_transactions_and_again_after_a_crash(yard, project, monkeypatch):
    from failure_analysis.suspects.signals import Signals

    measure, held = Signals.measure, []
    monkeypatch.setattr(
        Signals, "measure", lambda *args: held.append(yard.store.engine.pool.checkedout()) or measure(*args)
    )
    run(yard, project, project.good, passed("test_read"), passed("test_date"))
    batch_id = add_batch(yard, repository=str(project.folder), commit=project.bad)
    cases = [crashed("test_read", where=WHERE), overflowed("test_date")]
    with monkeypatch.context() as patch:
        patch.setattr(intake, "draw_up_lineups", lambda *args: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            intake.take_in(yard, batch_id, cases)
    assert held == [0]  # grouping
    intake.take_in(yard, batch_id, cases)

    assert held == [0, 0]
    cluster = next(each for each in clusters_of(yard, batch_id) if "KeyError" in each.title)
    with yard.store.read() as conn:
        assert lineup_of(conn, cluster.id, batch_id).suspects[0].commit == project.culprit


def test_a_dependency_is_named_when_the_code_did_not_change(yard, project, tmp_path):
    packages = tmp_path / "packages"
    (packages / "codec-1.0.dist-info").mkdir(parents=True)
    command = f"if [ -d $PYTHONPATH/codec-1.0.dist-info ]; then {BOTH_PASS}; else {RED}; fi"
    keys = {"command": command, "env": {"PYTHONPATH": str(packages)}, "preserve": "never"}
    suite = write_suite(tmp_path, repository="db", **keys)
    run_suite(yard, suite)
    (packages / "codec-1.0.dist-info").rename(packages / "codec-2.0.dist-info")

    (cause,) = submission_causes(yard, SYSTEM, run_suite(yard, suite).id)

    said = "The code did not change, but a dependency did: python codec went from 1.0 to 2.0."
    assert cause.lineup.summary.startswith(said) and not cause.suspects
    assert cause.diagnosis.verdict == "infrastructure"  # and not flaky, though it passed on this commit
    assert cause.diagnosis.summary.startswith(said)


def test_run_names_suspects_once_the_tests_have_passed(yard, cli, project, tmp_path):
    command = f"if grep -q get db/pager.py; then {BOTH_PASS}; else {RED}; fi"
    suite = write_suite(tmp_path, repository="db", command=command, preserve="never")
    run_suite(yard, suite, commit=project.good)

    (cluster,) = json.loads(cli("run", suite, "--json").stdout)["clusters"]

    assert project.culprit in [each["commit"] for each in cluster["suspects"] if each["why"]]


def test_an_upload_has_suspects_if_its_suite_names_a_repository(yard, project, tmp_path):
    write_suite(yard.settings.home / "suites", name="ci", repository=str(project.folder))
    for point, commit in (("ok", project.good), ("not ok", project.bad[:10])):
        (tmp_path / "t.tap").write_text(f"1..1\n{point} 1 - fetch\n")
        about = Upload(suite="ci", branch="main", commit=commit)
        upload_results(yard, SYSTEM, about, [SentFile("t.tap", tmp_path / "t.tap")], [])

    assert project.culprit in [each.commit for each in show_cluster(yard, SYSTEM, 1).context.lineup.suspects]


def test_a_suite_that_has_passed_speaks_for_a_cluster_that_a_new_suite_met_first(yard, project):
    run(yard, project, project.good, passed("test_read"))
    failure = crashed("test_read", where=WHERE)
    (cluster,) = run(yard, project, project.bad, failure, suite="new")
    run(yard, project, project.bad, failure, submission_id=2)

    assert lineup(yard, cluster, 2).suspects[0].commit == project.culprit


def test_the_pages_and_the_digest_tell_a_suspect_from_a_culprit(make_yard, project, monkeypatch):
    def shown():
        with signed_in(yard):
            return [text(visit(page)) for page in ("", f"cluster?cluster={cluster.id}")]

    with HttpReceiver() as chat:
        monkeypatch.setenv("CHAT", f"json://{chat.address}/")
        yard = make_yard(notifications={"recipients": {"lab": "env:CHAT"}, "maintainers": "lab"})
        run(yard, project, project.good, passed("test_read"))
        (cluster,) = run(yard, project, project.bad, crashed("test_read", where=WHERE))
        for page in shown():
            assert "Trust the key" in page and "Suspect" in page and "ulprit" not in page

        culprit = Culprit(project.culprit, "ada", "a@example.com", "Trust the key", "It was tried.", 1)
        with yard.store.write() as conn:
            record_proof(conn, cluster.id, Proof(2, project.good, culprit, ["db/pager.py"], []))
        for page in shown():
            assert "Culprit" in page and "Suspect" not in page
        let_time_pass(yard)
        drain(yard)

    (digest,) = chat.accepted
    assert f"\nCulprit: {project.culprit:.10} by ada: Trust the key\n" in digest.json["message"]


def test_a_culprits_files_are_likelier_when_the_same_test_breaks_again(yard, project):
    def break_it(number):
        run(yard, project, project.commit({"README.md": number}), passed("test_x"))
        commits = [project.commit({f"db/{name}.py": f"A = {number}\n"}) for name in ("one", "two")]
        (cluster,) = run(yard, project, commits[-1], overflowed("test_x"))
        return cluster, {each.path: each.probability for each in lineup(yard, cluster).suspects}

    project.commit({"db/one.py": "A = 0\n", "db/two.py": "A = 0\n"})
    cluster, before = break_it("1")
    with yard.store.write() as conn:
        record_proof(conn, cluster.id, Proof(2, "", Culprit("c" * 40, "", "", "", "", 1), ["db/one.py"], []))

    assert break_it("2")[1]["db/one.py"] > before["db/one.py"] * 1.2
