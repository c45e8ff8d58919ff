"""A cause that spans suites and branches stands by itself in each."""

import pytest

from failure_analysis.diagnosis import Diagnosis, Verdict
from tests.support.nights import DEVELOPER as DEV
from tests.support.nights import add_batch, crashed, night, overflowed, passed
from testyard.bisection.actions import begin, list_bisections
from testyard.insights.runs import review_figures
from testyard.triage import tables
from testyard.triage.details import get_cluster, show_cluster
from testyard.triage.diagnoses import record_diagnosis
from testyard.triage.duties import close_quiet_clusters
from testyard.triage.inbox import Filter, View, list_clusters
from testyard.triage.intake import take_in
from testyard.triage.known_issues import close_known_issue, save_known_issue
from testyard.triage.quarantine import end_quarantine, quarantine_test
from testyard.triage.results import list_results, list_tests
from testyard.triage.split_and_merge import split_cluster
from testyard.triage.verdicts import give_verdict

FIVE = [crashed(f"test_{n}") for n in range(5)]


def listed(yard, view=View.ALL, **where):
    return list_clusters(yard, DEV, Filter(view, **where)).items


def marks(yard, **where):
    return [each.mark for each in listed(yard, **where)]


def both_suites(yard, commit):
    night(yard, *FIVE, suite="a", owner="storage", commit=commit)
    return night(yard, crashed("test_b"), suite="b", owner="query", commit=commit)[0]


def rule(yard, cluster, *ruling):
    return give_verdict(yard, DEV, cluster.id, get_cluster(yard, DEV, cluster.id).version, *ruling)


def test_the_suite_that_ends_last_does_not_speak_for_the_others(any_yard):
    cluster = both_suites(any_yard, "c1")
    [whole] = listed(any_yard)
    assert (whole.mark, whole.tests, whole.owner, whole.suites) == ("new", 6, "storage", ["a", "b"])
    assert [(each.tests, each.owner) for each in listed(any_yard, suite="a")] == [(5, "storage")]
    assert [(each.tests, each.suite) for each in listed(any_yard, owner="query")] == [(1, "b")]

    [test] = list_tests(any_yard, DEV, suite="b").items
    quarantine_test(any_yard, DEV, test.id, 0, "dev", "It races.")
    both_suites(any_yard, "c2")
    assert [each.id for each in listed(any_yard, View.NEEDS_PERSON)] == [cluster.id]
    assert listed(any_yard, View.NEEDS_PERSON, suite="b") == []
    assert marks(any_yard, view=View.HANDLED, suite="b") == ["ongoing"]

    night(any_yard, *(passed(case.name) for case in FIVE), suite="a", commit="c3")
    assert (marks(any_yard, suite="a"), marks(any_yard, view=View.HANDLED)) == (["fixed"], ["ongoing"])


def test_a_quarantine_does_not_excuse_a_new_way_of_failing_when_another_ends(yard):
    night(yard, overflowed("test_a"), commit="c1")
    quarantine_test(yard, DEV, 1, 0, "dev", "It races.")
    [cluster] = night(yard, crashed("test_a"), crashed("test_b"), commit="c2")
    quarantine_test(yard, DEV, 2, 0, "dev", "It races.")
    assert get_cluster(yard, DEV, cluster.id).needs_person
    end_quarantine(yard, DEV, 2, 1)
    assert get_cluster(yard, DEV, cluster.id).needs_person


def test_a_cause_is_new_until_its_tests_run_again(yard):
    both_suites(yard, "c1")
    night(yard, *FIVE, suite="a", commit="c1", configuration="arm")
    assert marks(yard) == ["new"]
    night(yard, *FIVE, suite="a", commit="c1")
    assert marks(yard) == ["ongoing"]


def test_each_branch_has_its_own_mark_and_goes_quiet_by_itself(any_yard):
    for commit in ("c1", "c2"):
        night(any_yard, crashed("test_a"), commit=commit)
        night(any_yard, crashed("test_a"), commit=commit, branch="release")
    night(any_yard, passed("test_a"), commit="c3")
    assert (marks(any_yard, branch="main"), marks(any_yard, branch="release")) == (["fixed"], ["ongoing"])
    assert marks(any_yard, view=View.CLOSED, branch="main", mark="fixed") == ["fixed"]
    assert [each.branches for each in listed(any_yard, View.OPEN)] == [["release"]]

    with any_yard.store.write() as conn:
        conn.execute(tables.cluster_suites.update().values(last_seen=1))
    night(any_yard, crashed("test_a"), commit="c4")
    close_quiet_clusters(any_yard)
    assert (marks(any_yard, branch="main"), marks(any_yard, branch="release")) == (["returned"], ["quiet"])


def test_a_filtered_inbox_pages(any_yard):
    night(any_yard, *FIVE, overflowed("test_b"), commit="c1")
    first = list_clusters(any_yard, DEV, Filter(branch="main"), limit=1)
    rest = list_clusters(any_yard, DEV, Filter(branch="main"), first.next)
    assert ([each.tests for each in first.items + rest.items], rest.next) == ([5, 1], None)


def test_a_slow_suite_that_fails_is_not_hidden_by_a_quick_one_that_passed(yard):
    night(yard, crashed("test_a"), suite="quick", commit="c1")
    slow = add_batch(yard, suite="slow", commit="c2")
    night(yard, passed("test_a"), suite="quick", commit="c2")
    take_in(yard, slow, [crashed("test_b")])
    assert [each.suites for each in listed(yard, View.NEEDS_PERSON)] == [["slow"]]


def test_a_cause_whose_test_fails_in_another_way_is_superseded_until_it_shows_again_or_passes(yard):
    def now():
        return [get_cluster(yard, DEV, id).mark for id in (1, 2)]

    [first] = night(yard, crashed("test_a"), commit="c1")
    night(yard, overflowed("test_a"), commit="c2")
    assert now() == ["superseded", "new"]
    night(yard, crashed("test_a"), commit="c3")
    assert now() == ["ongoing", "superseded"]
    rule(yard, first, Verdict.INFRASTRUCTURE)
    night(yard, overflowed("test_a"), commit="c4")
    night(yard, crashed("test_a"), commit="c5")
    assert [each.id for each in listed(yard, View.NEEDS_PERSON)] == [2]  # never hidden behind a verdict
    night(yard, passed("test_a"), commit="c6")
    assert now() == ["fixed", "fixed"]


def test_a_split_takes_its_suite_along(yard):
    cluster = both_suites(yard, "c1")
    [test] = list_tests(yard, DEV, suite="b").items
    split_cluster(yard, DEV, cluster.id, get_cluster(yard, DEV, cluster.id).version, [test.id])
    assert [(each.suites, each.owner) for each in listed(yard)] == [(["a"], "storage"), (["b"], "query")]


def test_a_returned_cause_has_no_culprit_yet(any_yard):
    [cluster] = night(any_yard, crashed("test_a"), commit="c1")
    with any_yard.store.write() as conn:
        begin(conn, DEV, cluster.id, 1, "c0")
    night(any_yard, passed("test_a"), commit="c2")
    assert len(list_bisections(any_yard, DEV, cluster.id, current=True).items) == 1
    night(any_yard, crashed("test_a"), commit="c3")
    assert list_bisections(any_yard, DEV, cluster.id, current=True).items == []
    assert show_cluster(any_yard, DEV, cluster.id, 1).context.first_bad_commit == "c1"


def test_search_ignores_case_in_any_alphabet(any_yard):
    night(any_yard, crashed("test_Überlauf[ΟΔΟΣ]", "Fehler: Überlauf [100%] в ЖУРНАЛЕ"), overflowed("test_b"))
    for text in ("überlauf", "ÜBERLAUF [100%]", "u\u0308berlauf", "журнале", "fehler"):
        assert len(listed(any_yard, text=text)) == 1, text
    for text in ("ü*lauf", "ü_erlauf", "uberlauf", "1%0"):
        assert listed(any_yard, text=text) == [], text
    assert len(list_tests(any_yard, DEV, text="überlauf[οδος]").items) == 1
    assert len(list_results(any_yard, DEV, 1, text="überlauf").items) == 1


@pytest.mark.parametrize("note", ["", "Only with eviction on."])
def test_a_correction_keeps_the_diagnosis_and_the_note(yard, note):
    [cluster] = night(yard, crashed("test_a"))
    report = Diagnosis(verdict=Verdict.PRODUCT_BUG, summary="A page is lost.", root_cause="Eviction races.")
    with yard.store.write() as conn:
        record_diagnosis(yard, conn, cluster.id, report, batch_id=1)
    rule(yard, cluster, None, note)
    rule(yard, cluster, Verdict.TEST_BUG)
    kept = show_cluster(yard, DEV, cluster.id).diagnosis.report
    assert (kept.verdict, kept.summary) == ("test_bug", note or report.summary)
    assert kept.root_cause == report.root_cause


def test_each_wait_and_each_verdict_counts_once(yard):
    [cluster] = night(yard, crashed("test_a"))
    with yard.store.write() as conn:
        conn.execute(tables.clusters.update().values(opened_at=yard.store.now() - 100_000))
    ruled = rule(yard, cluster, Verdict.TEST_BUG)
    issue = save_known_issue(yard, DEV, ruled.id, ruled.version, "DB-1", "dev", ruled.verdict, note="Seen.")
    assert review_figures(yard, DEV).whole.verdicts == 1
    close_known_issue(yard, DEV, issue.id, issue.version)
    rule(yard, cluster)
    figures = review_figures(yard, DEV).whole
    assert (figures.verdicts, round(figures.median_seconds, -4)) == (2, 50_000)
