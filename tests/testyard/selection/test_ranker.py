import gzip
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from testyard.selection.ranker import Weights, rank
from testyard.selection.replay import Record, replay
from testyard.selection.signals import Breakage, Candidate, Catalogue, Change

FILLER = [f"tests/area{n % 7}/test_topic{n}.py" for n in range(60)]


def ranked(paths, files, history=()):
    ranking = rank(
        Catalogue([Candidate(path, path) for path in paths]), Change(tuple(files)), history, Weights()
    )
    order = ranking.order.tolist()
    return [paths[at] for at in order], ranking.reasons(order)


@pytest.mark.parametrize(
    ("changed", "test"),
    [
        ("src/net/http_matcher.py", "tests/net/test_http_matchers.py"),
        ("src/main/java/org/app/QueryOptimizer.java", "org.app.QueryOptimizationTest"),
        ("源码/缓存.py", "tests/test_缓存.py"),
    ],
)
def test_with_no_history_a_test_named_like_the_change_comes_first(changed, test):
    order, reasons = ranked([*FILLER, test], [changed])
    assert order[0] == test
    assert "changed" in reasons[0]


def test_what_failed_with_these_files_before_comes_first():
    history = [Breakage(("src/wal.c",), (FILLER[33],)), Breakage(("ui/menu.js",), (FILLER[12],))]
    assert ranked(FILLER, ["src/wal.c"], history)[0][0] == FILLER[33]
    assert ranked(FILLER, ["ui/menu.js"], history)[0][0] == FILLER[12]


def test_a_project_in_which_names_mislead_learns_to_distrust_them():
    records = [Record(change=0, changed_files=(), tests_added=tuple(FILLER))]
    records += [
        Record(change=n, changed_files=(f"src/topic{n}.py",), failed=(FILLER[59 - n],)) for n in range(25)
    ]
    first, *_, last = replay(records)
    assert last.ranking.weights.sum() < first.ranking.weights.sum() - 1


@given(
    st.lists(st.text(max_size=12), min_size=1, max_size=8, unique=True),
    st.lists(st.text(max_size=12), max_size=4),
)
def test_any_names_give_every_test_one_place(paths, files):
    order, _ = ranked(paths, files, [Breakage(tuple(files), (paths[0],))])
    assert sorted(order) == sorted(paths)


def write_history(path, last_failed):
    rows = [
        {"change": "a", "changed_files": ["src/wal.c"], "failed": [FILLER[33]], "tests_added": FILLER},
        {"change": "b", "changed_files": ["src/wal.c"], "failed": [last_failed], "tests_removed": FILLER[:1]},
    ]
    path.write_bytes(gzip.compress("".join(json.dumps(row) + "\r\n\n" for row in rows).encode("utf-8-sig")))


def test_a_replay_ranks_each_change_without_seeing_its_failures(cli, tmp_path):
    written = []
    for failed in (FILLER[50], FILLER[33]):
        write_history(tmp_path / "h.jsonl.gz", failed)
        done = cli("eval", "selection", "h.jsonl.gz", "--rankings", "out.jsonl", "--json")
        written.append((tmp_path / "out.jsonl").read_text())
    assert written[0] == written[1]
    assert json.loads(done.stdout) == {"failing_changes": 2, "caught": {"5": 1, "10": 1, "20": 1}}
    second = json.loads(written[0].splitlines()[1])
    assert (second["change"], second["ranking"][0], len(second["ranking"])) == ("b", FILLER[33], 59)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (gzip.compress(b'{"change": "a"}\n'), "line 1: changed_files: is missing"),
        (gzip.compress(b"{oops\n"), "line 1: Invalid JSON"),
        (gzip.compress(b" " * 999)[:-9], "ended before"),
        (b"", "names no tests"),
    ],
    ids=["incomplete", "not-json", "cut-short", "empty"],
)
def test_a_broken_history_is_explained_and_overwrites_nothing(cli, tmp_path, content, cause):
    (tmp_path / "h.jsonl.gz").write_bytes(content)
    (tmp_path / "out.jsonl").write_text("earlier")
    done = cli("eval", "selection", "h.jsonl.gz", "--rankings", "out.jsonl")
    assert done.returncode == 2
    assert "h.jsonl.gz: " in done.stderr
    assert cause in done.stderr
    assert (tmp_path / "out.jsonl").read_text() == "earlier"
