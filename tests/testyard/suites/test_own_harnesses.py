"""Suites with no runner: judged by their exit status, or by patterns for what they print."""

import pytest

from failure_analysis.reports.cases import UnfinishedReport
from failure_analysis.reports.diffs import what_differs
from tests.support.suites import GREEN, RED, junit, write_suite
from tests.support.yards import archived, run_suite
from testyard.batches.files import list_files
from testyard.core.actor import SYSTEM
from testyard.pipeline import after_crash
from testyard.suites.files import load_suite
from testyard.suites.printed import OwnHarness, Printed
from testyard.triage.results import list_results
from testyard_base.errors import BadInput

RESULTS_ONLY = {
    "pass": r"^\[ok\]: (.+?) \((?P<ms>\d+) ms\)",
    "fail": r"^\[err\]: (.+) in tests/",
    "error": [r"^\[exception\]", r'^"test \{(.+?)\} \{'],
}
STARTS_TOO = {"start": r"^run (\S+)", "pass": r"^ok (\S+)", "fail": r"^not ok (\S+)"}


def read(patterns, text):
    return OwnHarness(Printed.model_validate(patterns)).read(text.split("\n"))


def run(yard, folder, command, **keys):
    (batch,) = run_suite(yard, write_suite(folder, command=command, **{"reports": None} | keys)).batches
    return batch, {result.name: result for result in list_results(yard, SYSTEM, batch.id).items}


def test_a_failure_gets_the_lines_after_it_and_a_crash_those_before_it():
    printed = """[ok]: get (1500 ms)
[err]: add in tests/a.tcl
Expected 2

crashed by signal: 11
[exception]: I/O error
"test {rename} {
    r rename a b
[ok]: get (0 ms)
[err]: set in tests/a.tcl
Expected 3
*** [err]: add in tests/a.tcl
Expected 2"""
    get, add, rename, again, last = read(RESULTS_ONLY, printed)

    assert (get.name, get.duration, again.name) == ("get", 1.5, "get (2)")
    assert (add.text, last.text) == ("Expected 2", "Expected 3")
    assert (rename.name, rename.status) == ("rename", "errored")
    assert rename.text.startswith("crashed by signal: 11\n[exception]") and rename.text.endswith("a b")


def test_an_error_that_names_no_test_is_not_lost_behind_a_failure():
    with pytest.raises(UnfinishedReport, match="exception"):
        list(read(RESULTS_ONLY, "[err]: add in tests/a.tcl\n[exception]: no server\n[ok]: get (0 ms)"))


@pytest.mark.parametrize(
    ("keys", "advice"),
    [
        ({"printed": {"pass": "ok (", "fail": "no (.*)"}}, "not a regular expression"),
        ({"printed": {"pass": "ok", "fail": "no (.*)"}}, "names no test"),
        ({"printed": {"fail": "no (.*)"}}, "pass"),
        ({"printed": STARTS_TOO, "runner": "go"}, "remove `printed`"),
        ({"runner": "jest"}, "reports by itself"),
        ({"runner": "mocha"}, "googletest"),
    ],
)
def test_mistakes_are_named(tmp_path, keys, advice):
    with pytest.raises(BadInput, match=advice):
        load_suite(write_suite(tmp_path, **keys))


@pytest.mark.parametrize(
    ("command", "outcome", "status", "message"),
    [
        ("echo fine", "passed", "passed", ""),
        ("echo start; echo 'ERROR: no such table'; exit 2", "failed", "failed", "no such table"),
        ("ulimit -c 0; kill -SEGV $$", "failed", "errored", ""),
    ],
)
def test_without_reports_the_exit_status_is_the_one_test(yard, tmp_path, command, outcome, status, message):
    batch, results = run(yard, tmp_path, command)

    (only,) = results.values()
    assert (batch.outcome, only.status) == (outcome, status)
    assert message in only.message


def test_after_too_many_crashes_the_rest_are_counted_and_named(yard, tmp_path, monkeypatch):
    monkeypatch.setattr(after_crash, "MAX_RESTARTS", 1)
    command = 'echo "run $({ cat "$TESTYARD_TESTS"; echo 1; } | head -1)"; echo torn page'

    batch, results = run(yard, tmp_path, command, printed=STARTS_TOO, list_tests="seq 7")

    assert {name: result.status for name, result in results.items()} == {
        "suite::1": "errored",
        "suite::2": "errored",
    }
    assert "torn page" in results["suite::2"].text
    assert "5 listed tests have no result: 3, 4, 5 and the others in not-run.txt" in batch.reason
    (names,) = (file.name for file in list_files(yard, SYSTEM, batch.id).items if "not-run" in file.name)
    assert archived(yard, batch.id, names).split() == list("34567")


def test_the_test_that_a_timeout_cuts_short_has_errored(yard, tmp_path):
    command = "echo run a; echo ok a; echo run b; sleep 600"
    batch, results = run(yard, tmp_path, command, printed=STARTS_TOO, timeout="2s")
    assert (batch.outcome, results["suite::a"].status, results["suite::b"].status) == (
        "timed_out",
        "passed",
        "errored",
    )


def test_a_crash_after_a_failure_is_a_failure_of_its_own(yard, tmp_path):
    batch, _ = run(yard, tmp_path, RED.replace("exit 1", "exit 139"), reports=["report.xml"])
    assert "killed by SIGSEGV" in batch.reason


def test_a_diff_is_attached_to_its_test_and_the_actual_side_is_the_cause(yard, tmp_path):
    diff = "--- expected/b.out\n+++ results/b.out\n@@ -1 +1 @@\n-ERROR:  out of range\n+ERROR:  no table\n"
    command = f"{RED.removesuffix('exit 1')} printf %s '{diff}' >all.diffs"

    _, results = run(yard, tmp_path, command, reports=["report.xml"], diffs=["all.diffs"])

    assert (results["t::b"].message, results["t::b"].text) == ("ERROR: no table", diff.strip())


def test_a_wrong_value_is_known_by_its_statement():
    diff = "--- a.result\n+++ a.reject\n@@ -1,3 +1,3 @@\n select 1+1;\n 1+1\n-ERROR 22003\n+2\n select 3;"
    assert what_differs(f"CURRENT_TEST: a\n{diff}") == "unexpected output of select 1+1: 2"


def test_a_command_that_ignores_the_requested_tests_is_noticed(yard, tmp_path):
    batch, _ = run(yard, tmp_path, RED, reports=["report.xml"], reruns=1)
    assert "the rerun ran 1 test that was not asked for" in batch.reason and "TESTYARD_TESTS" in batch.reason

    both = GREEN.replace(junit(["a"]), junit(["a", "b", "c"]))
    suite = write_suite(tmp_path, command=f"{both} # as if pytest had lost its plugin")
    (batch,) = run_suite(yard, suite, tests=["t.py::a"]).batches
    assert batch.outcome == "passed" and "ran 2 tests" in batch.reason and "PYTHONPATH" in batch.reason
