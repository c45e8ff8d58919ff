"""Every page, empty and full, and what its buttons do."""

import pytest
from lxml import html

from failure_analysis.diagnosis import Diagnosis
from streamlit_app.components.markup import h, outside
from tests.support.api import new_token
from tests.support.furnished import MARK, SUITE, furnish
from tests.support.nights import add_batch, crashed, night, overflowed
from tests.support.pages import behind, drawn, fill, markup, press, signed_in, text, visit
from testyard.access.tokens import create_token, revoke_token
from testyard.core.actor import SYSTEM, Role
from testyard.core.links import link
from testyard.core.settings import Settings
from testyard.installation import open_yard
from testyard.triage.details import show_cluster
from testyard.triage.diagnoses import record_diagnosis
from testyard.triage.verdicts import link_ticket

EMPTY = {
    "": "No results yet",
    "cluster": "No cluster is chosen",
    "known_issues": "No open known issues",
    "branches": "No branch has been tested",
    "compare": "Choose two things",
    "tests": "No tests yet",
    "batches": "No suite is configured",
    "machines": "Waiting batches 0",
    "merge_requests": "No merge requests",
    "tasks": "No tasks yet",
    "insights": "No batch has ended",
    "insights?tab=Triage": "No verdicts",
    "insights?tab=Agents": "No model was asked",
    "insights?tab=Test selection": "Nothing to compare",
    "notifications": "Nothing is stuck",
    "audit": "Nothing is on record",
}
FULL = [
    "?view=all",
    *(f"cluster?cluster=1&tab={tab}" for tab in ("Tests", "Logs", "History", "Agent", "Split or merge")),
    *(f"batches?batch=2&tab={tab}" for tab in ("Results", "Logs", "Files", "History")),
    *("batches", "batches?batch=4", "batches?submission=2", "machines", "machines?hold=4"),
    *("known_issues", "tests", "tests?test=1", "merge_requests", "notifications", "audit"),
    *("known_issues?known_issue=1", "merge_requests?merge_request=1", "notifications?event=1"),
    *("branches?project=db&branch=main", "compare?a=1&b=2"),
    *("tasks", "tasks?task=1", "tasks?task=2"),
]


@pytest.fixture(scope="module")
def full(tmp_path_factory):
    """For tests that only look."""
    yard = open_yard(Settings(home=tmp_path_factory.mktemp("full"), model="never-called"))
    furnish(yard)
    yield yard
    yard.store.close()


def test_an_empty_page_says_what_will_be_there(yard):
    with signed_in(yard):
        for address, advice in EMPTY.items():
            assert advice in text(visit(address))


@pytest.mark.parametrize("address", FULL)
def test_a_page_shows_a_project_only_to_its_people_and_offers_a_viewer_no_action(full, address):
    with signed_in(full):
        page = visit(address)
        assert MARK in text(page)
        assert "callout red" not in markup(page) or "Not ready for release" in text(page)
        assert not behind(page)
    with signed_in(full, new_token(full, Role.VIEWER, "db")):
        page = visit(address)
        assert MARK in text(page)
        assert [button.key for button in page.button if "act-" in str(button.key)] == []
    with signed_in(full, new_token(full, Role.MAINTAINER, "web")):
        assert MARK not in text(visit(address))
    with signed_in(full, "wrong"):
        assert text(visit(address)).startswith("Sign in to Testyard")


@pytest.mark.parametrize(
    ("kind", "key", "shown"),
    [
        ("batch", 2, f"{SUITE} #2"),
        ("submission", 2, "run 2"),
        ("cluster", 1, "KeyError"),
        ("hold", 4, "To look at"),
        ("machine", "local-2", "local-2 Free"),
        ("test", 1, "tests.test_db::"),
        ("task", 1, "Mend"),
        ("bisection", 1, "Running Bisection"),
        ("known_issue", 1, "Saved from cluster 2"),
        ("merge_request", 1, "← Merge requests classified Needs approval"),
        ("event", 1, "Its key is batch:2:1:batch.finished"),
    ],
)
def test_a_link_opens_its_thing_and_a_broken_one_says_why(full, kind, key, shown):
    def follow(key):
        return visit(link(full.settings, kind, key).rpartition("/")[2])

    with signed_in(full):
        assert shown in text(follow(key))
        for wrong in (999, "12abc", "9" * 30):
            assert "callout red" in markup(page := follow(wrong)) or "has no hold" in text(page)


def test_lists_and_the_trail_lead_to_each_things_own_link(full):
    leads = {
        "known_issues": "known_issues?known_issue=1",
        "cluster?cluster=2": "known_issues?known_issue=1",
        "audit?subject=Known issue #1": "known_issues?known_issue=1",
        "cluster?cluster=1": "cluster?bisection=1",
        "machines": "machines?hold=4",
        "merge_requests": "merge_requests?merge_request=1",
        "notifications": "notifications?event=1",
    }
    with signed_in(full):
        for address, own in leads.items():
            assert f'href="./{own}"' in markup(visit(address)), address


def test_a_revoked_token_stops_a_page_that_is_already_open(yard):
    [cluster] = night(yard, crashed("test_a"))
    with signed_in(yard, create_token(yard, SYSTEM, "brief", Role.DEVELOPER, ["db"]).secret):
        inbox = visit("")
        revoke_token(yard, SYSTEM, "brief")
        assert "revoked" in text(press(inbox, "Confirm"))
    assert show_cluster(yard, SYSTEM, cluster.id).cluster.needs_person


def test_a_click_on_a_stale_row_changes_nothing(yard):
    [cluster] = night(yard, crashed("test_a"))
    with signed_in(yard):
        inbox = visit("")
        link_ticket(yard, SYSTEM, cluster.id, show_cluster(yard, SYSTEM, cluster.id).cluster.version, "DB-1")
        assert "Nothing was changed" in text(press(inbox, "Confirm"))
        assert "Nothing needs you" in text(press(inbox, "Confirm"))


def test_a_click_acts_on_the_row_that_was_seen_though_another_has_taken_its_place(yard):
    [seen] = night(yard, crashed("test_a"))
    with signed_in(yard):
        inbox = visit("")
        [newer] = night(yard, overflowed("test_b"), overflowed("test_c"), suite="other")
        press(inbox, "Confirm")
    assert [show_cluster(yard, SYSTEM, each.id).cluster.needs_person for each in (seen, newer)] == [
        False,
        True,
    ]


def test_a_verdict_is_given_in_words_and_the_next_cluster_is_offered(yard):
    night(yard, crashed("test_a"), overflowed("test_b"))
    with signed_in(yard):
        page = press(fill(visit("cluster?cluster=1"), Your="flaky", **{"What was": "A race"}), "Save verdict")
        assert "Flaky ✓ reviewed by" in text(page)
        assert 'href="./cluster?cluster=2"' in markup(page)
        assert "Next that needs" not in text(visit("cluster?cluster=2"))
    assert show_cluster(yard, SYSTEM, 1).cluster.summary == "A race"


def test_a_long_citation_shows_the_lines_that_lead_to_the_error(yard):
    log = "".join(f"frame {number}.\n" for number in range(1, 60)) + "E KeyError: 'page'\nafter\n"
    [cluster] = night(yard, crashed("test_a"), log=log)
    report = Diagnosis(
        verdict="product_bug",
        confidence=1,
        summary="A page",
        evidence=[{"file": "m1/test.log", "first": 2, "last": 60}],
    )
    with yard.store.write() as conn:
        record_diagnosis(yard, conn, cluster.id, report.model_copy(update={"model": "any"}), batch_id=1)
    with signed_in(yard):
        [lines] = html.fromstring(f"<div>{markup(visit('cluster?cluster=1'))}</div>").find_class("lines")
    assert [line.get("class") for line in lines] == ["amber"] * 14 + ["red", None]


def test_a_long_list_is_paged(yard):
    for number in range(31):
        add_batch(yard, title=f"suite{number}.")
    with signed_in(yard):
        page = visit("batches")
        assert "suite0." not in text(page)
        assert "suite0." in text(press(page, "Next"))
        assert "suite30." in text(press(page, "Previous"))


def test_a_log_is_paged_and_searched_and_opens_at_a_linked_line(yard):
    batch_id = add_batch(yard, log="".join(f"  step {number}.\n" for number in range(1, 5001)))
    with signed_in(yard):
        page = visit(f"batches?batch={batch_id}&tab=Logs&log=m1/test.log&line=3000")
        assert '<div class="amber"><span>3000</span><span>  step 3000.</span>' in markup(page)
        assert "Lines 4,801 to 5,000 of 5,000 lines" in text(press(page, "End"))
        assert "Lines 4,601 to 4,800" in text(press(page, "Earlier"))
        assert "Lines 1 to 200" in text(press(page, "Start"))
        assert "Lines 201 to 400" in text(press(page, "Later"))
        assert "Lines 77 to 276" in text(drawn(fill(page, Go=77)))
        assert "1 matching line" in text(drawn(fill(page, Search="STEP 77.")))
        page.checkbox[0].check()
        assert "callout red" in markup(drawn(fill(page, Search="(")))


def test_markup_escapes_text_and_attributes_and_links_only_to_the_web():
    written = '"><b>bold</b> & more'
    element = html.fromstring(h("p", [[written]], title=written))
    assert (element.text, element.get("title"), len(element)) == (written, written, 0)
    assert outside("mailto:someone@example.com") == "mailto:someone@example.com"
