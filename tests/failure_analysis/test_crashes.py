from itertools import islice

import pytest

from failure_analysis.attribution.of_batches import attribute
from failure_analysis.attribution.of_tests import crash_in, is_victim
from failure_analysis.grouping.grouping import Settled, group
from failure_analysis.grouping.signatures import signatures
from failure_analysis.logs.lines import Line
from failure_analysis.logs.timeline import Clock, merge
from failure_analysis.reports.cases import Case, Status
from failure_analysis.reports.tap import read_tap
from failure_analysis.rules.by_rules import Facts, diagnose

LIBC = "/lib/x86_64-linux-gnu/libc.so.6"


def core(*frames, signal="SIGSEGV, Segmentation fault"):
    lines = (f"#{at}  0x000055f1 in {frame}" for at, frame in enumerate(frames))
    return "\n".join([f"Program terminated with signal {signal}.", *lines])


REPORTS = {
    "SIGSEGV in Table::Get, table.cc:10": core(
        "__strlen_avx2 () at ../sysdeps/x86_64/multiarch/strlen-avx2.S:76",
        "db::Table<std::pair<int, int> >::Get (this=..., key=...) at src/table.cc:10",
    ),
    "SIGABRT in drop_page, page.c:7": core(
        f"raise () from {LIBC}",
        f"abort () from {LIBC}",
        "_int_free (av=...) at ./malloc/malloc.c:4469",
        "xfree (p=...) at alloc.c:3",
        "drop_page (p=...) at page.c:7",
        signal="SIGABRT, Aborted",
    ),
    "SIGSEGV in read_page, page.c:9": core("on_fault (n=11) at main.c:3")
    + "\n#1  <signal handler called>\n#2  0x55f1 in read_page () at page.c:9",
    "Stack overflow in walk, tree.c:4": core(*["zigzag () at tree.c:9", "walk () at tree.c:4"] * 30),
    "SIGSEGV in Table::Put": "12:00:01 UTC - shopd got signal 11 ;\nAttempting backtrace.\n"
    "shopd(print_stacktrace(unsigned char const*, unsigned long)+0x41) [0x2138a01]\n"
    f"shopd(handle_fatal_signal+0x2b5) [0x10]\n{LIBC}(+0x3c050) [0x7fb4a4aeb050]\n"
    "shopd(_ZN2db5Table3PutEi+0x1d) [0x55bf]\nshopd(serve+0x1) [0x55c0]\nshopd(main+0x1) [0x55c1]",
    "SIGSEGV in Wal::Sync": "*** SIGSEGV (@0x0) received by PID 7 (TID 0x7f) from PID 0; stack trace: ***\n"
    "    @     0x7f892fb417d0 (unknown)\n    @           0x412eb1 db::Wal::Sync()\n    @  0x4046f9 main",
    "SIGBUS in map_page, page.c:12": "* thread #1, name = 'shopd', stop reason = signal SIGBUS\n"
    "  * frame #0: 0x0000555555555139 shopd`map_page(n=1) at page.c:12:3\n"
    "    frame #1: 0x0000555555555150 shopd`main at main.c:5:10",
    "SIGSEGV in pack_row": "#  SIGSEGV (0xb) at pc=0x00007f, pid=28, tid=29\n#\n# Problematic frame:\n"
    "# C  [libshop.so+0x1109]  pack_row+0x10",
    "Invalid read in peek, ring.c:25": "==81== Invalid read of size 1\n"
    "==81==    at 0x10A4E1: peek (ring.c:25)\n==81==    by 0x10A77B: main (main.c:35)",
    "Data race in bump, ring.c:2": "WARNING: ThreadSanitizer: data race (pid=6)\n  Write by T1:\n"
    "    #0 bump(void*) /ci/ring.c:2 (ring+0x2a5)\n    #1 <null> <null> (libtsan.so.2+0x5e)",
    "Undefined behaviour at ring.c:31: shift exponent 40 is too large": "ring.c:31:9: runtime error: "
    "shift exponent 40 is too large",
    "Assertion failed in Wal::Add, wal.cc:46: size > 0": "wal: ../db/wal.cc:46: static void "
    "db::Wal::Add(const db::Row*): Assertion `size > 0' failed.\nAborted",
    "Assertion failed at wal.cc:7: rows == 2": "F0107 77 wal.cc:7] Check failed: rows == 2 (3 vs. 2)",
    "Assertion failed in heap_put, heap.c:88: len > 0": 'TRAP: failed Assert("len > 0"), File: "heap.c", '
    "Line: 88, PID: 41\nshopd: main(ExceptionalCondition+0x9e)[0x55a1]\nshopd: main(heap_put+0x2)[0x55a2]",
    "Assertion failed at btr.cc:61: level < 9": "[InnoDB] Assertion failure: btr.cc:61:level < 9 thread 14",
    "SIGSEGV while running SELECT 1": "[7] LOG:  server process (PID 9) was terminated by signal 11: "
    "Segmentation fault\n[7] DETAIL:  Failed process was running: SELECT 1",
    "Panic: could not write to the journal": "[9] PANIC:  could not write to the journal",
    "Uncaught exception: std::out_of_range: no page": "terminate called after throwing an instance of "
    "'std::out_of_range'\n  what():  no page\nAborted (core dumped)",
    "Panic in shop::page, page.rs:1: index out of bounds": "thread 'a' panicked at src/page.rs:1:31:\n"
    "index out of bounds\nstack backtrace:\n   0: core::panicking::panic_fmt\n"
    "        at /rustc/59/library/core/src/panicking.rs:80:14\n   1: shop::page\n"
    "        at ./src/page.rs:1:31",
    "SIGSEGV": "exit code 139\nOutput from the process: (none)",
    "Hang in reads a page": "[TIMEOUT]: state follows.\nclient 1 => (IN PROGRESS) reads a page",
    "Crash in Wal.Empty": "[ RUN      ] Wal.Add\n[       OK ] Wal.Add (0 ms)\n[ RUN      ] Wal.Empty",
}


@pytest.mark.parametrize("title", REPORTS)
def test_a_title_says_what_and_where(title):
    assert crash_in(REPORTS[title]).title == title


@pytest.mark.parametrize(
    "text",
    [
        "E   AssertionError: assert 'killed by signal 11' in output",
        "Expected 'Segmentation fault (core dumped)' but got ''",
        "ok 4 - survives being killed by SIGSEGV",
        "fatal error: page.h: No such file or directory",
        "thread 'adds' panicked at src/lib.rs:9:5:\nassertion `left == right` failed",
        "TIMEOUT=30\nwrong total",
    ],
)
def test_words_about_a_crash_are_no_crash(text):
    assert crash_in(text) is None


def failed(name, text, classname="db"):
    return Case(classname, name, Status.FAILED, text=text)


def names(cases, found=()):
    groups = group(signatures([case for case in attribute(cases, found)[0] if case.red]))
    return sorted(sorted(member.case.name for member in each.members) for each in groups)


def test_a_crash_is_known_by_its_frames_in_the_product():
    put, get = "put () at db.c:5", "get () at db.c:9"
    cases = [
        failed("a", core("find () at db.c:2", put, "test_a () at db_test.c:3")),
        failed("b", core("find () at db.c:2", put, "test_b () at db_test.c:8")),
        failed("other caller", core("find () at db.c:2", get)),
        failed("other line", core("find () at db.c:4", put)),
        failed("other kind", core("find () at db.c:2", put, signal="SIGBUS, Bus error")),
        failed("no stack", "Segmentation fault"),
        failed("no stack either", "Segmentation fault"),
    ]
    assert names(cases) == [["a", "b"], *([case.name] for case in sorted(cases[2:], key=lambda c: c.name))]
    (moved,) = signatures([failed("a", core("find () at db.c:40", put))])
    assert moved.key == signatures(cases)[0].key


def test_a_new_hang_does_not_join_an_old_one():
    old, new = signatures([failed(name, "[TIMEOUT]: state follows.") for name in ("reads", "writes")])
    assert group([new], [Settled(1, [old], same_run=True)])[0].joins is None


def test_a_flood_of_deaths_without_stacks_is_one_cluster():
    assert len(names([failed(f"t{number}", "Segmentation fault") for number in range(30)])) == 1


def test_a_fixture_that_fails_in_many_ways_has_one_cause():
    def check(fixture, line, words):
        return failed(
            f"{fixture}{line}", f"db/db_test.cc:{line}\nValue of: {words}\n  Actual: false", fixture
        )

    cases = [check("Wal", 10, "Read()"), check("Wal", 300, "Dropped() > 0"), check("Wal", 900, "row.empty()")]
    assert ["Wal10", "Wal300", "Wal900"] in names([*cases, check("Cache", 2000, "Lookup(key)")])


def test_each_dead_server_has_its_own_victims_and_hides_no_wrong_result():
    refused, passed = "cannot connect: Connection refused", Case("db", "up again", Status.PASSED)
    cases = [failed("a", refused), failed("b", refused), failed("sum", "Expected 3, got 4"), passed]
    cases.append(failed("c", refused))
    crashes = [crash_in(core(f"{name} () at db.c:1")) for name in ("put", "get")]

    noted, loose = attribute(cases, crashes)

    assert names(cases, crashes) == [["a", "b"], ["c"], ["sum"]]
    assert [is_victim(case.text) for case in noted] == [True, True, False, False, True]
    assert (crash_in(noted[4].text).title, loose) == ("SIGSEGV in get, db.c:1", [])
    assert attribute(cases[2:3], crashes)[1] == crashes


def test_ctests_own_line_tells_how_a_silent_test_died():
    told = crash_in("1/9 Test #1: test_copy ......***Exception: SegFault  0.01 sec")
    (case,), loose = attribute([failed("test_copy", "")], [told])
    assert (crash_in(case.text).title, loose) == ("SIGSEGV in db::test_copy", [])


def test_victims_find_their_crash_by_name_where_reports_are_in_another_order():
    cases = [failed("works", "Failed test\n got: undef", classname) for classname in ("delete", "touch")]
    crashes = [crash_in(core(f"run_{name}_command () at db.c:1")) for name in ("touch", "delete")]
    noted, _ = attribute(cases, crashes)
    assert [crash_in(case.text).site.function for case in noted] == [
        "run_delete_command",
        "run_touch_command",
    ]


@pytest.mark.parametrize("ending", ["\nnot ok 2 - reads\n#   Failed test 'reads'", ""])
def test_a_crash_among_taps_lines_is_kept(ending):
    lines = f"1..3\nok 1 - writes\n{core('put () at db.c:5')}{ending}".split("\n")
    _, case = islice(read_tap(lines, "db"), 2)
    assert (case.red, crash_in(case.text).title) == (True, "SIGSEGV in put, db.c:5")


def judge(tmp_path, text):
    (tmp_path / "log").write_text(text + "\n")
    return diagnose({"log": tmp_path / "log"})


def test_a_passing_summary_excuses_only_its_own_run(tmp_path):
    start, crash = "[==========] Running 1 test\n", core("put () at db.c:5")
    assert judge(tmp_path, f"{start}{crash}\n[  PASSED  ] 1 test.").verdict == "inconclusive"
    diagnosis = judge(tmp_path, f"{start}{crash}\n{start}[  PASSED  ] 1 test.")
    assert (diagnosis.verdict, diagnosis.crash.function, diagnosis.crash.line) == ("product_bug", "put", 5)


@pytest.mark.parametrize("text", ["test/test_real.c:12: invalid value", "Failed test 'adds'\n   got: 3"])
def test_a_failed_check_in_any_words_blames_the_product(text):
    assert diagnose({}, Facts(tests=("adds",), failure_text=text)).verdict == "product_bug"


def test_a_diff_is_explained_by_its_actual_side(tmp_path):
    diff = "--- expected/a.out\n+++ results/a.out\n@@ -1 +1 @@\n-ERROR: out of range\n+ERROR: no such table"
    diagnosis = judge(tmp_path, diff)
    assert diagnosis.summary.startswith("The output is not as expected: ERROR: no such table.")
    assert diagnosis.evidence[0].first == 5


def test_logs_are_ordered_by_each_machines_zone_and_clock():
    logs = {
        "app": [Line(1, "2027-01-07T10:00:02Z refused")],
        "db": [Line(1, "7:M 07 Jan 2027 18:00:31.000 # crashed"), Line(2, "2027-01-07 10:00:33 UTC started")],
    }
    events = merge(logs, 1799316100, {"db": Clock(ahead=30, zone="+0800")})
    assert [event.line.text.split()[-1] for event in events] == ["crashed", "refused", "started"]
