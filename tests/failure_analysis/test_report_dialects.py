"""What runners write when a run goes wrong, retries a test, or has two tests of one name."""

import json

import pytest

from failure_analysis.reports.namesakes import may_be_one_file
from failure_analysis.reports.reading import read_reports
from failure_analysis.triage import triage_reports


@pytest.fixture
def read(tmp_path):
    def read(content, name="t.xml"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_reports([tmp_path / name])

    return read


def statuses(found):
    return [(case.name, case.status) for case in found.cases]


def titles(found):
    return {test: cause.title for cause in triage_reports(found).clusters for test in cause.tests}


def case(name, inside="", **attributes):
    written = " ".join(f'{key}="{value}"' for key, value in ({"classname": "c"} | attributes).items())
    return f'<testcase name="{name}" {written}>{inside}</testcase>'


def not_run(name, why):
    return case(name, f'<skipped message="{why}"/>', classname=name, status="notrun")


FAILURE = '<failure message="torn page"/>'
GTEST = {"status": "run", "result": "completed", "time": "0"}
JUNIT = {
    "a count that no test shows": (
        f'<testsuites failures="1"><testsuite failures="1">{case("a")}</testsuite></testsuites>',
        [("a", "passed"), ("[suite failed]", "errored")],
    ),
    "a count on the root alone": (
        f'<testsuites errors="2"><testsuite>{case("a")}</testsuite></testsuites>',
        [("a", "passed"), ("[suite failed]", "errored")],
    ),
    "a count that an inner suite shows": (
        f'<testsuite failures="3"><testsuite failures="3">{case("a", FAILURE)}</testsuite></testsuite>',
        [("a", "failed")],
    ),
    "a count of a forgiven failure": (
        f'<testsuite failures="1">{case("a", "<flakyFailure/>")}</testsuite>',
        [("a", "passed")],
    ),
    "Node's parent that fails alone": (
        f"<testsuites><testsuite>{case('a')}</testsuite><!-- fail 1 --></testsuites>",
        [("a", "passed"), ("[suite failed]", "errored")],
    ),
    "Node's todo": (
        f"""<testsuites failures="1">{case("a", '<skipped type="todo"/>' + FAILURE)}</testsuites>""",
        [("a", "skipped")],
    ),
    "CTest": (
        f"<testsuite>{not_run('a', 'Required Files Missing')}{not_run('b', 'Fixture dependency failed')}"
        f"{not_run('c', 'SKIP_REGULAR_EXPRESSION_MATCHED')}</testsuite>",
        [("a", "errored"), ("b", "errored"), ("c", "skipped")],
    ),
    "pytest interrupted": (
        f'<testsuite name="pytest">{case("a")}<testcase time="0.1"/></testsuite>',
        [("a", "passed"), ("[run stopped]", "errored")],
    ),
    "googletest": (
        '<testsuites timestamp="2030-02-03T04:05:06.789">'
        + case("a", timestamp="1969-12-31T19:00:00.000", **GTEST)
        + case("b", timestamp="2030-02-03T04:05:06.790", **GTEST)
        + case("c", status="run", result="skipped")
        + "</testsuites>",
        [("a", "skipped"), ("b", "passed"), ("c", "skipped")],
    ),
    "googletest on a board with no clock": (
        f"<testsuites>{case('a', timestamp='1970-01-01T00:00:41.120', **GTEST)}</testsuites>",
        [("a", "passed")],
    ),
    "control characters": (
        f"<testsuite>{case('a', '<system-out>&#x1B;[1m\0\a&#8;</system-out>')}"
        f"{case('b', FAILURE)}</testsuite>",
        [("a", "passed"), ("b", "failed")],
    ),
    "titles that are reused": (
        f"<testsuite>{case('adds up', FAILURE)}{case('adds up')}</testsuite>",
        [("adds up", "failed"), ("adds up", "passed")],
    ),
}


@pytest.mark.parametrize("dialect", JUNIT)
def test_junit_is_read_as_its_runner_means_it(read, dialect):
    text, expected = JUNIT[dialect]
    found = read(text)
    assert (statuses(found), found.problems) == (expected, [])


def test_an_aborted_suite_is_titled_by_its_output(read):
    found = read('<testsuite name="s" errors="1"><system-err>OSError: no socket</system-err></testsuite>')
    assert titles(found) == {"s::[suite failed]": "OSError: no socket"}


def test_failures_beyond_a_flaw_are_kept(read):
    found = read(
        f"<testsuite>{case('a', '<system-out>1 < 2 & 3</system-out>')}{case('b', FAILURE)}</testsuite>"
    )
    assert (statuses(found), found.problems[0].malformed) == ([("b", "failed")], True)


def test_attempts_that_pytest_lists_as_passes(read):
    listed = case("t[1]") + case("u") + case("t[1]") + case("u", FAILURE) + case("v")
    found = read(f'<testsuite name="db" tests="3" failures="1">{listed}</testsuite>')
    assert [(each.name, each.status, each.reran, each.also_passed) for each in found.cases] == [
        ("t[1]", "passed", True, False),
        ("u", "failed", True, False),
        ("v", "passed", False, False),
    ]


def test_a_retried_method_is_one_test_whose_failure_stands(read):
    [test] = read(f"<testsuite>{case('syncs()', FAILURE) * 2}{case('syncs()')}</testsuite>").cases
    assert (test.status, test.also_passed, test.message) == ("failed", True, "torn page")


def test_namesakes_are_told_by_file_or_suite(read):
    files = case("a", FAILURE, file="/w/7/x/db.js") + case("a", file="/w/7/y/db.js")
    suites = "".join(f'<testsuite name="{name}">{case("b")}</testsuite>' for name in ("arm", "x86"))
    found = read(f"<testsuites>{files}{suites}{case('c', file='z.js')}</testsuites>")
    labels = ["x/db.js > c::a", "y/db.js > c::a", "arm > c::b", "x86 > c::b", "c::c"]
    assert [each.label for each in found.cases] == labels


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        ("/ci/job-1/db.test.js", "/home/ada/shop/db.test.js", True),
        ("/srv/ci/job-1/db.test.js", "/srv/ci/job-2/db.test.js", True),
        ("/tmp/tmpabc/test/db.js", r"C:\ci\test\db.js", True),
        ("../src/db_test.cc", "/b/9/src/db_test.cc", True),
        ("/ci/a.test.js", None, True),
        ("/ci/a.test.js", "/ci/b.test.js", False),
        ("a/db_test.cc", "b/db_test.cc", False),
        ("/srv/ci/cart/db.test.js", "/srv/ci/user/db.test.js", False),
        ("/1/packages/cart/test/db.js", "/2/packages/user/test/db.js", False),
    ],
)
def test_a_file_is_known_wherever_its_checkout_lies(one, other, same):
    assert may_be_one_file(one, other) is same


@pytest.mark.parametrize(
    ("lines", "duration"),
    [
        ("ok 1         - wal                   120 ms\nnot ok 2     + vacuum                 9 ms", 0.12),
        ("ok 1 - wal  120 ms\nnot ok 2 + vacuum  1200 ms", 0.12),
        ("ok 1 wal in 120ms\nnot ok 2 vacuum in 1003ms # timeout after 1s", 0.12),
        ("ok 1 wal (120ms)\nnot ok 2 vacuum # exit=139", 0.12),
        ("ok 1 wal\nnot ok 2 vacuum # TIMEOUT 45 seconds", 0),
    ],
)
def test_a_tap_name_has_nothing_that_changes_from_run_to_run(read, lines, duration):
    found = read(f"{lines}\n1..2\n", "t.tap")
    assert (statuses(found), found.cases[0].duration) == ([("wal", "passed"), ("vacuum", "failed")], duration)


def test_a_time_that_only_some_names_have_is_part_of_them(read):
    assert read("1..2\nok 1 replies in 5ms\nok 2 starts\n", "t.tap").cases[0].name == "replies in 5ms"


@pytest.mark.parametrize(
    ("text", "sound"),
    [
        ("1..2\nok 2\nok 1\n", True),
        ("1..1\nok 1\n1..2\nok 1\nok 2\n", True),
        ("1..2\nok 1\nok 1\n", False),
        ("1..2\nok 1\nok 3\n", False),
        ("1..1\n    1..2\n    ok 1\nok 1\n", False),
    ],
)
def test_each_planned_tap_test_must_report(read, text, sound):
    assert read(text, "t.tap").sound is sound


def test_tap_subtests_in_braces(read):
    inner = "    not ok 1 - tree\n    {\n        not ok 1 - splits\n        1..1\n    }\n    1..1\n"
    found = read(f"not ok 1 - index # time=3ms {{\n{inner}}}\nok 2 - parses {{\n1..2\n", "t.tap")
    assert (statuses(found), found.problems) == (
        [("index > tree > splits", "failed"), ("parses {", "passed")],
        [],
    )


KTAP = """KTAP version 1
1..2
  KTAP version 1
  # Subtest: heap
  1..3
  # warming up
  ok 1 grows
  # the top was 7
  not ok 2 pops
  # no memory is left
  not ok 3 merges
not ok 1 heap
# selftests: net: ping
# # sent three packets
# ok 1 v4
# # no route to the peer
# not ok 2 v6
not ok 2 ping # exit=1
"""


@pytest.mark.parametrize(
    "stamp",
    [
        "",
        "[   12.345678] ",
        "<6>[ 1.5][   T42] ",
        "[Tue Feb  3 04:05:06 2030] ",
        "Feb  3 04:05:06 m1 kernel: ",
    ],
)
def test_the_kernel_s_output_comes_before_its_result(read, stamp):
    found = read("".join(stamp + line for line in KTAP.splitlines(keepends=True)), "k.log")
    assert (found.counts.passed, found.problems) == (1, [])
    assert titles(found) == {
        "k::heap > pops": "the top was 7",
        "k::heap > merges": "no memory is left",
        "k::ping": "no route to the peer",
    }


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le", "utf-16-be"])
def test_a_report_s_encoding_makes_no_difference(read, encoding):
    tap = "1..2\nok 1 - Größe prüfen\nnot ok 2 - café\n# the price was 3 €, not “4”\n"
    for text, name in ((tap, "t.tap"), (f"<testsuite>{case('Größe prüfen', FAILURE)}</testsuite>", "t.xml")):
        assert read(text.encode(encoding), name) == read(text, name)


def test_stray_bytes_in_output_change_no_name(read):
    assert read("1..1\nok 1 - Größe\n".encode() + b"# \xff\xfe\xc3\n", "t.tap").cases[0].name == "Größe"


def go(*rows):
    """Each row is an action, then a test or "-", then any output."""
    split = ([*row.split(" ", 2), ""] for row in rows)
    events = (
        {"Action": a, "Package": "db", "Test": t.strip("-"), "Output": f"{o}\n"} for a, t, o, *_ in split
    )
    return "".join(json.dumps(event) + "\n" for event in events)


def test_go_forgives_a_failure_only_when_the_failures_alone_ran_again(read):
    first = ("pass TestA", "output TestB too slow", "fail TestB")
    for rest, status in (
        (("fail -", "pass TestB", "pass -"), "passed"),
        (("pass TestA", "pass TestB", "fail -"), "failed"),
        (("fail -", "pass TestA", "pass TestB", "pass -"), "failed"),
    ):
        steady, flaky = read(go(*first, *rest), "go.json").cases
        assert (steady.reran, flaky.status, flaky.also_passed, flaky.text) == (
            False,
            status,
            True,
            "too slow",
        )


def test_only_the_go_benchmark_that_was_cut_short_is_red(read):
    done = ("run BenchmarkA", "run BenchmarkA/big", "output BenchmarkA/big BenchmarkA/big\t 9\t 5.0 ns/op")
    found = read(go(*done, "run BenchmarkB", "output BenchmarkB panic: no heap", "fail -"), "go.json")
    assert (found.counts.passed, titles(found)) == (2, {"db::BenchmarkB": "panic: no heap"})


def test_a_go_timeout_is_the_cause_of_all_that_it_ends(read):
    waiting = ("run TestA", "pause TestA", "run TestB", "pause TestB", "cont TestB", "output TestB dialling")
    dump = (
        "panic: test timed out after 9s\n\trunning tests:\n\t\tTestC (9s)\n\n"
        "goroutine 5 [chan receive]:\ntesting.(*T).Parallel(0x1)\n\t/go/src/testing/testing.go:9 +0x1\n"
        "db.TestA(0x1)\n\t/w/db_test.go:4 +0x1\n\n"
        "goroutine 6 [select]:\ndb.TestC(0x2)\n\t/w/db_test.go:20 +0x1"
    )
    found = read(go(*waiting, "run TestC", f"output TestC {dump}", "fail -"), "go.json")
    assert statuses(found) == [("TestA", "skipped"), ("TestB", "errored"), ("TestC", "errored")]
    [cause] = triage_reports(found).clusters
    assert cause.title == "Hang in db.TestC, db_test.go:20, during TestC: timed out after 9s"


def test_a_go_subtest_has_its_own_panic(read):
    found = read(go("fail TestA/big", "output TestA panic: torn", "fail TestA", "fail -"), "go.json")
    assert [each.text for each in found.cases] == ["panic: torn"] * 2
