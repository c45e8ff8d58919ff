"""Each parser, given a sound file with random damage, gives a result or a refusal that names the file."""

import csv
import io
import json
import zlib
from collections import Counter
from xml.sax.saxutils import quoteattr

from hypothesis import example, given, settings
from hypothesis import strategies as st

from diagnosis_agent.knowledge.documents import load_library
from failure_analysis.logs.reading import count_lines
from failure_analysis.logs.timeline import timeline
from failure_analysis.reports.reading import read_reports
from failure_analysis.rules import by_rules
from failure_analysis.stacks.tracebacks import read_errors
from machine_pool.errors import PoolError
from machine_pool.simulation import read_trace
from testyard.core.fields import parse_duration
from testyard.evaluation.cases import read_case
from testyard.machines.inventory_files import read_inventory
from testyard.selection.diffs import parse_diff
from testyard.selection.importing import read_test_list
from testyard.selection.replay import evaluate
from testyard.selection.rules import parse_rules
from testyard_base.csv_sheets import DELIMITERS, read_sheet
from testyard_base.errors import BadInput

thorough = settings(max_examples=300)

JUNIT = """<?xml version="1.0"?><testsuites><testsuite name="s">
<testcase classname="c" name="a" time="1.5"/>
<testcase classname="c" name="b"><failure message="no">trace</failure></testcase>
<testcase name="c" status="notrun"><flakyFailure/></testcase>
<error message="setup"/><system-out>out</system-out></testsuite></testsuites>"""
TAP = """TAP version 14
# Subtest: outer
    not ok 1 - inner # time=1.5ms
      ---
      message: no
      duration_ms: 12
      ...
    1..1
not ok 1 - outer
ok 2 # SKIP later
1..2
"""
GO = """{"Action": "run", "Package": "p", "Test": "TestA"}
{"Action": "output", "Package": "p", "Test": "TestA", "Output": "no"}
{"Action": "fail", "Package": "p", "Test": "TestA", "Elapsed": 0.5}
{"Action": "fail", "Package": "q", "FailedBuild": "q"}
FAIL r [build failed]
{"Action": "fail", "Package": "p"}
"""
DIFF = r"""diff --git "a/caf\303\251.py" "b/caf\303\251.py"
index 1111111..2222222 100644
--- "a/caf\303\251.py"
+++ "b/caf\303\251.py"
@@ -1,2 +1,2 @@ def brew(
 same
-old
+new
\ No newline at end of file
diff --git a/old b/new
similarity index 100%
rename from old
rename to new
diff --git a/logo.png b/logo.png
deleted file mode 100644
Binary files a/logo.png and /dev/null differ
"""
RULES = """modules:
  storage: [src/storage/, "tests/**/[a-c]*.py"]
  query: {paths: ["./src/query", "!*.md"], uses: [storage]}
ignore: docs/
"""
TRACE = "job,submit_s,machines,runtime_s,limit_s,user\n1,0,2,10.5,60,ann\n2,5,1,30,30,bo\n"
INVENTORY = "name;address;port;labels;cpus\ndb-1;ci@10.0.0.1;22;ssd gpu;8\ndb-2;[::1]:2222;;;\n"
HISTORY = '{"change": "a", "changed_files": ["src/a.c"], "failed": ["t/a"], "tests_added": ["t/a", "t/b"]}\n'
CATALOGUE = "id,file,module,seconds\nt/a.py::test_a[1],t/a.py,db,1.5\npkg.B#test,,,2m\n"
DOCUMENT = "---\ntags: [a, b]\npriority: 5\nupdated: 2026-03-01\n---\n# Disks\nSee [it](../a%20b.md).\n"
CASE = """{"repository": "../db", "commit": "976bf5e9fd96", "question": "Why?",
"ground_truth": {"core_regions": [{"path": "a.py", "start": 1, "end": 9}]},
"rubrics": [{"requirement": "A", "weight": 2, "children": [{"requirement": "B"}]}]}"""
STACKS = """Traceback (most recent call last):
  File "db/wal.py", line 3, in flush
OSError: [Errno 28] No space left on device
java.lang.IllegalStateException: closed
\tat db.Wal.flush(Wal.java:12)
Caused by: java.io.IOException
panic: runtime error: index out of range [3]
goroutine 1 [running]:
main.flush(0x1)
\t/db/wal.go:12 +0x1d
==1==ERROR: AddressSanitizer: heap-use-after-free
    #0 0x4f in flush db/wal.c:12:3
"""
LOG = f"2026-03-01T10:00:00.5+01:00 up\nFeb 28 23:59:59 db \x1b[31mkernel\x1b[0m\n10:00:01 slow\n{STACKS}"

_SCRAPS = [
    *"\\\"'\n\r\0\t ,;:#[]{}<>&*!/-.@é²٣",
    "",
    "1e999",
    "nan",
    "-1",
    "null",
    "9" * 5000,
    r"\ud800",
    r"\x",
]


@st.composite
def damaged(draw, text):
    """The text with a few stretches replaced: by a troublesome scrap, by another stretch, or by any bytes."""
    data = text.encode()
    places = st.integers(0, len(data))
    scraps = st.sampled_from(_SCRAPS).map(str.encode) | places.map(lambda at: text.encode()[at : at + 40])
    edits = st.tuples(places, st.sampled_from([0, 1, 3, 40]), scraps | st.binary(max_size=3))
    for at, length, scrap in draw(st.lists(edits, min_size=1, max_size=4)):
        data = data[:at] + scrap + data[at + length :]
    return data


def saved(tmp_path_factory, name, data):
    path = tmp_path_factory.getbasetemp() / name
    path.write_bytes(data)
    return path


def attempt(read, path):
    try:
        return read(path)
    except (BadInput, PoolError) as refusal:
        assert path.name in str(refusal)
        return None


@settings(max_examples=900)
@given(damaged(JUNIT) | damaged(TAP) | damaged(GO))
@example(GO.replace("TestA", r"\ud800").encode())
def test_a_damaged_report_gives_cases_that_can_be_stored(tmp_path_factory, data):
    found = read_reports([saved(tmp_path_factory, "report", data)])
    assert found.counts.total == len(found.cases)
    for case in found.cases:
        assert f"{case.id}{case.message}{case.text}".encode()
        assert 0 <= case.duration < float("inf")


def as_junit(results):
    inner = {"passed": "", "failed": "<failure/>", "skipped": "<skipped/>"}
    cases = (f"<testcase name={quoteattr(name)}>{inner[status]}</testcase>" for name, status in results)
    return f"<testsuite>{''.join(cases)}</testsuite>"


def as_tap(results):
    forms = {"passed": "ok {} - {}", "failed": "not ok {} - {}", "skipped": "ok {} - {} # SKIP"}
    points = (forms[s].format(n, name.replace("#", r"\#")) for n, (name, s) in enumerate(results, 1))
    return "\n".join([f"1..{len(results)}", *points])


def as_go(results):
    events = [{"Action": status[:4], "Package": "p", "Test": name} for name, status in results]
    return "\n".join(map(json.dumps, [*events, {"Action": "pass", "Package": "p"}]))


_NAMES = st.text(st.characters(categories=["L", "N", "P", "S"]), min_size=1, max_size=8)
_STATUSES = st.sampled_from(["passed", "failed", "skipped"])
# Results that share a name may be attempts of one test.
_RESULTS = st.lists(st.tuples(_NAMES, _STATUSES), min_size=1, unique_by=lambda result: result[0])


@given(
    st.sampled_from([as_junit, as_tap, as_go]), _RESULTS, st.sampled_from(["utf-8", "utf-8-sig", "utf-16"])
)
def test_results_come_back_from_any_format_and_encoding(tmp_path_factory, write, results, encoding):
    found = read_reports([saved(tmp_path_factory, "report", write(results).encode(encoding))])
    assert (Counter((case.name, case.status) for case in found.cases), found.problems) == (
        Counter(results),
        [],
    )


@thorough
@given(damaged(DIFF))
def test_a_damaged_diff(tmp_path_factory, data):
    if diff := attempt(lambda path: parse_diff(data, path), saved(tmp_path_factory, "change.diff", data)):
        assert diff.files


@thorough
@given(damaged(RULES))
def test_damaged_path_rules(tmp_path_factory, data):
    if parsed := attempt(lambda _: parse_rules(data), saved(tmp_path_factory, "selection.yaml", data)):
        assert parsed.reach(["src/storage/a.py", "docs/a.md"]).modules <= parsed.modules.keys()


@thorough
@given(damaged(TRACE))
def test_a_damaged_trace(tmp_path_factory, data):
    jobs = attempt(lambda path: read_trace(path, 4), saved(tmp_path_factory, "trace.csv", data))
    assert all(1 <= job.machines <= 4 for job in jobs or [])


@thorough
@given(damaged(INVENTORY))
def test_a_damaged_inventory(tmp_path_factory, data):
    if read := attempt(lambda path: read_inventory(path, "lab"), saved(tmp_path_factory, "lab.csv", data)):
        assert all(entry.name and entry.address and entry.cpus > 0 for entry in read[0]["lab"])


@given(damaged(HISTORY))
def test_a_damaged_history(tmp_path_factory, data):
    if score := attempt(evaluate, saved(tmp_path_factory, "history.jsonl", data)):
        assert max(score.caught.values()) <= score.failing_changes


@given(damaged(CATALOGUE))
def test_a_damaged_test_list(tmp_path_factory, data):
    listed = attempt(read_test_list, saved(tmp_path_factory, "tests.csv", data))
    assert all(test.id and test.seconds >= 0 for test in listed or [])


@thorough
@given(damaged(DOCUMENT))
def test_a_damaged_document(tmp_path_factory, data):
    (tmp_path_factory.getbasetemp() / "knowledge").mkdir(exist_ok=True)
    library = load_library(saved(tmp_path_factory, "knowledge/disks.md", data).parent)
    assert len(library.documents) + len(library.problems) == 1
    assert all(f"{each.title}{each.body}{each.cited_paths()}".encode() for each in library.documents)


@thorough
@given(damaged(CASE), st.sampled_from(["case.json", "case.yaml"]))
def test_a_damaged_evaluation_case(tmp_path_factory, data, name):
    if case := attempt(read_case, saved(tmp_path_factory, name, data)):
        assert case.model_dump_json()


@given(damaged(LOG))
def test_a_damaged_log_is_diagnosed_from_lines_that_it_has(tmp_path_factory, data):
    logs = {"app.log": saved(tmp_path_factory, f"{zlib.crc32(data)}.log", data)}
    lines = count_lines(logs["app.log"])
    assert all(1 <= cite.first <= cite.last <= lines for cite in by_rules.diagnose(logs).evidence)
    assert len(timeline(logs, 1000)) == lines


@thorough
@given(damaged(STACKS), st.integers(0, 9))
def test_damaged_stacks_still_give_an_error(data, start):
    assert read_errors("", data.decode(errors="replace").split("\n", start)[-1])


_CELLS = st.text("ab1é,;|\t\"'\n ", max_size=6).map(lambda text: f"x{text}x")


@given(
    st.lists(st.tuples(_CELLS, _CELLS), min_size=1, max_size=5),
    st.sampled_from(DELIMITERS),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
)
def test_cells_come_back_however_a_sheet_is_saved(tmp_path_factory, rows, delimiter, encoding):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows([["Title"], [], ["ID", "File"], *rows])
    sheet = read_sheet(saved(tmp_path_factory, "sheet.csv", text.getvalue().encode(encoding)), ["id", "file"])
    assert [(row.cells["id"], row.cells["file"]) for row in sheet.rows] == rows


@thorough
@given(damaged("1h 30min 4.5s").map(lambda data: data.decode(errors="replace")) | st.text())
def test_any_text_is_a_duration_or_is_refused_with_an_example(text):
    try:
        assert 0 <= parse_duration(text) < float("inf")
    except ValueError as refusal:
        assert "10m" in str(refusal)
