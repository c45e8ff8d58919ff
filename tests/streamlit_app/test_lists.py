"""Finding things in the workbench's lists, and what their rows say."""

from failure_analysis.diagnosis import Verdict
from tests.support.nights import DEVELOPER, crashed, night, overflowed, passed
from tests.support.pages import drawn, fill, markup, pick, press, signed_in, text, visit
from testyard.core import audit
from testyard.core.actor import SYSTEM, Actor
from testyard.outbox.events import Key, publish
from testyard.triage.details import show_cluster
from testyard.triage.inbox import filter_values
from testyard.triage.known_issues import save_known_issue, show_known_issue
from testyard.triage.quarantine import quarantine_test
from testyard.triage.recent_runs import RECENT
from testyard.triage.results import Sort, list_tests
from testyard.triage.verdicts import give_verdict


def cluster(yard, id):
    return show_cluster(yard, SYSTEM, id).cluster


def three_refusals(yard):
    """Clusters 1 to 3, of which a person has ruled on the last."""
    for name in ("licence", "mirror", "backup"):
        error = f"{name.title()}Error: the {name} server refused"
        night(yard, crashed(f"test_{name}", error, f"db/{name}.py:1: in {name}\n    dial()"), suite=name)
    give_verdict(yard, DEVELOPER, 3, cluster(yard, 3).version, Verdict.TEST_BUG)


def save(yard, error):
    version = cluster(yard, 1).version
    return save_known_issue(yard, DEVELOPER, 1, version, "NET-41", "lab", Verdict.FLAKY, error)


def test_the_inbox_searches_tests_and_errors_and_offers_its_filters_values(any_yard):
    yard = any_yard
    night(yard, crashed("test_vacuum", f"KeyError: {'long ' * 30}needle"), owner="storage")
    night(yard, overflowed("test_leap_year"), suite="dates", project="web")
    with signed_in(yard):
        for typed in ("VACUUM", "needle"):
            said = text(visit(f"?text={typed}"))
            assert ("KeyError" in said, "OverflowError" in said) == (True, False), typed
        offers = {box.label: box.options for box in visit("").selectbox}
    assert [offers[name] for name in ("Project", "Suite", "Owner")] == [
        ["db", "web"],
        ["dates", "unit"],
        ["storage"],
    ]
    assert filter_values(yard, DEVELOPER).suites == ["unit"]


def test_the_inbox_is_found_as_it_was_left(yard):
    three_refusals(yard)

    def go(page, view, **query):
        page.switch_page(f"views/{view}.py")
        page.query_params.clear()
        page.query_params.update(query)
        return drawn(page)

    with signed_in(yard):
        page = go(visit("?view=all&suite=backup"), "cluster", cluster="3")
        assert 'href="./?view=all&amp;suite=backup"' in markup(page)
        said = text(go(page, "inbox"))
        assert ("BackupError" in said, "MirrorError" in said) == (True, False)
        assert "MirrorError" in text(go(page, "inbox"))


def test_a_preview_says_what_saving_would_cover_and_why_not_the_rest(yard):
    three_refusals(yard)
    with signed_in(yard):
        page = visit("cluster?cluster=1")
        said = text(press(fill(page, Also="server refused"), "Preview"))
        assert "It covers 2 clusters, and leaves 1" in said
        assert "It has a verdict of its own. 1 of 1 No" in said
        said = text(press(fill(page, Also="mirror server"), "Preview"))
        assert "cannot be saved" in said
        assert "It covers" not in said
    save(yard, "server refused")
    assert [cluster(yard, id).known_issue_id for id in (1, 2, 3)] == [1, 1, None]


def test_a_known_issue_follows_a_correction_and_can_be_edited(yard):
    three_refusals(yard)
    save(yard, "server refused")
    with signed_in(yard):
        pick(visit("cluster?cluster=1"), "Correct", "Infrastructure")
        assert show_known_issue(yard, SYSTEM, 1).verdict == cluster(yard, 2).verdict == "infrastructure"

        page = drawn(visit("known_issues?known_issue=1").toggle[-1].set_value(True))
        press(fill(page, Ticket="NET-50", Verdict=Verdict.PRODUCT_BUG), "Save changes")
        assert {(cluster(yard, id).ticket, cluster(yard, id).verdict) for id in (1, 2)} == {
            ("NET-50", "product_bug")
        }
        assert "matches no failure" in text(press(fill(page, Also="nothing like it"), "Save changes"))
        press(fill(page, Also="licence server"), "Save changes")
        assert (cluster(yard, 2).needs_person, cluster(yard, 2).known_issue_id) == (True, None)
        press(fill(page, Also="refused"), "Save changes")
        assert (cluster(yard, 2).needs_person, cluster(yard, 2).known_issue_id) == (False, 1)


def test_known_issues_are_searched_and_count_their_hits(any_yard):
    yard = any_yard
    three_refusals(yard)
    save(yard, "server refused")
    night(yard, crashed("test_new", "OSError: a server refused", "db/net.py:1: in dial\n    connect()"))
    with signed_in(yard):
        assert "last seen just now · 1 hit since" in text(visit("known_issues?text=net-41"))
        assert "known issue 1 (NET-41)" in text(visit("?view=handled"))
        assert "No known issue matches" in text(visit("known_issues?text=net-42"))


def test_tests_are_listed_with_their_rates_and_sorted(any_yard):
    yard = any_yard
    night(yard, passed("test_slow", 90), passed("test_red"), passed("test_flaky"))
    night(yard, crashed("test_red"), crashed("test_flaky"), reruns=[passed("test_flaky")])
    night(yard, crashed("test_red"), passed("test_flaky"))
    night(yard, crashed("test_flaky"), machine_problems=["m1 rebooted"])
    [red] = list_tests(yard, SYSTEM, text="red").items
    quarantine_test(yard, DEVELOPER, red.id, 0, "storage", "It is being rewritten")
    with signed_in(yard):
        page = visit("tests")
        assert "test_flaky unit · 1 flake Passed 66.7% 33.3%" in text(page)
        assert "quarantined, owned by storage, ends in " in text(page)
        for sort, first in {Sort.FAILURES: "red", Sort.FLAKES: "flaky", Sort.DURATION: "slow"}.items():
            assert f"Takes tests.test_db::test_{first}" in text(drawn(fill(page, Sort=sort)))
    first = list_tests(yard, SYSTEM, limit=2, sort=Sort.NAME)
    rest = list_tests(yard, SYSTEM, cursor=first.next, sort=Sort.NAME)
    assert [test.name.partition("::test_")[2] for test in first.items + rest.items] == [
        "flaky",
        "red",
        "slow",
    ]


def test_a_tests_rates_forget_its_old_results(yard):
    night(yard, crashed("test_a"))
    for _ in range(RECENT):
        night(yard, passed("test_a"))
    [test] = list_tests(yard, SYSTEM).items
    assert (test.lately.runs, test.lately.failures) == (RECENT, 0)


def test_the_audit_trail_is_searched_by_a_person_or_a_bare_name(any_yard):
    yard = any_yard
    with yard.store.write() as conn:
        audit.record(conn, Actor("night shift", {}), "machine.drained", "machine:db-1", None)
        audit.record(conn, SYSTEM, "machine.removed", "machine:db-12", None)
    with signed_in(yard):
        for typed in ("Night shift", "shift", "DB-1", "machine db-1"):
            said = text(visit(f"audit?subject={typed}"))
            assert ("drained" in said, "removed" in said) == (True, False), typed


def test_a_notification_says_what_it_was_about(yard):
    with yard.store.write() as conn:
        ended = {"title": "unit 2/4", "outcome": "timed_out", "reason": "no end after 15 s"}
        publish(conn, Key("batch", 7, 1, "batch.finished"), "db", ended, ["webhook:ci"])
        publish(conn, Key("task", 3, 1, "patch.due"), "db", {}, ["change:3"])
    with signed_in(yard):
        said = text(visit("notifications?view=pending"))
    assert "Batch 7 of unit 2/4: timed out no end after 15 s To the webhook ci · about batch 7" in said
    assert "Publishing the patch of task 3" in said
