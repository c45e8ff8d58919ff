"""The bisections that nobody asks for. Their batches get made-up results, so no machine is needed."""

import pytest
from sqlalchemy import select

from tests.support.git_project import GitProject
from tests.support.nights import crashed, overflowed, passed
from tests.support.suites import write_suite
from testyard.batches.batch import load_setup
from testyard.batches.queries import list_batches
from testyard.batches.submit import Submission, submit
from testyard.batches.tables import batches
from testyard.bisection.actions import list_bisections, start_bisection, stop_bisection
from testyard.bisection.duties import carry_all_on, start_due
from testyard.core.actor import SYSTEM
from testyard.outbox.tables import outbox_events
from testyard.triage.clusters import load_cluster
from testyard.triage.details import list_cluster_tests, show_cluster
from testyard.triage.inbox import list_clusters
from testyard.triage.intake import take_in
from testyard.triage.verdicts import give_verdict


class Lab:
    """`breaks` gives each test the step from which it fails, and how."""

    def __init__(self, make_yard, folder, breaks, suite=None, **settings):
        told = {"recipients": {"lead": "env:LEAD"}, "maintainers": ["lead"]}
        self.yard, self.breaks = make_yard(notifications=told, **settings), breaks
        project = GitProject(folder / "db", {"step": "0"})
        write_suite(self.yard.settings.home / "suites", repository=str(project.folder), **suite or {})
        self.commits = [project.git("rev-parse", "HEAD")]
        self.night()
        self.commits += [project.commit({"step": str(step)}) for step in range(1, 9)]
        self.night()

    def night(self):
        submit(self.yard, SYSTEM, Submission("suite"))
        self.answer()

    def answer(self):
        waiting = [batch for batch in list_batches(self.yard, SYSTEM).items if not batch.ended]
        for batch in waiting:
            with self.yard.store.read() as conn:
                asked = load_setup(conn, batch.id).requested
            step = self.commits.index(batch.commit)
            cases = [fail(name) if step >= at else passed(name) for name, (at, fail) in self.breaks.items()]
            red = take_in(self.yard, batch.id, [c for c in cases if not asked or c.id in asked]).counts.red
            now = self.yard.store.now()
            done = {"state": "done", "step": "finished", "started_at": now - 60, "finished_at": now}
            with self.yard.store.write() as conn:
                ended = batches.update().filter_by(id=batch.id)
                conn.execute(ended.values(outcome="failed" if red else "passed", **done))
        return len(waiting)

    def prove(self):
        """Returns how many runs it took."""
        runs = idle = 0
        while idle < 2:
            start_due(self.yard)
            carry_all_on(self.yard)
            runs += (ran := self.answer())
            idle = 0 if ran else idle + 1
        return runs

    def culprits(self):
        return {
            self.commits.index(each.lead.commit): {
                test.name.partition("::")[2]
                for test in list_cluster_tests(self.yard, SYSTEM, each.id, 2).items
            }
            for each in list_clusters(self.yard, SYSTEM).items
            if each.lead and each.lead.proven
        }

    def alerts(self):
        with self.yard.store.read() as conn:
            return len(conn.scalars(select(outbox_events.c.id).filter_by(kind="bisection.found")).all())


@pytest.fixture
def lab(make_yard, tmp_path, monkeypatch):
    monkeypatch.delenv("TESTYARD_SELECTION__PROVE")
    return lambda *args, **kwargs: Lab(make_yard, tmp_path, *args, **kwargs)


ONE_CAUSE = {"test_a": (3, crashed), "test_b": (3, overflowed)}


def test_clusters_share_their_runs_and_then_their_culprit_whose_author_hears_once(lab, store_url):
    lab = lab(ONE_CAUSE, store=store_url)
    assert len(list_clusters(lab.yard, SYSTEM).items) == 2

    runs = lab.prove()

    assert lab.culprits() == {3: {"test_a", "test_b"}}
    assert [len(each.runs) for each in list_bisections(lab.yard, SYSTEM).items] == [runs, runs]
    assert lab.alerts() == 1
    assert {b.priority for b in list_batches(lab.yard, SYSTEM).items if b.origin == "bisection"} == {-1000}


def test_a_cluster_with_two_culprits_is_split_though_only_some_of_its_tests_are_bisected(lab):
    early, late = {f"test_a{n}" for n in range(10)}, {"test_b", "test_c"}
    lab = lab({name: (2 if name in early else 6, crashed) for name in sorted(early | late)})
    assert len(list_clusters(lab.yard, SYSTEM).items) == 1

    lab.prove()

    assert lab.culprits() == {2: early, 6: late}
    assert lab.alerts() == 2


def test_a_proof_leaves_a_cluster_that_a_person_has_judged_as_it_is(lab):
    lab = lab(ONE_CAUSE)
    judged = list_clusters(lab.yard, SYSTEM).items[0]
    give_verdict(lab.yard, SYSTEM, judged.id, judged.version)

    lab.prove()

    assert [each.lead.commit for each in list_clusters(lab.yard, SYSTEM).items] == [lab.commits[3]] * 2


def test_proof_waits_when_its_budget_is_spent_until_a_person_asks(lab):
    lab = lab(ONE_CAUSE, selection={"proof_budget": "90s"})

    assert lab.prove() == 2
    first, second = list_bisections(lab.yard, SYSTEM).items
    assert show_cluster(lab.yard, SYSTEM, first.cluster_id).context.lineup.culprit is None
    stop_bisection(lab.yard, SYSTEM, second.id)
    assert start_bisection(lab.yard, SYSTEM, first.cluster_id).id == first.id
    lab.prove()

    assert list(lab.culprits()) == [3]
    with lab.yard.store.read() as conn:
        assert load_cluster(conn, second.cluster_id).id == second.cluster_id


@pytest.mark.parametrize(
    "keys",
    [
        {"suite": {"bisect": False}},
        {"selection": {"prove": False}},
        {"pools": {"local": {"machines": 1, "provider": {"acquire": "true", "release": "true"}}}},
    ],
)
def test_proof_can_be_turned_off_and_rents_no_machine_unasked(lab, keys):
    lab = lab(ONE_CAUSE, **keys)
    assert (lab.prove(), list_bisections(lab.yard, SYSTEM).items) == (0, [])


def test_a_failure_is_recognised_on_commits_from_before_its_code_was_moved(lab):
    lab = lab({"test_a": (3, crashed)})
    lab.breaks["test_a"] = (3, lambda name: crashed(name, where="db/old.py:9: in get\n    return pages[key]"))

    lab.prove()

    assert lab.culprits() == {3: {"test_a"}}


def test_no_suspect_is_left_standing_once_the_good_commit_fails_too(lab):
    lab = lab({"test_a": (3, crashed)})
    assert show_cluster(lab.yard, SYSTEM, 1).context.lineup.suspects
    lab.breaks["test_a"] = (0, crashed)

    lab.prove()

    lineup = show_cluster(lab.yard, SYSTEM, 1).context.lineup
    assert (lineup.suspects, lineup.lead, lab.alerts()) == ([], None, 0)
    assert lineup.summary.startswith("No commit is to blame")
