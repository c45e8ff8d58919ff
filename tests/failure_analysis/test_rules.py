import json

import pytest

from failure_analysis.rules.by_rules import Facts, diagnose
from tests.support.model_server import ModelServer, call

START = "".join(f"collecting module {number}\n" for number in range(40))
ASSERTION = (
    "    def test_total():\n>       assert total() == 3\nE       assert 2 == 3\n\n"
    "tests/test_pay.py:4: AssertionError\n"
)
DISK = "OSError: [Errno 28] No space left on device: '/var/tmp/x'\n"
CRASH = "run.sh: line 3:  4242 Segmentation fault      (core dumped) ./server\n"


def traceback(path, error):
    frames = "".join(f'  File "{file}", line 4, in pay\n    go()\n' for file in ("tests/test_pay.py", path))
    return f"Traceback (most recent call last):\n{frames}{error}\n"


LOGS = {
    "infrastructure": [
        traceback("app/pay.py", DISK),
        "a.c:9:1: fatal error: error writing to /tmp/cc1.s: No space left on device",
        "[ 812.441200] Out of memory: Killed process 4242 (mysqld)\n"
        + START
        + "Lost connection to MySQL server",
        "blk_update_request: I/O error, dev sda, sector 2048\n" + CRASH,
        "fatal: unable to access 'https://git.example.com/': Could not resolve host: git.example.com",
        "run.sh: line 2: cmake: command not found",
        "git@git.example.com: Permission denied (publickey).\nfatal: Could not read from remote repository.",
        "ERROR: No matching distribution found for ledger==9",
        "fatal: Remote branch gone not found in upstream origin",
    ],
    "product_bug": [
        ASSERTION,
        CRASH,
        "src/ledger.c:212:9: error: 'balance' undeclared\nmake: *** [all] Error 1",
        "error[E0308]: mismatched types\n --> src/lib.rs:5:5",
        "==41==ERROR: AddressSanitizer: heap-use-after-free on address 0x6020\n12 passed in 1s",
        traceback("app/pay.py", "KeyError: 'iban'"),
        "java.lang.NullPointerException\n\tat a.Pay.run(Pay.java:9)\n\tat a.PayTest.runs(PayTest.java:4)",
        "--- FAIL: TestPay (0.18s)\n    pay_test.go:79: the ledger is off by one\nFAIL",
        "$ npm run lint\nsrc/pay.js: a problem with the imports\nERROR: Job failed: exit code 1",
        "--- FAIL: TestLogin (0.1s)\n    login_test.go:9: got it wrong\n    error: HTTP 403\nFAIL",
        "fatal error: all goroutines are asleep - deadlock!",
        "WARNING: Retrying after Temporary failure in name resolution\n" + START + ASSERTION,
        "E   AssertionError: expected 'No space left on device' but got 'ok'",
        '    write.side_effect = OSError("No space left on device")\n' + ASSERTION,
    ],
    "test_bug": [
        "____ ERROR at setup of test_pay ____\nE       fixture 'ledger' not found",
        traceback("tests/helpers.py", "NameError: name 'go' is not defined"),
        "tests/test_pay.py:1: in <module>\n    import halpers\n"
        "E   ModuleNotFoundError: No module named 'halpers'",
        "____ ERROR at setup of test_pay ____\nE       KeyError: 'user'\n\ntests/conftest.py:8: KeyError",
        "./pay_test.go:9:2: undefined: ledgr",
    ],
    "inconclusive": [
        "run.sh: line 3:  4242 Killed                  ./server",
        "panic: test timed out after 10m0s\n\ngoroutine 7 [chan receive]:",
        "error: the deployment was not approved\n##[error]Process completed with exit code 1.",
        "a.c:3:1: note: expected 'int *' but argument is of type 'long *'\nmake: *** [all] Error 2",
        traceback("app/pay.py", "ConnectionRefusedError: [Errno 111] Connection refused"),
        traceback("app/pay.py", "PermissionError: [Errno 13] Permission denied: '/etc/pay'"),
        traceback("tests/helpers.py", "TypeError: 'NoneType' object is not subscriptable"),
        DISK + START + START + ASSERTION,
        "make: *** [all] Error 2",
    ],
}


@pytest.fixture
def judge(tmp_path):
    def judge(text, **facts):
        (tmp_path / "run.log").write_text(text and START + text + "\n")
        return diagnose({"run.log": tmp_path / "run.log"}, Facts(**facts))

    return judge


@pytest.mark.parametrize(("verdict", "text"), [(v, text) for v, texts in LOGS.items() for text in texts])
def test_a_log_gets_its_verdict_with_the_lines_behind_it(judge, verdict, text):
    diagnosis = judge(text)
    assert diagnosis.verdict == verdict, diagnosis.summary
    assert diagnosis.evidence[0].last > 40
    assert bool(diagnosis.missing_evidence) == (verdict == "inconclusive")
    assert diagnosis.needs_test_owner == (verdict != "infrastructure")
    assert diagnosis.model is None


@pytest.mark.parametrize("text", ["", "all done", DISK + CRASH + "=== 12 passed in 1.0s ==="])
def test_a_log_without_a_failure_blames_nobody(judge, text):
    diagnosis = judge(text)
    assert (diagnosis.verdict, diagnosis.evidence, diagnosis.needs_test_owner) == ("inconclusive", [], False)


@pytest.mark.parametrize(
    ("text", "facts", "verdict"),
    [
        (ASSERTION, {"passed_on_rerun": True}, "flaky"),
        (ASSERTION, {"known_flaky": True}, "flaky"),
        (ASSERTION, {"known_flaky": True, "failed_on_rerun": True}, "product_bug"),
        (CRASH, {"known_flaky": True}, "product_bug"),
        (DISK, {"passed_on_rerun": True}, "infrastructure"),
        (ASSERTION, {"follows_machine": "rack-7"}, "infrastructure"),
        (ASSERTION, {"machine_problems": ("clock is off",)}, "inconclusive"),
        (ASSERTION, {"machine_problems": ("clock is off",), "passed_on_rerun": True}, "infrastructure"),
        ("", {"outcome": "timed_out"}, "inconclusive"),
        ("", {"outcome": "infrastructure_error"}, "infrastructure"),
    ],
)
def test_history_and_health_change_the_verdict(judge, text, facts, verdict):
    assert judge(text, **facts).verdict == verdict


def test_a_failed_build_is_not_excused_by_a_later_step_that_passed(judge):
    ending = '$ true\nThe command "true" exited with 0.\nDone. Your build exited with 1.'
    assert judge("run.sh: line 2: cmake: command not found\n" + ending).verdict == "infrastructure"


def test_a_package_s_name_is_no_cause(judge):
    header = "= test session starts =\nplugins: timeout-2.4.0, xdist-3.9.0\ncollected 0 items\n"
    assert "plugins" not in judge(header).summary


def test_a_test_is_not_blamed_for_another_tests_crash(judge):
    diagnosis = judge(CRASH + START + ASSERTION, failure_text=ASSERTION, last_good_commit="abc123")
    assert "assertion failed" in diagnosis.summary
    assert diagnosis.machine.action == "release"
    assert "abc123" in diagnosis.next_steps[-1]


def test_another_machines_log_explains_a_refused_connection(tmp_path):
    (tmp_path / "db").write_text(START + CRASH)
    (tmp_path / "app").write_text(START)
    facts = Facts(failure_text="ConnectionRefusedError: Connection refused")
    diagnosis = diagnose({name: tmp_path / name for name in ("app", "db")}, facts)
    assert (diagnosis.verdict, diagnosis.evidence[0].file) == ("product_bug", "db")
    assert diagnosis.machine.action == "preserve"


def test_the_command_prints_the_report(cli, tmp_path):
    (tmp_path / "run.log").write_text(DISK)
    report = json.loads(cli("diagnose", "run.log", "--json").stdout)
    assert (report["verdict"], report["missing_evidence"], report["model"]) == ("infrastructure", [], None)
    assert report["evidence"] == [{"file": "run.log", "first": 1, "last": 1, "note": "a disk was full"}]


def test_the_command_asks_the_agent_when_a_model_is_named(cli, tmp_path):
    (tmp_path / "run.log").write_text(ASSERTION)
    evidence = [{"file": "run.log", "first": 3, "last": 3}]
    with ModelServer(
        call("submit_diagnosis", verdict="test_bug", summary="Stale.", evidence=evidence)
    ) as server:
        report = json.loads(cli("diagnose", "run.log", "--json", **server.env).stdout)
    assert (report["verdict"], report["model"]) == ("test_bug", "scripted")


@pytest.mark.parametrize(
    "refusal",
    [
        "No match for argument: libledger-devel",
        "  - nothing provides libledger.so.3 needed by books-1.2",
        "\tlibledger-devel >= 3 is needed by books-1.2",
        " books : Depends: libledger3 but it is not installable",
    ],
)
def test_a_package_that_cannot_be_had_is_named_despite_retries(tmp_path, refusal):
    attempt = f"Repositories loaded.\n{refusal}\nWARNING: the command failed, retrying\n"
    (tmp_path / "build.log").write_text(
        f"{START}{attempt * 3}ERROR: Exception(books-1.2.src.rpm) 0 minutes\n"
    )
    assert "libledger" in diagnose({"build.log": tmp_path / "build.log"}).summary
