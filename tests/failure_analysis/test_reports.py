import gzip
import json
from dataclasses import astuple

import pytest
from hypothesis import given
from hypothesis import strategies as st

from failure_analysis.reports.cases import MAX_TEXT
from failure_analysis.reports.reading import read_reports

JUNIT = """<?xml version="1.0" encoding="UTF-8"?>
<testsuites><testsuite name="outer"><testsuite name="inner">
  <testcase name="plain" time="1,234.5"/>
  <testcase classname="c" name="twin"/>
  <testcase classname="c" name="twin"><failure message="no">trace é</failure>
    <error message="teardown"/></testcase>
  <testcase classname="c" name="off" status="notrun"/>
  <testcase classname="c" name="retried"><flakyFailure message="once">
    <stackTrace>at x</stackTrace></flakyFailure></testcase>
  <testcase classname="c" name="ctest" status="fail"><failure/>
    <system-out>it printed this</system-out></testcase>
</testsuite></testsuite></testsuites>
"""
TAP = """TAP version 14
1..4
ok 1 - opens
# Subtest: pager
    ok 1 - reads
    not ok 2 - writes
      ---
      message: 'the page is torn'
      stack: |
        not ok 9 - this is only text
      ...
    1..2
not ok 2 - pager
not ok 3 - vacuum # TODO next year
ok 4 - issue \\# 7 # SKIP no disk
"""


def events(*rows):
    return "".join(json.dumps({"Package": "db", "Action": action, **rest}) + "\n" for action, rest in rows)


GO = events(
    ("run", {"Test": "TestA"}),
    ("pass", {"Test": "TestA", "Elapsed": 0.5}),
    ("run", {"Test": "TestHang"}),
    ("output", {"Test": "TestHang", "Output": "=== RUN   TestHang\n"}),
    ("output", {"Test": "TestHang", "Output": "panic: test timed out after 1s\n"}),
    ("fail", {}),
)


@pytest.fixture
def read(tmp_path):
    def read(content, name="report.xml"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_reports([tmp_path / name])

    return read


def test_junit_dialects(read):
    found = read(JUNIT)
    plain, _, twin, _, retried, ctest = found.cases
    assert astuple(found.counts) == (3, 1, 1, 1)
    assert (plain.id, plain.duration) == ("inner::plain", 1234.5)
    assert (twin.message, twin.text) == ("no", "trace é")
    assert (retried.reran, retried.message) == (True, "once")
    assert ctest.text == "it printed this"


def test_a_suite_that_failed_to_start_is_an_error(read):
    passes = '<testcase name="t"/>' * 9_000
    found = read(f'<testsuite name="s"><error message="no database"/>{passes}</testsuite>')
    assert (found.counts.passed, found.cases[-1].id, found.cases[-1].message) == (
        9_000,
        "s::[suite failed]",
        "no database",
    )


def test_tap_with_subtests_and_directives(read):
    found = read(TAP, "db.tap")
    assert [(case.name, case.status) for case in found.cases] == [
        ("opens", "passed"),
        ("pager > reads", "passed"),
        ("pager > writes", "failed"),
        ("vacuum", "skipped"),
        ("issue # 7", "skipped"),
    ]
    assert (found.cases[2].message, found.problems) == ("the page is torn", [])


def test_tape_s_assertions_are_named_by_their_tests(read):
    failure = "not ok 2 should be strictly equal\n  ---\n    expected: 55\n    actual:   '55'\n  ...\n"
    found = read(f"TAP version 13\n# flags\nok 1 should be strictly equal\n# nums\n{failure}1..2\n", "t.tap")
    assert [(case.name, case.message) for case in found.cases] == [
        ("flags > should be strictly equal", ""),
        ("nums > should be strictly equal", "expected 55, actual '55'"),
    ]


def test_coloured_tap(read):
    assert read(TAP.replace("not ok 2", "\x1b[31mnot ok\x1b[0m 2"), "t.tap") == read(TAP, "t.tap")


def test_go_tests_cut_short_and_packages_that_do_not_build(read):
    build = [("build-output", {"Package": "", "ImportPath": "wal", "Output": "wal.go:3: undefined: x\n"})]
    found = read(GO + events(*build, ("fail", {"Package": "wal", "FailedBuild": "wal"})), "go.json")
    assert [(case.id, case.status, case.text) for case in found.cases] == [
        ("db::TestA", "passed", ""),
        ("db::TestHang", "errored", "panic: test timed out after 1s"),
        ("wal::[build failed]", "errored", "wal.go:3: undefined: x"),
    ]


SAVED_AS = {
    "gzip": lambda text: gzip.compress(text.encode()),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "blank first line": lambda text: b"\n" + text.encode(),
}


@pytest.mark.parametrize("saved", SAVED_AS)
@pytest.mark.parametrize("text", [JUNIT, TAP, GO], ids=["junit", "tap", "go"])
def test_how_a_file_was_saved_makes_no_difference(read, text, saved):
    assert read(SAVED_AS[saved](text), "report.txt") == read(text, "report.txt")


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (JUNIT[:-30], "truncated or malformed XML"),
        (gzip.compress(JUNIT.encode())[:-20], "truncated or malformed gzip"),
        (GO[:-9], "truncated or malformed JSON on line 6"),
        ("", "the file is empty"),
        ("<html><body>502</body></html>", "its root element is <html>"),
        (
            '<!DOCTYPE t [<!ENTITY e "x">]><testsuite><testcase name="&e;"/></testsuite>',
            "declares XML entities",
        ),
    ],
)
def test_a_broken_report_is_named_and_has_no_passes(read, content, reason):
    found = read(content)
    assert reason in str(found.problems[0])
    assert "report.xml" in str(found.problems[0])
    assert (found.counts.passed, found.sound) == (0, False)


@pytest.mark.parametrize("text", ["1..3\nok 1\nok 2\n", "ok 1\nok 2\n", "1..2\nok 1\nBail out! No disk\n"])
def test_tap_that_stops_early_is_no_pass(read, text):
    found = read(text, "t.tap")
    assert (len(found.problems), found.sound) == (1, False)


def test_an_entity_reads_no_file(read, tmp_path):
    (tmp_path / "private").write_text("classified")
    head = f'<!DOCTYPE t [<!ENTITY e SYSTEM "file://{tmp_path}/private">]>'
    found = read(f'{head}<testsuite><testcase name="t"><failure>&e;</failure></testcase></testsuite>')
    assert found.problems
    assert "classified" not in str(found)


def test_a_huge_failure_keeps_its_first_and_last_lines(read):
    [case] = read(f"<testcase name='t'><failure>first\n{'x' * 11_000_000}\nlast</failure></testcase>").cases
    assert (case.text[:5], case.text[-4:]) == ("first", "last")
    assert len(case.text) <= MAX_TEXT


def test_a_folder_gives_its_reports_once_and_passes_over_the_rest(tmp_path):
    (tmp_path / "deep").mkdir()
    files = {
        "deep/a.xml": JUNIT,
        "b.xml": JUNIT[:200],
        "pom.xml": "<project/>",
        "build.log": "ok  \tdb\t0.1s\n",
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    found = read_reports([tmp_path, tmp_path / "deep/a.xml"])
    assert (found.counts.total, [problem.file for problem in found.problems]) == (
        6,
        [str(tmp_path / "b.xml")],
    )


@given(st.sampled_from([JUNIT, TAP, GO]), st.integers(0, 600))
def test_no_cut_report_reads_as_sound(tmp_path_factory, text, cut):
    file = tmp_path_factory.mktemp("cut") / "report"
    file.write_text(text[: min(cut, text.rstrip().rindex("\n"))])
    assert read_reports([file]).problems


def test_the_command_groups_masks_and_warns(cli, tmp_path):
    token = "ghp_" + "a1" * 18
    (tmp_path / "a.xml").write_text(JUNIT.replace('message="no"', f'message="refused {token}"'))
    (tmp_path / "b.xml").write_text(JUNIT[:200])
    done = cli("triage", tmp_path, "--json")
    output = json.loads(done.stdout)
    assert (done.returncode, output["counts"]) == (0, {"passed": 3, "failed": 1, "errored": 1, "skipped": 1})
    assert {cluster["title"]: cluster["tests"] for cluster in output["clusters"]} == {
        "refused ***": ["c::twin"],
        "it printed this": ["c::ctest"],
    }
    assert "b.xml: truncated" in done.stderr


@pytest.mark.parametrize("name", ["missing.xml", "cut.xml"])
def test_the_command_refuses_input_with_nothing_sound(cli, tmp_path, name):
    (tmp_path / "cut.xml").write_text(JUNIT[:200])
    done = cli("triage", name, "--json")
    assert (done.returncode, done.stdout) == (2, "")
    assert name in done.stderr
