import pytest

from testyard_base.paths_of_tests import RUNNABLE_TESTS, belongs_to_tests, is_test_code


@pytest.mark.parametrize("pattern", RUNNABLE_TESTS)
def test_whatever_a_runner_collects_is_test_code(pattern):
    assert is_test_code("src/" + pattern.replace("*", "cart").replace("[jt]", "t"))


@pytest.mark.parametrize("path", ["conftest.py", "db/testdata/a.sql", "db/log-test.cc", "src/CartIT.java"])
def test_helpers_and_data_belong_to_the_tests(path):
    assert belongs_to_tests(path)


@pytest.mark.parametrize("path", ["src/latest.py", "contest/entry.go", "inspect.py"])
def test_a_word_that_only_holds_test_is_the_product(path):
    assert not belongs_to_tests(path)
