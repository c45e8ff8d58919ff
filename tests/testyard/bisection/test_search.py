import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from testyard.bisection.record import Result
from testyard.bisection.search import Hints, decide


def search(run, commits=65, width=1, hints=None):
    runs, rounds = [], 0
    while isinstance(decision := decide(commits, runs, width, hints), list):
        assert 0 < len(set(decision)) == len(decision) <= width
        runs += [(at, run(at)) for at in decision]
        rounds += 1
    return decision, runs, rounds


def failing_from(culprit, before=0.0, after=1.0, seed=0):
    dice = random.Random(seed)
    return lambda at: Result.FAILED if dice.random() < (after if at >= culprit else before) else Result.PASSED


@given(st.integers(2, 300), st.integers(1, 7), st.data())
def test_a_steady_tests_culprit_is_found_and_confirmed_against_its_parent(commits, width, data):
    culprit = data.draw(st.integers(1, commits - 1))
    finding, runs, _ = search(failing_from(culprit), commits, width)
    assert list(finding.suspects) == [culprit]
    assert runs.count((culprit, Result.FAILED)) >= 2 <= runs.count((culprit - 1, Result.PASSED))


def test_idle_machines_save_rounds():
    assert search(failing_from(41), width=7)[2] * 2 <= search(failing_from(41))[2]


@pytest.mark.parametrize(("before", "after"), [(0.25, 1), (0, 0.6)])
def test_a_flaky_test_is_repeated_until_it_is_sure(before, after):
    found = [list(search(failing_from(at, before, after, at))[0].suspects) == [at] for at in range(1, 65, 2)]
    assert sum(found) >= 31


@pytest.mark.parametrize("rate", [0, 0.3, 1])
def test_nobody_is_blamed_for_what_old_and_new_commits_do_alike(rate):
    finding, _, _ = search(failing_from(30, rate, rate))
    assert not finding.suspects


@pytest.mark.parametrize("trouble", [Result.UNBUILDABLE, Result.UNCLEAR])
def test_untestable_commits_are_skipped_and_stay_suspects_beside_the_culprit(trouble):
    steady = failing_from(32)
    assert list(search(lambda at: trouble if 33 <= at < 50 else steady(at))[0].suspects) == [32]
    assert list(search(lambda at: trouble if at in (31, 32) else steady(at))[0].suspects) == [31, 32, 33]
    assert not search(lambda at: trouble, commits=5)[0].suspects


def ranked_first(commit):
    return Hints([0.95 * (at == commit) for at in range(1, 65)], passes=20)


def test_a_right_first_guess_costs_only_that_commit_and_its_parent():
    finding, runs, _ = search(failing_from(41), hints=ranked_first(41))
    assert list(finding.suspects) == [41]
    assert {at for at, _ in runs} == {40, 41}


@pytest.mark.parametrize("guess", [1, 40, 42, 64])
def test_a_wrong_guess_is_never_believed(guess):
    assert list(search(failing_from(41), hints=ranked_first(guess))[0].suspects) == [41]
    assert not search(failing_from(0), hints=ranked_first(guess))[0].suspects  # it now fails everywhere
