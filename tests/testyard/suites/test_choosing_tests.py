import pytest
from hypothesis import given
from hypothesis import strategies as st

from failure_analysis.reports.cases import Case, Status
from testyard.suites.runner_ids import runner_id, without_result
from testyard.suites.shards import split


def case(classname, name):
    return Case(classname, name, Status.PASSED)


@pytest.mark.parametrize(
    ("classname", "name", "expected"),
    [
        ("tests.test_a", "test_b[1.5-x/y::z]", "tests/test_a.py::test_b[1.5-x/y::z]"),
        ("Tests.test_a.TestB.TestInner", "test_c", "Tests/test_a.py::TestB::TestInner::test_c"),
        ("", "tests.test_broken", "tests/test_broken.py"),
    ],
)
def test_report_names_map_to_pytest_ids(classname, name, expected):
    assert runner_id("pytest", case(classname, name)) == expected


def test_a_file_or_function_is_answered_by_any_test_in_it_and_not_by_a_namesake():
    ran = [case("tests.test_a.TestB", "test_c[1]")]
    answered = ["tests", "./tests/test_a.py", "tests/test_a.py::TestB", "tests/test_a.py::TestB::test_c"]
    others = ["tests/test_", "tests/test_a.py::TestB::test_c[2]", "tests/test_a.py::TestB::test"]
    assert without_result("pytest", answered + others, ran) == others


@given(st.dictionaries(st.text(max_size=3), st.floats(0, 100), min_size=1), st.integers(1, 6), st.randoms())
def test_shards_hold_each_test_once_evenly_and_in_whatever_order_it_was_listed(durations, count, random):
    tests = list(durations)
    shards = split(tests, durations, count)

    assert sorted(test for shard in shards for test in shard) == sorted(tests)
    loads = [sum(durations[test] for test in shard) for shard in shards]
    assert max(loads) - min(loads) <= max(durations.values()) + 0.1
    assert all(shards) or len(tests) < count
    random.shuffle(tests)
    assert list(map(set, split(tests, durations, count))) == list(map(set, shards))
