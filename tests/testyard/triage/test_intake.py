import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
from sqlalchemy import func, select

from failure_analysis.diagnosis import Diagnosis, Verdict
from failure_analysis.reports.cases import Case, Status
from tests.support.nights import add_batch, clusters_of, crashed, night, overflowed, passed
from testyard.batches.states import Outcome
from testyard.triage import tables
from testyard.triage.context import cluster_context
from testyard.triage.diagnoses import record_diagnosis
from testyard.triage.history import past_durations
from testyard.triage.intake import BatchFailure, take_in
from testyard.triage.standings import standings
from testyard_base.masking import Masker


def rows(yard, table):
    with yard.store.read() as conn:
        return conn.execute(select(func.count()).select_from(table)).scalar()


def standing(yard, cluster):
    with yard.store.read() as conn:
        return {each.branch: each for each in standings(conn, cluster.id)}


def test_two_causes_make_two_diagnosed_clusters(any_yard):
    big, small = night(any_yard, crashed("test_a"), overflowed("test_b"), crashed("test_c"), passed("test_d"))
    assert (big.title, big.tests) == ("KeyError: 'page'", ["tests.test_db::test_a", "tests.test_db::test_c"])
    assert small.tests == ["tests.test_db::test_b"]
    assert (big.source, big.diagnosis.model, big.wants_agent) == ("rules", None, True)


def test_a_cluster_is_new_then_ongoing_then_fixed_then_returned(any_yard):
    night(any_yard, passed("test_a"), commit="c1")
    [first] = night(any_yard, crashed("test_a"), commit="c2")
    moved = crashed("test_a", where="db/pager.py:55: in fetch\n    return self.pages[key]")
    [second] = night(any_yard, moved, commit="c3")
    assert (first.mark, second.mark, second.id) == ("new", "ongoing", first.id)
    main = standing(any_yard, first)["main"]
    assert (main.last_good_commit, main.first_bad_commit) == ("c1", "c2")

    night(any_yard, passed("test_other"), commit="c4")
    assert standing(any_yard, first)["main"].mark == "ongoing"
    night(any_yard, passed("test_a"), commit="c5")
    assert standing(any_yard, first)["main"].fixed_commit == "c5"

    [third] = night(any_yard, crashed("test_a"), commit="c6")
    main = standing(any_yard, first)["main"]
    assert (third.id, third.mark, third.episode) == (first.id, "returned", 2)
    assert (main.last_good_commit, main.first_bad_commit) == ("c5", "c6")


def test_branches_and_configurations_are_tracked_apart(yard):
    [cluster] = night(yard, crashed("test_a"), commit="c1", configuration="arm")
    night(yard, passed("test_a"), commit="c2", configuration="x86")
    night(yard, passed("test_a"), commit="c3", configuration="arm", origin="merge_request")
    [other] = night(yard, crashed("test_a"), commit="r1", branch="release")
    assert (other.id, other.mark) == (cluster.id, "new")
    assert {name: each.mark for name, each in standing(yard, cluster).items()} == {
        "main": "new",
        "release": "new",
    }


def test_a_late_batch_of_an_older_commit_does_not_undo_a_fix(yard):
    [cluster] = night(yard, crashed("test_a"), commit="c1")
    slow = add_batch(yard, commit="c2")
    night(yard, passed("test_a"), commit="c3")
    take_in(yard, slow, [crashed("test_a")])
    assert standing(yard, cluster)["main"].mark == "fixed"


def test_batches_that_finish_together_share_their_clusters(any_yard):
    ids = [add_batch(any_yard, commit="c1", shard=shard) for shard in range(6)]
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda i: take_in(any_yard, i, [crashed(f"test_{i}"), overflowed("test_same")]), ids))
    assert rows(any_yard, tables.clusters) == 2
    assert rows(any_yard, tables.tests) == 7


@pytest.mark.parametrize("crash_at", range(1, 8))
def test_a_crash_in_any_transaction_is_mended_by_a_repeat(yard, crash_at):
    cases = [crashed("test_a"), *(passed(f"test_{i}") for i in range(5_100))]
    batch_id, calls = add_batch(yard), iter(range(1, 100))

    def guard(conn):
        if next(calls) == crash_at:
            raise TimeoutError

    with pytest.raises(TimeoutError):
        take_in(yard, batch_id, cases, guard=guard)
    assert rows(yard, tables.intakes) == rows(yard, tables.sightings)
    assert take_in(yard, batch_id, cases) == take_in(yard, batch_id, cases)
    counted = (tables.results, tables.tests, tables.failures, tables.diagnoses)
    assert [rows(yard, table) for table in counted] == [5_101, 5_101, 1, 1]


def test_failed_builds_cluster_by_their_logs(any_yard):
    def build(error, suite):
        log = f"cc -c pager.c\n{error}\nmake: *** [Makefile:4: all] Error 1\n"
        return night(any_yard, failure=BatchFailure(Outcome.BUILD_FAILED, "exit 2"), log=log, suite=suite)[0]

    first = build("pager.c:10:3: error: 'page' undeclared", "unit")
    assert first.title == "Build failed: pager.c:10:3: error: 'page' undeclared"
    assert first.diagnosis.evidence[0].file == "m1/test.log"
    assert build("pager.c:12:3: error: 'page' undeclared", "soak").id == first.id
    assert build("wal.c:7:1: error: expected ';' before '}' token", "unit").id != first.id


def test_a_file_that_crashed_is_fixed_only_once_its_own_tests_run(any_yard):
    [cluster] = night(
        any_yard, Case("db.test.js", "[file failed]", Status.ERRORED, text="SIGSEGV"), commit="c1"
    )
    night(any_yard, Case("other.test.js", "opens", Status.PASSED), commit="c2")
    assert standing(any_yard, cluster)["main"].mark != "fixed"
    night(any_yard, Case("db.test.js", "opens", Status.PASSED), commit="c3")
    assert standing(any_yard, cluster)["main"].mark == "fixed"


def test_a_timeout_is_fixed_by_a_run_that_ends(yard):
    [cluster] = night(yard, failure=BatchFailure(Outcome.TIMED_OUT, "it ran for more than 10m"), commit="c1")
    night(yard, passed("test_a"), commit="c2")
    assert standing(yard, cluster)["main"].mark == "fixed"


def test_what_fails_on_a_broken_machine_is_one_cluster_and_no_flake(yard):
    fault = BatchFailure(Outcome.INFRASTRUCTURE_ERROR, "m1: the disk is full")
    [cluster] = night(yard, crashed("test_a"), overflowed("test_b"), failure=fault, commit="c1")
    night(yard, passed("test_a"), passed("test_b"), commit="c1")
    assert len(cluster.tests) == 2
    assert rows(yard, tables.flaky_tests) == 0


def test_flaky_means_both_results_on_one_commit_and_configuration(any_yard):
    night(any_yard, crashed("test_a"), commit="c1")
    night(any_yard, passed("test_a"), commit="c2")
    night(any_yard, passed("test_a"), commit="c1", configuration="arm")
    night(any_yard, passed("test_a"), commit="c1", machine_problems=["clock skew"])
    night(any_yard, crashed("test_twin"), passed("test_twin"), commit="c1")
    assert rows(any_yard, tables.flaky_tests) == 0

    night(any_yard, passed("test_a"), commit="c1", origin="rerun")
    assert rows(any_yard, tables.flaky_tests) == 1
    assert clusters_of(any_yard, 1)[0].flaky


def test_a_failure_that_follows_one_machine_is_put_down_to_it(any_yard):
    for machine, case in (("m7", crashed("test_a")), ("m2", passed("test_a")), ("m7", crashed("test_a"))):
        found = night(any_yard, case, commit="c1", machine=machine, log="running\n")
    assert (found[0].diagnosis.verdict, "m7" in found[0].diagnosis.summary) == ("infrastructure", True)


def test_titles_are_short(yard):
    reason = (
        f"m1 is unhealthy: tee: {'/volumes' * 9}/journal: No space left on device (the probe ended with 1)"
    )
    [fault] = night(yard, failure=BatchFailure(Outcome.INFRASTRUCTURE_ERROR, reason))
    [hang] = night(yard, failure=BatchFailure(Outcome.TIMED_OUT, "timed out after 15 s"))
    assert fault.title == "Infrastructure: m1 is unhealthy: tee: journal: No space left on device"
    assert hang.title == "unit timed out after 15 s"


def test_a_pass_on_rerun_is_diagnosed_flaky(yard):
    by_runner = replace(overflowed("test_b"), status=passed("").status, reran=True)
    found = night(yard, crashed("test_a"), by_runner, reruns=[passed("test_a")])
    assert [(each.flaky, each.diagnosis.verdict) for each in found] == [(True, "flaky")] * 2


def test_secrets_reach_no_table(yard):
    case = crashed("test_login[hunter2-secret]", "AuthError: hunter2-secret was refused")
    take_in(yard, add_batch(yard), [case], masker=Masker(["hunter2-secret"]))
    with yard.store.read() as conn:
        stored = str([conn.execute(select(table)).all() for table in tables.tests.metadata.tables.values()])
    assert "was refused" in stored
    assert "hunter2" not in stored


def test_durations_follow_the_branch_under_the_runners_ids(any_yard):
    for duration, origin in ((1, "plan"), (9, "plan"), (50, "merge_request")):
        cases = [passed("test_a", duration), passed(f"test_{origin}")]
        take_in(
            any_yard, add_batch(any_yard, origin=origin), cases, runner_id=lambda case: f"t.py::{case.name}"
        )
    with any_yard.store.read() as conn:
        assert past_durations(conn, "db", "unit") == {"t.py::test_a": 9, "t.py::test_plan": 1}


def test_a_conclusive_agent_report_stands_until_the_cluster_returns(yard):
    [cluster] = night(yard, crashed("test_a"), commit="c1")
    with yard.store.write() as conn:
        report = Diagnosis(verdict=Verdict.PRODUCT_BUG, summary="A page is dropped.", model="m")
        record_diagnosis(yard, conn, cluster.id, report, batch_id=1, attempt_id=5)
    [again] = night(yard, crashed("test_a"), commit="c2")
    assert (again.diagnosis, again.wants_agent) == (report, False)
    night(yard, passed("test_a"), commit="c3")
    assert night(yard, crashed("test_a"), commit="c4")[0].wants_agent


def test_the_context_has_the_last_passing_log_and_the_commit_range(any_yard):
    night(any_yard, passed("test_a"), commit="c1", log="all well\n")
    [cluster] = night(any_yard, crashed("test_a"), commit="c2", log="KeyError: 'page'\n")
    with any_yard.store.read() as conn:
        context = cluster_context(conn, cluster.id)
    assert [(log.key, log.last_passing_key) for log in context.logs] == [("2/test.log", "1/test.log")]
    assert (context.last_good_commit, context.first_bad_commit) == ("c1", "c2")
    assert context.tests[0].error == "KeyError: 'page'"


def test_a_green_batch_loads_no_numpy(yard):
    script = (
        "import sys; from testyard.installation import open_yard;"
        "from tests.support.nights import night, passed;"
        "night(open_yard(), passed('test_a')); sys.exit('numpy' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
