import subprocess
import sys
import xml.etree.ElementTree as ET

import pytest

from failure_analysis.logs.evidence import cause_line
from failure_analysis.rules.by_rules import Facts, diagnose

LEDGER = """
class Overdrawn(Exception):
    pass

def withdraw(amount):
    raise Overdrawn(f"{amount} short")

def last(entries):
    return entries[len(entries)]
"""
TESTS = """
import ledger

def test_pays(): ledger.withdraw(5)
def test_pays_twice(): ledger.withdraw(5)
def test_last(): ledger.last([])
def test_sums(): assert [] == ["rent"]
"""
NOTICE = "running\ntestyard: timed out after 15 s\n"
FAULTHANDLER = """Thread 0x00007f01 (most recent call first):
  File "/usr/lib/python3.11/threading.py", line 320 in wait
  File "/ci/work/shop/beat.py", line 4 in beat

Current thread 0x00007f02 (most recent call first):
  File "/ci/work/shop/ledger.py", line 26 in flush
  File "/ci/work/shop/ledger.py", line 35 in commit
  File "/ci/work/tests/test_ledger.py", line 9 in test_commit
  File "/ci/lib/python3.11/site-packages/_pytest/python.py", line 187 in pytest_pyfunc_call
"""
DUMPS = {
    "flush (ledger.py:26), called from commit": FAULTHANDLER,
    "flush (ledger.py:7), called from commit": """~~~~ Stack of MainThread (1401) ~~~~
  File "/ci/work/shop/ledger.py", line 3, in commit
    flush()
  File "/ci/work/shop/ledger.py", line 7, in flush
    done.wait()
  File "/usr/lib/python3.11/threading.py", line 629, in wait
""",
    "flush (ledger.py:8), called from commit": """Thread 1401 (idle): "MainThread"
    flush (shop/ledger.py:8)
    commit (shop/ledger.py:3)
""",
    "flush (ledger.c:9), called from commit": """#0  0x00007f20 in pthread_mutex_lock () from /lib64/libc.so.6
#1  0x00005520 in flush (n=1) at src/ledger.c:9
#2  0x00005530 in commit () at src/ledger.c:12
""",
    "flush (ledger.c:6), called from commit": """Thread 2 (Thread 0x7f01 (LWP 12) "shop"):
#0  0x00007f10 in __libc_pause () at ../sysdeps/unix/sysv/linux/pause.c:29
#1  0x00005510 in idle (a=0x0) at src/ledger.c:4

Thread 1 (Thread 0x7f02 (LWP 11) "shop"):
#0  futex_wait (private=0, expected=2) at ../sysdeps/nptl/futex-internal.h:146
#1  0x00007f20 in pthread_mutex_lock () from /lib64/libpthread.so.0
#2  0x00005520 in flush (n=1) at src/ledger.c:6
#3  0x00005530 in commit () at src/ledger.c:8
""",
    "Ledger.flush (Ledger.java:2), called from Ledger.commit": """Full thread dump OpenJDK 64-Bit Server VM:

"main" #1 prio=5 os_prio=0 tid=0x00007f01 nid=0x1 waiting on condition
   java.lang.Thread.State: WAITING (parking)
\tat jdk.internal.misc.Unsafe.park(java.base@17.0.9/Native Method)
\t- parking to wait for  <0x0000000689> (a java.util.concurrent.CountDownLatch$Sync)
\tat java.util.concurrent.CountDownLatch.await(java.base@17.0.9/CountDownLatch.java:230)
\tat com.shop.Ledger.flush(Ledger.java:2)
\tat com.shop.Ledger.commit(Ledger.java:4)
""",
    "(*Ledger).Flush (ledger.go:14), called from shop.TestCommit": """goroutine 1 [chan receive]:
testing.(*T).Run(0xc0000076c0)
\t/usr/local/go/src/testing/testing.go:1750 +0x3ab
main.main()
\t_testmain.go:47 +0x195

goroutine 6 [sync.Mutex.Lock]:
sync.(*Mutex).Lock(...)
\t/opt/go1.22/src/sync/mutex.go:90
example.com/shop.(*Ledger).Flush(0xc000012345)
\t/ci/shop/ledger.go:14 +0x25
example.com/shop.TestCommit(0xc000007860)
\t/ci/shop/ledger_test.go:8 +0x30
""",
}


def cited(log, diagnosis):
    lines = log.read_text().split("\n")
    return ["\n".join(lines[cite.first - 1 : cite.last]) for cite in diagnosis.evidence]


@pytest.fixture(scope="module", params=["auto", "short", "native"])
def night(request, tmp_path_factory):
    """The log and the failure texts of one real pytest run with three causes."""
    folder = tmp_path_factory.mktemp("night")
    (folder / "ledger.py").write_text(LEDGER)
    (folder / "test_ledger.py").write_text(TESTS)
    command = [sys.executable, "-m", "pytest", f"--tb={request.param}", "--junitxml=report.xml"]
    done = subprocess.run(
        command, cwd=folder, capture_output=True, env={"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    )
    (folder / "test.log").write_bytes(done.stdout)
    cases = ET.parse(folder / "report.xml").iter("testcase")
    return folder / "test.log", {
        case.get("name"): f"{case[0].get('message')}\n{case[0].text}" for case in cases
    }


@pytest.mark.parametrize(
    ("test", "opening", "ending", "stranger"),
    [
        ("test_pays_twice", "Overdrawn was raised in withdraw (", "ledger.py:6): 5 short.", "IndexError"),
        (
            "test_last",
            "IndexError was raised in last (",
            "ledger.py:9): list index out of range.",
            "Overdrawn",
        ),
        ("test_sums", "An assertion failed", "assert [] == ['rent'].", "IndexError"),
    ],
)
def test_each_cause_in_a_shared_log_is_told_by_its_own_trace(night, test, opening, ending, stranger):
    log, texts = night
    diagnosis = diagnose({"log": log}, Facts(tests=(f"test_ledger::{test}",), failure_text=texts[test]))
    assert diagnosis.summary.startswith(opening) and diagnosis.summary.endswith(ending), diagnosis.summary
    (passage,) = cited(log, diagnosis)
    assert test in passage and stranger not in passage and "FAILED" not in passage


@pytest.mark.parametrize(
    ("text", "summary"),
    [
        (
            "shop.Overdrawn: 5 short\n\tat shop.Pay.run(Pay.java:9)",
            "Overdrawn was raised in Pay.run (Pay.java:9)",
        ),
        ("    pay_test.go:79: off by one", "An assertion failed at pay_test.go:79: off by one."),
    ],
)
def test_a_failures_text_is_enough_without_logs(text, summary):
    assert diagnose({}, Facts(tests=("pay",), failure_text=text)).summary.startswith(summary)


def test_a_failure_that_no_rule_knows_borrows_nothing_from_a_neighbour(night):
    diagnosis = diagnose(
        {"log": night[0]}, Facts(tests=("other::test_x",), failure_text="the robot fell over")
    )
    assert (diagnosis.verdict, diagnosis.evidence) == ("inconclusive", [])
    assert "the robot fell over" in diagnosis.summary


@pytest.mark.parametrize(
    ("text", "summary"),
    [
        (
            "java.lang.IllegalStateException: cannot load\n\tat shop.Pay.main(Pay.java:5)\n"
            "Caused by: java.lang.NumberFormatException: x1\n"
            "\tat java.base/java.lang.Integer.parseInt(Integer.java:668)\n\tat shop.Pay.parse(Pay.java:3)",
            "NumberFormatException was raised in Pay.parse (Pay.java:3): x1.",
        ),
        (
            "==7==ERROR: AddressSanitizer: heap-use-after-free on address 0x602 at pc 0x55\n"
            "READ of size 4 at 0x602 thread T0\n    #0 0x55 in peek src/u.c:3\n    #1 0x56 in main src/u.c:5",
            "Use after free in peek, u.c:3. It was called from main.",
        ),
        (
            "not ok 1 - adds\n  ---\n  error: |-\n    Expected equal:\n    \n    2 !== 3\n"
            "  name: 'AssertionError'\n"
            "  stack: |-\n    TestContext.<anonymous> (/ci/tests/a.test.js:4:20)\n  ...",
            "An assertion failed at tests/a.test.js:4: Expected equal: 2 !== 3. The failing test is adds.",
        ),
        (
            "/ci/src/pay.js\n  3:8  error  'x' is never used  no-unused-vars",
            "3:8 error 'x' is never used no-unused-vars (pay.js).",
        ),
    ],
)
def test_a_summary_names_the_error_and_its_place(tmp_path, text, summary):
    (tmp_path / "log").write_text(text + "\n")
    assert diagnose({"log": tmp_path / "log"}).summary.endswith(summary)


@pytest.mark.parametrize("where", DUMPS)
def test_a_hang_is_told_by_where_it_is_stuck(tmp_path, where):
    log = tmp_path / "log"
    log.write_text(NOTICE + DUMPS[where] + "Terminated\n")
    diagnosis = diagnose({"log": log}, Facts(outcome="timed_out", failure_text="timed out after 15 s"))
    assert diagnosis.summary == f"It ran out of time, stuck in {where}."
    assert (diagnosis.verdict, diagnosis.machine.action) == ("product_bug", "preserve")
    assert "flush" in cited(log, diagnosis)[0].lower()
    assert cause_line(log).text == f"stuck in {where}"


def test_a_wait_for_another_process_does_not_blame_the_product(tmp_path):
    heading = "Current thread 0x00007f02 (most recent call first):\n"
    reading = heading + '  File "/usr/lib/python3.11/socket.py", line 706 in readinto\n'
    (tmp_path / "log").write_text(NOTICE + FAULTHANDLER.replace(heading, reading))
    diagnosis = diagnose({"log": tmp_path / "log"})
    assert (diagnosis.verdict, diagnosis.machine.action) == ("inconclusive", "preserve")


def test_the_stacks_of_a_crash_are_no_hang(tmp_path):
    crash = "Fatal Python error: Segmentation fault\n\n"
    (tmp_path / "log").write_text("WARN timed out waiting for the cache\n" + crash + FAULTHANDLER)
    assert diagnose({"log": tmp_path / "log"}).summary.startswith("A process crashed in flush")
    assert "stuck" not in cause_line(tmp_path / "log").text
