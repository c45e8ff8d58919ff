import gzip
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from failure_analysis.logs.lines import Line, clean
from failure_analysis.logs.reading import count_lines, head, read_range, tail
from failure_analysis.logs.searching import search
from failure_analysis.logs.timeline import merge, timeline
from testyard_base import text_files
from testyard_base.errors import BadInput

TEXT = "".join(f"line {number} é\n" for number in range(1, 60_001))
SAVED_AS = {
    "plain": TEXT.encode(),
    "gzipped": gzip.compress(TEXT.encode()),
    "with a mark and CRLF": TEXT.replace("\n", "\r\n").encode("utf-8-sig"),
    "CR alone, gzipped": gzip.compress(TEXT.replace("\n", "\r").encode() + b"\n"),
    "copied from a web page": TEXT.replace(" é", "\N{NO-BREAK SPACE}é").encode(),
    "UTF-16": TEXT.encode("utf-16"),
    "no last newline": TEXT.encode()[:-1],
}


@pytest.fixture(params=SAVED_AS)
def log(request, tmp_path):
    (tmp_path / "-run.log").write_bytes(SAVED_AS[request.param])
    return tmp_path / "-run.log"


def lines(*numbers):
    return [Line(number, f"line {number} é") for number in numbers]


def test_slices_carry_their_line_numbers(log):
    assert head(log, 2) == lines(1, 2)
    assert tail(log, 2) == lines(59_999, 60_000)
    assert read_range(log, 40_000, 40_001) == lines(40_000, 40_001)
    assert read_range(log, 60_000, 70_000) == lines(60_000)
    assert read_range(log, 60_001, 70_000) == []
    assert count_lines(log) == 60_000


def test_a_search_says_when_there_is_more(log):
    found = search(log, r"LINE 4\d{4}\s", regex=True, limit=2)
    assert (found.lines, found.truncated) == (lines(40_000, 40_001), True)
    assert search(log, "line 4.").lines == []
    assert search(log, " 59999 é").lines == lines(59_999)


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.lists(st.integers(0, 40), min_size=1, max_size=20), st.integers(1, 20))
def test_numbers_hold_wherever_blocks_end(tmp_path_factory, widths, count):
    path = tmp_path_factory.getbasetemp() / "blocks.log"
    path.write_text("".join(chr(65 + index) * width + "\n" for index, width in enumerate(widths)))
    expected = [(index + 1, chr(65 + index) * min(width, 1)) for index, width in enumerate(widths)]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(text_files, "BLOCK_BYTES", 16)
        assert [(line.number, line.text[:1]) for line in tail(path, count)] == expected[-count:]
        assert [(line.number, line.text[:1]) for line in read_range(path, count, 99)] == expected[count - 1 :]
        assert count_lines(path) == len(widths)


@pytest.mark.parametrize(
    ("raw", "shown"),
    [
        (b"\x1b[1;31mred\x1b[0m\r", "red"),
        (b"10%\r50%\rdone\r", "done"),
        (b"bad \xff\x00byte", "bad \ufffdbyte"),
        (b"x" * 3000, "x" * 2000 + " [line cut]"),
    ],
    ids=["colour", "progress", "bytes", "long"],
)
def test_a_line_reads_as_on_a_terminal(raw, shown):
    assert clean(raw) == shown


def test_bad_input_is_named(tmp_path):
    (tmp_path / "cut.gz").write_bytes(SAVED_AS["gzipped"][:5000])
    with pytest.raises(BadInput, match=r"cut\.gz.*truncated"):
        tail(tmp_path / "cut.gz", 1)
    with pytest.raises(BadInput, match=r"gone\.log: No such file"):
        search(tmp_path / "gone.log", "a")
    with pytest.raises(BadInput, match="unclosed group"):
        search(Path(__file__), "(", regex=True)


def test_machines_logs_merge_by_time_across_zones(tmp_path):
    (tmp_path / "db").write_text(
        "2026-03-01 12:00:01,5 +02:00 stopping\n  detail\n2026-03-01T10:00:04Z gone\n"
    )
    (tmp_path / "app").write_text("[2026-03-01 10:00:00] asking\n[2026-03-01 10:00:02] refused\n")
    events = timeline({name: tmp_path / name for name in ("db", "app")})
    order = [(event.log, event.line.number) for event in events]
    assert order == [("app", 1), ("db", 1), ("db", 2), ("app", 2), ("db", 3)]


def test_stamps_without_a_year_or_a_date_cross_midnight():
    new_year = 1767225600
    logs = {
        "a": [Line(1, "Jan  1 00:00:01 up")],
        "b": [Line(1, "Dec 31 23:59:58 x")],
        "c": [Line(1, "23:59:59 y")],
    }
    assert [event.time - new_year for event in merge(logs, new_year + 60)] == [-2, -1, 1]
