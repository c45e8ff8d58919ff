"""Failures as the runners of several languages print them."""

import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from failure_analysis.grouping.grouping import group
from failure_analysis.grouping.signatures import signature, signatures
from failure_analysis.grouping.templates import templates
from failure_analysis.reports.cases import Case, Status
from tests.support.nights import crashed, night


def failed(name, text, message="", classname="suite"):
    return Case(classname, name, Status.FAILED, message=message, text=text)


def grouped(*cases):
    return sorted(sorted(member.case.name for member in each.members) for each in group(signatures(cases)))


def java(name, error, *frames, cause=""):
    stack = [
        *frames,
        f"db.PagerTest.{name}(PagerTest.java:{len(name) * 7})",
        "java.lang.Thread.run(Thread.java:8)",
    ]
    text = "\n\tat ".join([error, *stack]) + cause
    return failed(name, text, error.partition(": ")[2], "db.PagerTest")


def jest(name, error, *frames):
    stack = [
        *frames,
        f"Object.<anonymous> (/ci/src/cart.test.js:{len(name) * 7}:5)",
        "run (/ci/node_modules/jest/a.js:1:1)",
    ]
    return failed(name, "\n    at ".join([error, *stack]))


def go_panic(name, error, function, place):
    text = f"""panic: {error} [recovered]

goroutine {len(name)} [running]:
testing.tRunner.func1.2({{0x5a, 0xc0}})
\t/usr/local/go/src/testing/testing.go:1545 +0x238
example.org/db.{function}(0xc000{len(name)})
\t/ci/db/{place} +0x1d
example.org/db.{name}(0x0)
\t/ci/db/db_test.go:{len(name) * 7} +0x25"""
    return failed(name, text)


PRIMARY = {
    "junit, wrapped": (
        java(
            "opens",
            "java.lang.RuntimeException: no start",
            "db.Boot.run(Boot.java:3)",
            cause="\nCaused by: java.io.IOException: disk full\n\tat db.Wal.append(Wal.java:9)\n\t... 3 more",
        ),
        "IOException: disk full",
        "Wal.java:9 in Wal.append",
    ),
    "junit, assertion": (
        java(
            "sums",
            "java.lang.AssertionError: expected:<3> but was:<4>",
            "org.junit.Assert.fail(Assert.java:89)",
        ),
        "AssertionError: expected:<3> but was:<4>",
        "PagerTest.java:28 in PagerTest.sums",
    ),
    "jest": (
        jest("adds", "Error: \x1b[2mexpect(\x1b[22mreceived).toBe(expected)\n\nExpected: 3\nReceived: 4"),
        "Error: expect(received).toBe(expected) Expected: 3 Received: 4",
        "cart.test.js:28 in Object.<anonymous>",
    ),
    "node": (
        jest(
            "adds",
            "AssertionError [ERR_ASSERTION]: Expected values to be strictly deep-equal:\n"
            "+ actual - expected\n\n  {\n    id: 1,\n+   sum: 4\n-   sum: 3\n  }",
        ),
        "AssertionError: Expected values to be strictly deep-equal: + sum: 4 - sum: 3",
        "cart.test.js:28 in Object.<anonymous>",
    ),
    "go, panic": (
        go_panic("TestGet", "runtime error: integer divide by zero", "Mean", "stats.go:12"),
        "Panic in db.Mean, stats.go:12: runtime error: integer divide by zero",
        "stats.go:12 in db.Mean",
    ),
    "go, panic in the test": (
        go_panic("TestGet", "runtime error: index out of range", "first", "db_test.go:12"),
        "Panic in db.first, db_test.go:12: runtime error: index out of range",
        "db_test.go:12 in db.first",
    ),
    "go, testify": (
        failed(
            "TestSum",
            "db_test.go:9: \n\tError Trace:\t/ci/db/db_test.go:9\n\tError:      \tNot equal: \n"
            "\t\texpected: 3\n\t\tactual  : 4\n\tTest:       \tTestSum",
        ),
        "Error: Not equal: expected: 3 actual : 4 Test: TestSum",
        "db_test.go:9",
    ),
    "go, logged": (
        failed("TestSum", "db_test.go:5: starting server\n    db_test.go:9: got 4, want 3"),
        "got 4, want 3",
        "db_test.go:9",
    ),
    "rust": (
        failed("parse", "thread 'parse' panicked at src/lexer.rs:41:9:\nattempt to subtract with overflow"),
        "attempt to subtract with overflow",
        "lexer.rs:41",
    ),
    "googletest": (
        failed(
            "Add", "math_test.cc:12\nValue of: Add(1, 2)\n  Actual: 4", "math_test.cc:12\nValue of: Add(1, 2)"
        ),
        "Value of: Add(1, 2) (Actual: 4)",
        "math_test.cc:12",
    ),
    "unittest": (
        failed(
            "test_a",
            'Traceback (most recent call last):\n  File "tests/t.py", line 3, in test_a\n'
            "    go()\n"
            '  File "db/io.py", line 8, in go\n    open(p)\n    ^^^^^^^\n'
            "OSError: [Errno 28] No space left",
        ),
        "OSError: [Errno 28] No space left",
        "io.py:8 in go",
    ),
    "doctest": (
        failed(
            "db.mean",
            "004 >>> mean([1, 3])\nExpected:\n    2\nGot:\n    3\n\n/ci/db/stats.py:4: DocTestFailure",
            "004 >>> mean([1, 3])\nExpected:\n    2\nGot:\n    3",
        ),
        "Expected: 2 Got: 3",
        "stats.py:4",
    ),
    "dotnet": (
        failed(
            "Pays", "System.NullReferenceException: Not set.\n   at Shop.Till.Pay() in /ci/Till.cs:line 30"
        ),
        "NullReferenceException: Not set.",
        "Till.cs:30 in Till.Pay",
    ),
}


@pytest.mark.parametrize("runner", PRIMARY)
def test_the_primary_error_and_its_place_are_found(runner):
    case, title, place = PRIMARY[runner]
    assert (signature(case).title, signature(case).place) == (title, place)


@pytest.mark.parametrize(
    "teardown",
    [
        "\nERROR teardown: connection closed",
        "\n\tSuppressed: java.io.IOException: closed\n\t\tat db.Pool.close(Pool.java:5)"
        "\n\tCaused by: x.YError: z",
        "\n\nDuring handling of the above exception, another exception occurred:\n"
        "tests/conftest.py:9: in teardown\n    pool.close()\nE   OSError: connection closed",
    ],
)
def test_a_shared_teardown_line_links_nothing(teardown):
    make = crashed if "During" in teardown else lambda name, error, _: failed(name, error)
    cases = [
        make("test_a", "KeyError: 'page'", "db/pager.py:4: in get\n    pages[key]"),
        make("test_b", "ValueError: bad year", "db/dates.py:9: in parse\n    date(year)"),
        make("test_c", "KeyError: 'page'", "db/pager.py:4: in get\n    pages[key]"),
    ]
    for case in cases:
        case.text += teardown
    first, second = group(signatures(cases))
    assert (first.lead.title, len(first.members), second.lead.title) == (
        "KeyError: 'page'",
        2,
        "ValueError: bad year",
    )
    assert "same primary error" in first.why


def test_pytests_second_listing_for_a_failed_teardown_is_no_cause():
    teardown = crashed("test_a", "OSError: closed", "tests/conftest.py:9: in db\n    pool.close()")
    teardown.message = 'failed on teardown with "OSError: closed"'
    assert grouped(crashed("test_a"), teardown) == [["test_a"]]


def test_one_exception_in_two_places_is_two_causes():
    null = "java.lang.NullPointerException"
    assert grouped(
        java("reads", null, "db.Pager.get(Pager.java:4)"),
        java("scansAll", null, "db.Pager.get(Pager.java:4)", "db.Scan.next(Scan.java:2)"),
        java("writes", null, "db.Wal.append(Wal.java:9)"),
    ) == [["reads", "scansAll"], ["writes"]]


def test_an_assertion_in_an_inherited_junit_test_is_a_check_and_no_crash():
    frames = "org.junit.Assert.fail(Assert.java:89)", "db.PagerTestCase.sums(PagerTestCase.java:7)"
    assert signature(java("sums", "java.lang.AssertionError: expected:<3> but was:<4>", *frames)).is_check


def test_values_do_not_split_a_cause_but_error_codes_do():
    def request(name, text):
        return jest(name, f"HttpError: {text}", "send (/ci/src/http.js:8:3)")

    assert grouped(
        request("a", "status 503 from 10.0.0.1:8080 after 31ms, id 9f3a77c2"),
        request("b", "status 503 from 10.0.0.7:9090 after 7ms, id 0b11e2d4"),
        request("c", "status 404 from 10.0.0.1:8080 after 31ms, id 9f3a77c2"),
    ) == [["a", "b"], ["c"]]


@pytest.mark.parametrize("root", ["/opt/hostedtoolcache/go/1.22.1/x64/src/", "/opt/go/libexec/src/", ""])
def test_go_panics_are_placed_in_the_product_wherever_go_is_installed(root):
    def panic(name, function, place):
        case = go_panic(name, "strings: negative Repeat count", function, place)
        inlined = f"strings.Repeat(...)\n\t{root}strings/strings.go:5\nexample.org/db.{function}"
        case.text = case.text.replace("/usr/local/go/src/", root)
        case.text = case.text.replace(f"example.org/db.{function}", inlined)
        return case

    cases = [panic("TestPad", "Pad", "src/text/pad.go:3"), panic("TestRule", "Rule", "table.go:8")]
    assert [signature(case).place for case in cases] == ["pad.go:3 in db.Pad", "table.go:8 in db.Rule"]


def test_a_go_parent_goes_with_its_failed_subtest():
    child = failed("TestSum/negative", "sum_test.go:9: got 4, want 3")
    other = go_panic("TestGet", "assignment to entry in nil map", "Put", "map.go:3")
    assert grouped(child, failed("TestSum", ""), other) == [["TestGet"], ["TestSum", "TestSum/negative"]]


def test_an_assertion_librarys_own_words_link_nothing():
    def check(file, name, got, wanted):
        text = f"AssertionError: Expected values to be strictly equal:\n+ actual - expected\n\n+ '{got}'"
        text += f"\n- '{wanted}'\n    at Context.<anonymous> (test/{file}.js:{len(name)}:5)"
        return failed(name, text)

    money = [check("money", f"should round {coin}", "down", "up") for coin in ("cents", "pence", "yen")]
    others = [
        check("names", "should keep accents", "Zoe", "Zoë"),
        check("dates", "should leap", "Mar", "Feb"),
    ]
    crashes = [jest(name, "TypeError: no cart", "total (/ci/src/cart.js:1:1)") for name in ("adds", "pays")]
    assert sorted(map(len, grouped(*money, *others, *crashes))) == [1, 1, 2, 3]


def test_failures_that_say_nothing_are_not_lumped_together():
    cases = [failed("a", ""), failed("b", ""), failed("c", "", "exit code 1"), failed("d", "", "exit code 1")]
    assert len(grouped(*cases)) == 4


def test_one_fault_met_with_different_values_is_one_cause():
    def call(name, kind):
        error = f"TypeError: attribute name must be string, not '{kind}'"
        return crashed(name, error, "db/rows.py:12: in get_value\n    return getattr(key, row)")

    cases = call("test_dump_dict", "dict"), call("test_dump_point", "Point"), crashed("test_fetch")
    assert grouped(*cases) == [["test_dump_dict", "test_dump_point"], ["test_fetch"]]


@pytest.mark.parametrize("size", [300, 3000])
def test_five_causes_among_tests_that_all_look_alike(size):
    def case(number):
        name, check = f"test_query_{number}", "tests/test_db.py:9: in check\n    assert ok, why"
        return [
            crashed(name),
            crashed(name, f"TimeoutError: lock {number} is held", "db/lock.py:5: in take\n    self.wait()"),
            crashed(name, f"AssertionError: checksum mismatch on page {number}", check),
            crashed(name, f"AssertionError: replica lags by {number} seconds", check),
            crashed(name, f"assert {number} == 7", check),
        ][number % 5]

    found = grouped(*map(case, range(size)))
    assert sorted(sorted({int(name.split("_")[2]) % 5 for name in names}) for names in found) == [
        [n] for n in range(5)
    ]


@pytest.mark.parametrize("size", [30, 400, 401, 2000])
def test_a_word_that_varies_splits_no_cause_at_any_size(size):
    def case(number):
        table = "".join(chr(97 + int(digit)) for digit in str(number))
        error, where = [
            (
                f"StorageError: no table named {table} is open",
                "db/open.py:5: in find\n    raise StorageError",
            ),
            (f"StorageError: page of {table} has a bad sum", "db/page.py:8: in read\n    raise StorageError"),
            (f"AssertionError: replica of {table} lags", "tests/checks.py:9: in check\n    assert ok, why"),
        ][number % 3]
        return crashed(f"test_{number}", error, where)

    groups = group(signatures([*map(case, range(size))]))
    assert sorted([*{int(m.case.name[5:]) % 3 for m in each.members}] for each in groups) == [[0], [1], [2]]
    assert any("say “StorageError: no table named … is open”" in each.why for each in groups)


def test_unlike_messages_from_one_helper_are_not_folded():
    said = [
        f"{part} {part}x is {part}y" for part in ("disk", "page", "lock", "log", "sum", "key", "row", "map")
    ]
    assert templates(said) == {each: each for each in said}


def test_a_small_cause_is_still_joined_among_hundreds_of_others():
    lone = [crashed(f"test_{n}", f"Fault{n}Error: no", f"db/part{n}.py:3: in f\n    g()") for n in range(420)]
    pair = [
        crashed(f"test_{kind}", f"TypeError: name must be string, not '{kind}'") for kind in ("dict", "set")
    ]
    found = grouped(*lone, *pair)
    assert ["test_dict", "test_set"] in found and len(found) == 421


def test_shards_of_one_night_join_by_likeness(yard):
    def wrong(name, key):
        return crashed(name, f"KeyError: '{key}'")

    [first] = night(yard, wrong("test_fetch_row", "row"), commit="c1", shard=1)
    [second] = night(yard, wrong("test_fetch_page", "page"), commit="c1", shard=2)
    assert second.id == first.id


def test_the_order_of_failures_makes_no_difference():
    cases = [case for case, _, _ in PRIMARY.values()] + [
        crashed(f"test_{n}", f"KeyError: '{n}'") for n in "abc"
    ]
    assert grouped(*cases) == grouped(*random.Random(1).sample(cases, len(cases)))


PIECES = [
    "E   ",
    "\n",
    "a.py:1: ",
    "in f",
    "Caused by: ",
    'File "',
    "Traceback (most recent call last)",
    " at ",
    ">",
    "X",
]


@given(
    st.lists(st.lists(st.sampled_from(PIECES) | st.text(max_size=5), max_size=12).map("".join), max_size=5)
)
def test_any_failures_are_each_in_exactly_one_group(texts):
    names = grouped(*(failed(f"t{number}", text, text[:9]) for number, text in enumerate(texts)))
    assert sorted(name for each in names for name in each) == [f"t{number}" for number in range(len(texts))]
