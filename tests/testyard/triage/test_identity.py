"""Which results are one test's, and that a test keeps its history when its stored name changes."""

from dataclasses import replace

from sqlalchemy import func, select

from failure_analysis.reports.cases import Case, Status
from failure_analysis.reports.namesakes import tell_apart
from failure_analysis.reports.tap import read_tap
from tests.support.nights import DEVELOPER, crashed, night, passed
from testyard.triage.quarantine import quarantine_test
from testyard.triage.results import list_tests
from testyard.triage.tables import results, tests


def runs(yard):
    """How many results each test has."""
    query = select(tests.c.name, func.count(results.c.batch_id)).outerjoin(
        results, results.c.test_id == tests.c.id
    )
    with yard.store.read() as conn:
        return sorted(map(tuple, conn.execute(query.group_by(tests.c.id, tests.c.name))))


def flaky(yard):
    return [test.name for test in list_tests(yard, DEVELOPER, flaky=True).items]


def saves(file, status=Status.PASSED, suite=""):
    return Case("test", "saves", status, file=file, suite=suite, message="lost" * (status is Status.FAILED))


def together(*cases):
    tell_apart(cases)
    return cases


def test_namesakes_stay_two_tests_however_they_are_sharded(any_yard):
    night(any_yard, saves("/w/1/cart.js", Status.FAILED), commit="c1")
    night(any_yard, saves("/w/2/user.js"), commit="c1")
    night(any_yard, *together(saves("/w/3/user.js"), saves("/w/3/cart.js")), commit="c2")
    night(any_yard, saves("/w/4/user.js"), commit="c3")
    night(any_yard, saves("/w/5/cart.js"), commit="c3")
    assert runs(any_yard) == [("cart.js > test::saves", 3), ("user.js > test::saves", 3)]
    assert flaky(any_yard) == []

    night(any_yard, saves("/elsewhere/cart.js"), commit="c1")
    assert flaky(any_yard) == ["cart.js > test::saves"]


def test_a_namesake_s_pass_on_rerun_makes_no_flake(yard):
    both = together(saves("cart.js", Status.FAILED), saves("user.js"))
    night(yard, *both, reruns=both)
    assert flaky(yard) == []


def test_a_failure_that_stands_is_flaky_if_an_attempt_passed(yard):
    night(yard, replace(crashed("test_a"), reran=True, also_passed=True), passed("test_b"))
    assert flaky(yard) == ["tests.test_db::test_a"]


def test_a_test_that_gains_a_scope_keeps_its_history_and_quarantine(yard):
    night(yard, saves("cart.js", Status.FAILED), commit="c1")
    [old] = list_tests(yard, DEVELOPER).items
    quarantine_test(yard, DEVELOPER, old.id, version=0, owner="dev", reason="racy", seconds=60)
    night(yard, *together(saves("user.js"), saves("cart.js", Status.FAILED)), commit="c2")
    [new] = list_tests(yard, DEVELOPER, quarantined=True).items
    assert (new.id, new.name) == (old.id, "cart.js > test::saves")
    assert runs(yard) == [("cart.js > test::saves", 2), ("user.js > test::saves", 1)]


def test_tap_tests_stored_with_their_durations_become_one_test(any_yard):
    def stored(*named):
        return [Case("t", name, status, message="torn") for name, status in named]

    night(any_yard, *stored(("wal     12 ms", Status.FAILED), ("ping", Status.PASSED)), commit="c1")
    night(
        any_yard, *stored(("+ wal    130 ms", Status.FAILED), ("ping # exit=1", Status.FAILED)), commit="c2"
    )
    night(any_yard, *read_tap(["1..2", "ok 1 - wal     7 ms", "ok 2 ping"], "t"), commit="c2")
    assert runs(any_yard) == [("t::ping", 3), ("t::wal", 3)]
    assert sorted(flaky(any_yard)) == ["t::ping", "t::wal"]
