"""What people do with clusters, known issues and quarantines."""

import pytest
from sqlalchemy import select

from failure_analysis.diagnosis import Verdict
from tests.support.nights import DEVELOPER as DEV
from tests.support.nights import add_batch, crashed, night, overflowed, passed
from testyard.core.actor import Actor, Role
from testyard.outbox.tables import outbox_events
from testyard.triage import tables
from testyard.triage.clusters import Seen
from testyard.triage.details import list_cluster_tests, list_sightings, show_cluster
from testyard.triage.duties import close_quiet_clusters, expire_quarantines
from testyard.triage.inbox import Filter, View, list_clusters
from testyard.triage.intake import take_in
from testyard.triage.known_issues import (
    close_known_issue,
    list_known_issues,
    preview_known_issue,
    save_known_issue,
)
from testyard.triage.night import night_at_a_glance
from testyard.triage.past_verdicts import search_verdicts
from testyard.triage.quarantine import end_quarantine, quarantine_test
from testyard.triage.results import list_results, list_test_runs, list_tests, show_test
from testyard.triage.split_and_merge import merge_clusters, split_cluster
from testyard.triage.verdicts import claim_cluster, give_verdict, give_verdicts, link_ticket
from testyard_base.errors import BadInput, Conflict, Forbidden

STRANGER = Actor("stranger", {"web": Role.MAINTAINER})


def now(yard, cluster):
    return show_cluster(yard, DEV, cluster.id).cluster


def inbox(yard, **where):
    return [cluster.id for cluster in list_clusters(yard, DEV, Filter(**where)).items]


def refused(name, port):
    error = f"ConnectionError: {port} refused the connection"
    return crashed(name, error, f"db/{port}.py:3: in connect_{port}\n    open_{port}()")


def test_the_inbox_puts_new_first_and_handled_last(any_yard):
    old, handled = night(any_yard, crashed("test_a"), crashed("test_b"), overflowed("test_c"), commit="c1")
    give_verdict(any_yard, DEV, handled.id, now(any_yard, handled).version, Verdict.TEST_BUG)
    found = night(
        any_yard, crashed("test_a"), overflowed("test_c"), refused("test_d", "wal"), passed("x"), commit="c2"
    )
    new = found[-1]
    night(any_yard, refused("test_e", "other"), origin="merge_request", suite="soak")

    assert inbox(any_yard) == [new.id, old.id, handled.id]
    assert inbox(any_yard, view=View.NEEDS_PERSON, text="keyerror", branch="main") == [old.id]
    assert inbox(any_yard, branch="release") == []
    first = list_clusters(any_yard, DEV, limit=2)
    assert [each.id for each in list_clusters(any_yard, DEV, cursor=first.next).items] == [handled.id]
    glance = night_at_a_glance(any_yard, DEV)
    assert (glance.batches, glance.counts.failed, glance.clusters, glance.new, glance.needs_person) == (
        2,
        4,
        3,
        1,
        2,
    )


def test_within_a_tier_the_larger_cluster_comes_first(yard):
    [large] = night(yard, crashed("test_a"), crashed("test_b"), suite="one")
    [small] = night(yard, overflowed("test_c"), suite="two")
    assert inbox(yard) == [large.id, small.id]


def test_another_projects_people_see_and_change_nothing(yard):
    [cluster] = night(yard, crashed("test_a"))
    give_verdict(yard, DEV, cluster.id, now(yard, cluster).version, Verdict.FLAKY)
    assert list_clusters(yard, STRANGER).items == list_tests(yard, STRANGER).items == []
    assert search_verdicts(yard, STRANGER, "KeyError") == []
    for use_case in (show_cluster, list_results, show_test, preview_known_issue, list_sightings):
        with pytest.raises(Forbidden):
            use_case(yard, STRANGER, 1)
    with pytest.raises(Forbidden):
        claim_cluster(yard, Actor("viewer", {"db": Role.VIEWER}), cluster.id, now(yard, cluster).version)


def test_a_stale_version_changes_nothing_even_in_bulk(any_yard):
    first, second = (now(any_yard, each) for each in night(any_yard, crashed("test_a"), overflowed("test_b")))
    claimed = claim_cluster(any_yard, DEV, second.id, second.version)
    with pytest.raises(Conflict, match="has changed"):
        give_verdicts(
            any_yard, DEV, [Seen(first.id, first.version), Seen(second.id, second.version)], Verdict.FLAKY
        )
    with pytest.raises(Conflict, match="dev has claimed"):
        claim_cluster(any_yard, Actor("other", DEV.roles), second.id, claimed.version)
    assert now(any_yard, first).source == "rules"


def test_verdicts_are_audited_and_searchable(any_yard):
    crash, dates = night(any_yard, crashed("test_a"), crashed("test_c"), overflowed("test_b"))
    give_verdict(
        any_yard, DEV, crash.id, now(any_yard, crash).version, Verdict.TEST_BUG, "The fixture evicts pages."
    )
    assert search_verdicts(any_yard, DEV, "year overflow") == []
    give_verdict(any_yard, DEV, dates.id, now(any_yard, dates).version)
    assert [(hit.cluster_id, hit.verdict) for hit in search_verdicts(any_yard, DEV, "evicted")] == [
        (crash.id, "test_bug")
    ]
    assert [hit.cluster_id for hit in search_verdicts(any_yard, DEV, "year overflow")] == [dates.id]
    assert [entry.action for entry in show_cluster(any_yard, DEV, dates.id).trail] == ["cluster.confirmed"]


def test_a_ticket_is_never_a_script(yard):
    [cluster] = night(yard, crashed("test_a"))
    with pytest.raises(BadInput, match="http"):
        link_ticket(yard, DEV, cluster.id, now(yard, cluster).version, "javascript:alert(1)")
    assert link_ticket(yard, DEV, cluster.id, now(yard, cluster).version, " DB-7 ").ticket == "DB-7"


def test_a_fixed_bug_that_returns_needs_a_person_again_but_a_flake_does_not(yard):
    found = night(yard, crashed("test_a"), overflowed("test_b"), commit="c1")
    bug, flake = sorted(found, key=lambda each: each.tests)
    give_verdict(yard, DEV, bug.id, now(yard, bug).version, Verdict.PRODUCT_BUG)
    give_verdict(yard, DEV, flake.id, now(yard, flake).version, Verdict.FLAKY)
    night(yard, passed("test_a"), passed("test_b"), commit="c2")
    assert inbox(yard) == []
    night(yard, crashed("test_a"), overflowed("test_b"), commit="c3")
    assert inbox(yard, view=View.NEEDS_PERSON) == [bug.id]


def test_a_known_issue_is_previewed_then_labels_later_nights(any_yard):
    [first] = night(any_yard, refused("test_a", "wal"), commit="c1")
    give_verdict(any_yard, DEV, first.id, now(any_yard, first).version, Verdict.INFRASTRUCTURE)
    second, unrelated = night(
        any_yard, refused("test_b", "pager"), refused("test_e", "pager"), overflowed("test_c"), commit="c2"
    )
    preview = preview_known_issue(any_yard, DEV, first.id, "connectionerror: * refused")
    assert [(match.cluster.id, match.labelled) for match in preview.matches] == [
        (first.id, True),
        (second.id, True),
    ]

    version = now(any_yard, first).version
    issue = save_known_issue(
        any_yard, DEV, first.id, version, "DB-1", "net", error="ConnectionError: * refused"
    )
    assert inbox(any_yard, view=View.NEEDS_PERSON) == [unrelated.id]
    [later] = night(any_yard, refused("test_d", "index"), commit="c3")
    assert (later.known_issue_id, later.wants_agent, later.diagnosis.verdict) == (
        issue.id,
        False,
        "infrastructure",
    )

    close_known_issue(any_yard, DEV, issue.id, issue.version)
    assert list_known_issues(any_yard, DEV).items == []
    assert set(inbox(any_yard, view=View.NEEDS_PERSON)) == {first.id, second.id, unrelated.id}
    assert night(any_yard, refused("test_d", "index"), commit="c4")[0].known_issue_id is None


@pytest.mark.parametrize(("error", "complaint"), [("*", "at least 4"), ("disk full", "matches no failure")])
def test_a_rule_that_matches_all_or_nothing_is_refused(yard, error, complaint):
    [cluster] = night(yard, crashed("test_a"))
    with pytest.raises(BadInput, match=complaint):
        save_known_issue(yard, DEV, cluster.id, now(yard, cluster).version, "DB-1", "dev", error=error)


def test_a_split_sticks_even_between_identical_failures(any_yard):
    cases = [crashed("test_a"), crashed("test_b"), crashed("test_c")]
    night(any_yard, *cases[:2], commit="c1")
    [cluster] = night(any_yard, *cases, commit="c2")
    moved = list_cluster_tests(any_yard, DEV, cluster.id).items[2]
    new = split_cluster(any_yard, DEV, cluster.id, now(any_yard, cluster).version, [moved.test_id])
    assert (new.tests, new.source, now(any_yard, cluster).tests) == (1, "rules", 2)
    assert show_cluster(any_yard, DEV, new.id).branches[0].first_bad_commit == "c2"
    later = night(any_yard, *cases, commit="c3")
    assert [(each.id, len(each.tests)) for each in later] == [(cluster.id, 2), (new.id, 1)]


def test_a_merge_sticks_and_old_links_still_lead_somewhere(any_yard):
    [kept] = night(any_yard, crashed("test_a"), commit="c1")
    _, gone = night(any_yard, crashed("test_a"), overflowed("test_b"), commit="c2")
    judged = give_verdict(any_yard, DEV, gone.id, now(any_yard, gone).version, Verdict.TEST_BUG)
    merged = merge_clusters(
        any_yard, DEV, kept.id, now(any_yard, kept).version, [Seen(gone.id, judged.version)]
    )
    assert (merged.tests, merged.verdict, now(any_yard, gone).id) == (2, "test_bug", kept.id)
    assert [each.id for each in night(any_yard, overflowed("test_z"), commit="c3")] == [kept.id]
    assert [each.tests for each in list_sightings(any_yard, DEV, kept.id).items] == [1, 2, 1]
    assert inbox(any_yard, view=View.ALL) == [kept.id]


def test_a_quarantine_excuses_known_failures_and_alerts_on_a_new_one(make_yard, store_url):
    hook = {"url": "http://127.0.0.1:1/", "secret": "env:X", "kinds": "test.*"}
    yard = make_yard(store=store_url, notifications={"webhooks": {"w": hook}})
    [cluster] = night(yard, crashed("test_a"), commit="c1")
    test = quarantine_test(yard, DEV, 1, 0, "dev", "It races with the flusher.")
    assert [each.id for each in list_tests(yard, DEV, quarantined=True).items] == [test.id]
    assert inbox(yard, view=View.NEEDS_PERSON) == []
    assert take_in(yard, add_batch(yard), [crashed("test_a")]).excused == 1
    assert take_in(yard, add_batch(yard), [overflowed("test_a")]).excused == 0
    with yard.store.read() as conn:
        assert conn.execute(select(outbox_events.c.kind)).scalars().all() == ["test.new_signature"]

    assert take_in(yard, add_batch(yard), [crashed("test_a")]).excused == 1
    assert cluster.id not in inbox(yard, view=View.NEEDS_PERSON)
    end_quarantine(yard, DEV, test.id, test.version)
    assert cluster.id in inbox(yard, view=View.NEEDS_PERSON)
    assert take_in(yard, add_batch(yard), [crashed("test_a")]).excused == 0


def test_quarantines_expire_and_unseen_clusters_go_quiet(yard):
    [cluster] = night(yard, crashed("test_a"))
    quarantine_test(yard, DEV, 1, 0, "dev", "It races.", seconds=60)
    with yard.store.write() as conn:
        conn.execute(tables.quarantines.update().values(until=1))
    expire_quarantines(yard)
    close_quiet_clusters(yard)
    assert inbox(yard, view=View.NEEDS_PERSON) == [cluster.id]
    with yard.store.write() as conn:
        conn.execute(tables.cluster_suites.update().values(last_seen=1))
    close_quiet_clusters(yard)
    assert (inbox(yard), now(yard, cluster).mark) == ([], "quiet")


def test_results_by_batch_and_by_test(any_yard):
    night(any_yard, passed("test_b"), crashed("test_a"), passed("test_c"), commit="c1")
    night(any_yard, passed("test_a"), commit="c1")
    assert [each.status for each in list_results(any_yard, DEV, 1).items] == ["failed", "passed", "passed"]
    assert [each.name[-1] for each in list_results(any_yard, DEV, 1, status="passed").items] == ["b", "c"]
    assert list_results(any_yard, DEV, 1, status="skipped").items == []
    [flaky] = list_tests(any_yard, DEV, flaky=True).items
    record = show_test(any_yard, DEV, flaky.id)
    assert (flaky.name, record.runs, record.failures, record.flakes) == ("tests.test_db::test_a", 2, 1, 1)
    assert [run.status for run in list_test_runs(any_yard, DEV, flaky.id).items] == ["passed", "failed"]
