"""What the workbench's buttons, menus and filters do."""

import pytest

from failure_analysis.diagnosis import Verdict
from tests.support.diagnoses import queue_diagnosis
from tests.support.furnished import MARK, furnish
from tests.support.nights import add_batch, crashed, night, overflowed, passed
from tests.support.pages import drawn, fill, markup, offered, pick, press, signed_in, text, visit
from testyard.agent_tasks.queries import get_task, list_tasks
from testyard.agent_tasks.states import Visibility
from testyard.agent_tasks.tables import tasks, traces
from testyard.batches.queries import get_batch, list_batches
from testyard.batches.retention import expire
from testyard.batches.states import Outcome, Step
from testyard.batches.tables import batches
from testyard.code_tasks.changes import get_change
from testyard.core.actor import SYSTEM
from testyard.forges.tables import merge_requests
from testyard.knowledge.references import knowledge_folder
from testyard.machines.overview import get_machine
from testyard.machines.preserving import get_hold
from testyard.merge_requests.review import list_merge_requests, show_merge_request
from testyard.notifications.notices import Notice
from testyard.outbox.events import Key, publish
from testyard.outbox.review import list_events
from testyard.pipeline.advance import advance
from testyard.triage.details import show_cluster
from testyard.triage.inbox import list_clusters
from testyard.triage.intake import BatchFailure
from testyard.triage.results import show_test
from testyard.triage.tables import intakes


@pytest.fixture
def furnished(make_yard, monkeypatch):
    monkeypatch.setenv("TESTYARD_MODEL", "never-called")
    yard = make_yard()
    furnish(yard)
    with signed_in(yard):
        yield yard


def test_clusters_are_claimed_filtered_and_judged_in_bulk(yard):
    night(yard, crashed("test_a"))
    night(yard, overflowed("test_b"), suite="dates", branch="next", owner="calendar")

    def listed(page):
        return [name for name in ("KeyError", "OverflowError") if name in text(page)]

    with signed_in(yard):
        page = press(visit(""), "Claim")
        for query in ("suite=dates", "branch=next", "owner=calendar", "text=overflow", "mine=true"):
            assert listed(visit(f"?{query}")) == ["OverflowError"], query
        for field in ({"Mark": "ongoing"}, {"Verdict": Verdict.FLAKY}):
            assert "No cluster matches" in text(drawn(fill(visit(""), **field)))
        assert "No cluster matches" in text(visit("?project=web"))
        assert "claimed by" not in text(press(page, "Unclaim"))

        def tick():
            return drawn(next(box for box in page.checkbox if box.label == "Select cluster 1").check())

        assert "Confirm 1 selected" not in offered(press(tick(), "Clear"))
        pick(press(tick(), "Select all"), "Mark them as", "Test bug")
        assert (listed(page), listed(pick(page, "View", "handled"))) == ([], ["KeyError", "OverflowError"])
    assert [each.verdict for each in list_clusters(yard, SYSTEM).items] == ["test_bug"] * 2


def test_with_no_model_nothing_that_needs_one_is_offered(yard):
    night(yard, crashed("test_a"))
    with signed_in(yard):
        assert {"Rerun", "Diagnose", "Start"} & {*offered(visit("cluster?cluster=1"))} == {"Rerun"}


def test_a_failure_of_a_whole_batch_opens_at_its_log(yard):
    night(yard, failure=BatchFailure(Outcome.TIMED_OUT, "timed out after 15 s"), log="waiting\n")
    with signed_in(yard):
        assert "Lines 1 to 1 of 1 line" in text(visit("cluster?cluster=1"))


def test_a_known_issues_page_shows_what_its_rule_reaches(yard):
    night(yard, crashed("test_a"), overflowed("test_b"))
    with signed_in(yard):
        [cluster] = [each for each in list_clusters(yard, SYSTEM).items if "KeyError" in each.title]
        page = visit(f"cluster?cluster={cluster.id}")
        next(field for field in page.text_input if field.label == "Ticket").set_value("DB-1")
        press(fill(page, Also="KeyError"), "Save known issue")
        page = visit("known_issues?known_issue=1")
        assert "It covers 1 cluster" in text(page.toggle[0].set_value(True).run())
        assert "Known issue closed" in text(press(page, "Close issue"))
        assert "KeyError" in text(visit("known_issues?view=closed"))


def test_a_cluster_is_split_and_merged_again(yard):
    [cluster] = night(yard, crashed("test_a"), crashed("test_b"))
    with signed_in(yard):
        page = visit(f"cluster?cluster={cluster.id}&tab=Split or merge")
        assert "Moved to cluster 2" in text(press(fill(page, Tests=[1]), "Split off"))
        assert show_cluster(yard, SYSTEM, 2).cluster.tests == 1
        press(fill(page, Clusters=[2]), "Merge")
    assert show_cluster(yard, SYSTEM, 2).cluster.id == cluster.id


def test_a_cluster_is_investigated(furnished):
    page = visit("cluster?cluster=1")
    press(page, "Rerun")
    assert list_batches(furnished, SYSTEM).items[0].origin == "rerun"
    assert "Stopped Bisection" in text(press(page, "Stop bisecting"))
    assert "Running Bisection" in text(press(page, "Bisect"))
    press(fill(page, **{"A hint": "Look at the pager"}), "Diagnose")
    assert "Started task" in text(press(page, "Start"))
    fix, diagnosis = list_tasks(furnished, SYSTEM, cluster_id=1).items
    assert fix.kind == "code"
    listed = markup(visit("tasks?view=diagnosis"))
    assert [f"task={task.id}" in listed for task in (diagnosis, fix)] == [True, False]
    assert "Look at the pager" in get_task(furnished, SYSTEM, diagnosis.id).sessions[0].request


def test_a_task_is_started_steered_stopped_and_followed_up(furnished):
    assert "Nothing was changed" in text(press(visit("tasks"), "Start"))
    asked = {"What should": "Tidy up", "A command": "true", "It may": [], "Who sees": Visibility.PRIVATE}
    assert "Started task 3" in text(press(fill(visit("tasks"), **asked), "Start"))
    assert get_task(furnished, SYSTEM, 3).task.visibility is Visibility.PRIVATE
    assert get_change(furnished, SYSTEM, 3).capabilities == []
    assert "Started task 4" in text(press(fill(visit("tasks"), **{"What do": "Where?"}), "Explore"))
    page = visit("tasks?task=3")
    press(fill(page, The="Gently"), "Send")
    assert "No patch yet" in text(press(page, "Stop"))
    press(fill(page, What="Go on"), "Continue")
    press(fill(page, Collaborators="one\n\n two "), "Save")
    detail = get_task(furnished, SYSTEM, 3)
    assert [(each.request, each.steering) for each in detail.sessions] == [
        ("Tidy up", ["Gently"]),
        ("Go on", []),
    ]
    assert detail.collaborators == ["one", "two"]


def test_only_the_commit_that_was_shown_is_approved(furnished):
    page = visit("merge_requests")
    with furnished.store.write() as conn:
        conn.execute(merge_requests.update().values(head="f" * 40))
    assert "Nothing was changed" in text(press(page, "Run this commit"))
    press(page, "Run this commit")
    assert list_merge_requests(furnished, SYSTEM).items[0].approved_commit == "f" * 40


def test_the_smaller_actions_take_effect(furnished):
    press(visit("notifications"), "Replay")
    assert list_events(furnished, SYSTEM).items == []
    assert "No open known issues" in text(press(visit("known_issues"), "Close issue"))
    page = press(fill(visit("tests?test=1"), Why="It wobbles"), "Quarantine")
    assert show_test(furnished, SYSTEM, 1).test.quarantine_reason == "It wobbles"
    assert "In quarantine" not in text(press(page, "End quarantine"))
    page = press(visit("machines?machine=local-4"), "Drain")
    assert get_machine(furnished, SYSTEM, "local-4").state == "offline"
    press(page, "Clean and return")
    assert get_machine(furnished, SYSTEM, "local-4").state != "offline"
    press(visit("batches?batch=4"), "Cancel the batch")
    assert get_batch(furnished, SYSTEM, 4).cancelled_by
    assert "Submitted 1 batch" in text(press(visit("batches"), "Run now"))


def test_a_merge_request_is_retested(furnished):
    with furnished.store.write() as conn:
        conn.execute(merge_requests.update().values(stage="failed", submission_id=2))
        conn.execute(batches.update().filter_by(id=2).values(outcome="failed", origin="merge_request"))
    page = visit("merge_requests?merge_request=1")
    assert "What failed Cause Tests Diagnosis KeyError" in text(page)
    assert "What failed" not in text(press(page, "Retest"))
    assert show_merge_request(furnished, SYSTEM, 1).stage == "new"
    assert "None is at this stage" in text(pick(visit("merge_requests"), "View", "failed"))


def test_a_destination_is_replayed_a_codemap_saved_and_a_quarantine_renewed(furnished):
    assert "Replaying 1 notification" in text(press(visit("notifications"), "Replay all"))
    assert "On the way" in text(visit("notifications?event=1"))

    with furnished.store.write() as conn:
        conn.execute(tasks.update().values(state="succeeded"))
    assert "Saved as codemaps/2.md" in text(press(visit("tasks?task=2"), "Save as knowledge"))
    assert MARK in (knowledge_folder(furnished, "db") / "codemaps/2.md").read_text()

    page = press(fill(visit("tests?test=1"), Why="It wobbles"), "Quarantine")
    assert "It ends in 3d . It wobbles" in text(press(fill(page, For=3 * 86400), "Quarantine"))


def test_a_suite_is_submitted_preserved_cancelled_and_run_again(furnished):
    sha = get_batch(furnished, SYSTEM, 1).commit
    page = fill(visit("batches"), Commit=sha, Tests="test_a\n\n test_b ")
    assert "Submitted 1 batch" in text(press(page, "Submit"))
    [batch] = list_batches(furnished, SYSTEM, limit=1).items
    assert batch.commit == sha
    advance(furnished, batch.id, Step.ADMIT)

    page = visit(f"batches?batch={batch.id}")
    assert "will be preserved" in text(
        press(fill(page, **{"Why are": "A core dump", "For": 3600}), "Preserve")
    )
    assert get_hold(furnished, SYSTEM, batch.id).reason == "A core dump"

    press(fill(visit(f"batches?submission={batch.submission_id}"), Why="A slip"), "Cancel all its batches")
    advance(furnished, batch.id)
    assert get_batch(furnished, SYSTEM, batch.id).state == "cancelled"
    assert f"#{batch.id}" in text(pick(visit("batches"), "State", "cancelled"))
    assert "No batch matches" in text(visit("batches?suite=another"))

    press(visit(f"batches?batch={batch.id}"), "Rerun")
    [again] = list_batches(furnished, SYSTEM, limit=1).items
    assert (again.origin, again.commit) == ("rerun", sha)


def test_results_are_filtered_and_searched(yard):
    night(yard, crashed("test_red"), passed("test_green"))
    with signed_in(yard):
        for page in (
            pick(visit("batches?batch=1"), "Status", "passed"),
            drawn(fill(visit("batches?batch=1"), Search="GREEN")),
            drawn(fill(visit("tests"), Search="green")),
        ):
            assert ("::test_green" in text(page), "::test_red" in text(page)) == (True, False)


def test_files_past_their_retention_are_not_offered(make_yard):
    yard = make_yard(archive={"retention": "1d"})
    add_batch(yard, log="a line", finished_at=yard.store.now() - 2 * 86400)
    with signed_in(yard):
        assert text(visit("batches?batch=1&tab=Files")).count("Download") == 1
        expire(yard)
        for tab in ("Files", "Logs"):
            assert "Its files have expired" in text(visit(f"batches?batch=1&tab={tab}"))


def test_a_long_trace_shows_its_latest_steps_until_asked_for_all(yard):
    step = {**vars(queue_diagnosis(yard)), "at": 0, "kind": "state", "agent": "", "body": "", "data": {}}
    with yard.store.write() as conn:
        conn.execute(traces.insert(), [step | {"nonce": str(n), "title": f"Step {n}."} for n in range(201)])
    with signed_in(yard):
        page = visit("tasks?task=1")
        assert "Step 0." not in text(page)
        assert "Step 0." in text(drawn(page.toggle[0].set_value(True)))


def test_a_notifications_page_shows_what_it_said(yard):
    where = "http://127.0.0.1/batches?batch=1"
    with yard.store.write() as conn:
        publish(
            conn,
            Key("batch", 1, 1, "hold.began"),
            "db",
            vars(Notice("db", "Held", "Until noon", where)),
            ["a:b"],
        )
        publish(
            conn, Key("batch", 1, 1, "batch.finished"), "db", {"outcome": "failed", "link": where}, ["a:b"]
        )
    with signed_in(yard):
        assert f"Until noon {where}" in text(visit("notifications?event=1"))
        assert '"outcome": "failed"' in text(visit("notifications?event=2"))


def test_insights_cover_the_chosen_days_and_project(yard):
    night(yard, passed("test_a"))
    with yard.store.write() as conn:
        conn.execute(intakes.update().values(at=yard.store.now() - 20 * 86400))
    with signed_in(yard):
        assert "No batch has ended" in text(page := visit("insights"))
        assert "Pass rate 100%" in text(pick(page, "Period", 30))
        assert "No batch has ended" in text(drawn(fill(page, Project="web")))


def test_a_large_pool_is_chosen_and_its_timeline_paged(make_yard):
    yard = make_yard(pools={"local": {"machines": 1}, "rack": {"machines": 41}})
    with signed_in(yard):
        page = drawn(fill(visit("machines"), Pool="rack"))
        assert markup(pick(page, "Period", 168)).count('class="lane"') == 40
        assert markup(drawn(page.get("pagination")[0].set_value(2))).count('class="lane"') == 1
