"""Comparing runs, commits and branches, and whether a branch can be released."""

import json
from dataclasses import replace

import pytest

from failure_analysis.diagnosis import Verdict
from failure_analysis.reports.cases import Status
from tests.support.git_project import GitProject
from tests.support.nights import DEVELOPER as DEV
from tests.support.nights import add_batch, crashed, night, overflowed, passed
from testyard.batches.creation import add_test_list
from testyard.batches.queries import list_batches
from testyard.batches.states import Outcome
from testyard.insights.branches import list_branches, show_branch
from testyard.insights.comparison import compare
from testyard.insights.differences import Change
from testyard.insights.runs import pass_rates, pass_rates_by_branch
from testyard.triage.details import get_cluster
from testyard.triage.intake import BatchFailure
from testyard.triage.night import night_at_a_glance
from testyard.triage.verdicts import give_verdict
from testyard_base.errors import BadInput, NotFound

CRASH = BatchFailure(Outcome.FAILED, "killed by signal 11")


def run(yard, *cases, only=None, **columns):
    with yard.store.write() as conn:
        test_list_id = add_test_list(conn, only, 2)
    outcome = "failed" if any(case.red for case in cases) or "failure" in columns else "passed"
    return night(yard, *cases, outcome=outcome, test_list_id=test_list_id, **columns)


def changes(yard, a, b):
    found = compare(yard, DEV, a, b)
    named = {kind.value: [each.test.partition("::")[2] for each in getattr(found, kind)] for kind in Change}
    return {kind: names for kind, names in named.items() if names}


def test_every_kind_of_change_by_run_commit_tag_and_branch(any_yard, tmp_path):
    project = GitProject(tmp_path / "db")
    old, middle, new = (project.commit({"db.py": str(number)}) for number in range(3))
    project.git("tag", "v1", old)
    place = {"repository": str(project.folder)}
    before = [passed("breaks"), crashed("mends"), crashed("stays"), crashed("goes"), crashed("skips")]
    run(any_yard, *before, passed("drags", 2), passed("tiny", 0.01), commit=old, branch="release", **place)
    after = [overflowed("breaks"), passed("mends"), crashed("stays"), overflowed("comes")]
    skipped = replace(passed("skips"), status=Status.SKIPPED)
    run(any_yard, *after, skipped, passed("drags", 9), passed("tiny", 0.5), commit=new, **place)

    for a, b in (("release", "main"), ("1", "run:2"), (old[:8], new), ("v1", "branch:main")):
        assert changes(any_yard, a, b) == {
            "newly_failing": ["breaks", "comes"],
            "still_failing": ["stays"],
            "no_result": ["skips"],
            "fixed": ["mends"],
            "added": ["comes"],
            "removed": ["goes"],
            "slower": ["drags"],
        }
    found = compare(any_yard, DEV, "release", "main")
    assert [(each.newly_failing, each.still_failing, each.fixed) for each in found.causes] == [
        (2, 0, 0),
        (0, 1, 1),
    ]
    assert [each.commit for each in found.ranges[0].commits] == [new, middle]
    assert compare(any_yard, DEV, "main", "release").ranges[0].behind == 2
    with pytest.raises(NotFound, match="no suite has run"):
        compare(any_yard, DEV, middle, "main")


def test_what_did_not_run_is_never_fixed_nor_removed(any_yard):
    run(any_yard, passed("a"), crashed("b"), passed("c"), commit="c1")
    run(any_yard, passed("a"), failure=CRASH, commit="c2")
    run(any_yard, passed("a"), only=["a"], commit="c3")
    run(any_yard, *map(passed, "abc"), machine_problems=["clock skew"], commit="c4")
    run(any_yard, passed("other"), suite="other", commit="c5")
    add_batch(any_yard, commit="c6", outcome="build_failed")
    add_batch(any_yard, commit="c7", state="running")

    lost = {commit: changes(any_yard, "c1", commit) for commit in ("c2", "c3", "c4", "c5", "c6", "c7")}
    assert {commit: "".join(each.pop("no_result")) for commit, each in lost.items()} == {
        "c2": "bc",
        "c3": "b",
        "c5": "b",
        **dict.fromkeys(("c4", "c6", "c7"), "abc"),
    }
    assert not any(lost.values())
    crashed_run = compare(any_yard, DEV, "c1", "c2")
    assert (crashed_run.causes[0].stopped, crashed_run.gaps[0].why) == (["unit"], "stopped early")


def test_a_pass_in_another_configuration_or_on_a_rerun_fixes_nothing(yard):
    for commit, arm in (("c1", crashed("a")), ("c2", crashed("a"))):
        run(yard, arm, commit=commit, cell={"cpu": "arm"}, configuration="arm")
        x86 = passed("a") if commit == "c2" else arm
        run(yard, x86, commit=commit, cell={"cpu": "x86"}, submission_id=int(commit[1]))
    run(yard, passed("a"), only=["a"], commit="c2", cell={"cpu": "arm"}, configuration="arm", origin="rerun")
    [test] = compare(yard, DEV, "c1", "c2").still_failing
    assert (test.configurations, test.flaky) == (["cpu=arm"], True)
    assert changes(yard, "c1", "c2") == {"still_failing": ["a"]}


def test_a_branch_is_its_latest_whole_run_and_the_partial_ones_since(yard):
    run(yard, crashed("a"), crashed("b"), crashed("gone"), commit="c1")
    run(yard, crashed("a"), crashed("b"), commit="c2")
    run(yard, passed("a"), only=["a"], commit="c3")
    run(yard, passed("b"), commit="m1", origin="merge_request")
    run(yard, passed("b"), commit="c3", origin="upload", trusted=False)
    add_batch(yard, commit="c4", state="running")
    assert changes(yard, "1", "main") == {"still_failing": ["b"], "fixed": ["a"], "removed": ["gone"]}
    assert [gap.why for gap in compare(yard, DEV, "1", "main").gaps] == ["has results from commit c2"]


def test_uploaded_shards_count_together_and_the_command_prints_the_contract(yard, cli):
    for commit, second in (("abcd1", crashed("b")), ("abcd2", passed("b"))):
        run(yard, crashed("a"), commit=commit, origin="upload")
        run(yard, second, commit=commit, origin="upload")
    printed = json.loads(cli("compare", "abcd1", "main", "--json").stdout)
    assert [
        [each["test"] for each in printed[kind]] for kind in ("newly_failing", "fixed", "still_failing")
    ] == [
        [],
        ["tests.test_db::b"],
        ["tests.test_db::a"],
    ]
    with pytest.raises(BadInput, match="several commits"):
        compare(yard, DEV, "abcd", "main")
    with pytest.raises(NotFound, match="'mian'"):
        compare(yard, DEV, "mian", "main")


def test_a_branch_is_ready_when_its_tip_has_run_and_every_cause_is_reviewed(any_yard, tmp_path):
    def blockers():
        report = show_branch(any_yard, DEV, "db", "main")
        found = [f"{row.suite} {row.gap}" for row in report.suites if row.gap] + [
            "cause"
        ] * report.needs_person
        assert report.ready == (not found)
        return found

    project = GitProject(tmp_path / "db")
    place = {"repository": str(project.folder), "commit": project.commit({"db.py": "1"})}
    run(any_yard, overflowed("a"), **place)
    [cause] = run(any_yard, crashed("b"), suite="soak", **place)
    run(any_yard, overflowed("a"), branch="release", **place)
    assert blockers() == ["cause", "cause"]

    give_verdict(any_yard, DEV, cause.id, get_cluster(any_yard, DEV, cause.id).version, Verdict.TEST_BUG)
    place["commit"] = project.commit({"db.py": "2"})
    assert blockers() == ["soak has not run", "unit has not run", "cause"]
    run(any_yard, passed("a"), **place)
    run(any_yard, crashed("b"), only=["b"], suite="soak", **place)
    assert blockers() == ["soak ran only some tests"]
    run(any_yard, crashed("b"), suite="soak", **place)
    assert blockers() == []

    report = show_branch(any_yard, DEV, "db", "main")
    assert [[cell.status for cell in row.cells] for row in report.suites] == [
        ["failed"] * 2,
        ["passed", "failed"],
    ]
    assert ([each.id for each in report.causes], [each.id for each in report.fixed]) == ([cause.id], [1])
    listed = list_branches(any_yard, DEV)
    assert [(each.branch, each.open, each.needs_person) for each in listed] == [
        ("main", 1, 0),
        ("release", 1, 1),
    ]


def test_the_night_counts_each_test_once_and_what_was_fixed(any_yard):
    run(any_yard, crashed("a"), overflowed("b"), passed("c"), commit="c1")
    run(any_yard, crashed("a"), passed("b"), passed("c"), commit="c2")
    run(any_yard, crashed("a"), passed("b"), passed("c"), commit="r1", branch="release")
    whole, release = (night_at_a_glance(any_yard, DEV, branch=name) for name in (None, "release"))
    assert (whole.counts.failed, whole.counts.passed, whole.fixed, whole.needs_person) == (2, 1, 1, 1)
    assert (release.counts.failed, release.counts.passed, release.fixed, release.new) == (1, 2, 0, 1)

    assert [batch.id for batch in list_batches(any_yard, DEV, branch="release").items] == [3]
    assert pass_rates(any_yard, DEV, branch="main").whole == pass_rates_by_branch(any_yard, DEV)["main"]
    assert pass_rates(any_yard, DEV, branch="main").whole.failed == 3
