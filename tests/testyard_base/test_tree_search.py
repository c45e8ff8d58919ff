import os

import pytest

from testyard_base.bm25 import rank, tokenize
from testyard_base.errors import BadInput
from testyard_base.tree_search import Caps, read_lines, search


def test_identifiers_match_their_words():
    texts = ["def close_socket(): ...", "class HTTPHeaderParser: ...", ""]
    assert [position for position, _ in rank("parser of http headers", texts)] == [1]
    assert tokenize("parse_header")[-1] == tokenize("parseHeader")[-1]


def test_text_without_spaces_is_ranked():
    assert rank("磁盘已满", ["网络超时怎么办", "如果磁盘已满请清理"])[0][0] == 1


@pytest.mark.parametrize(
    ("query", "texts"), [("disk", []), ("disk", ["", "?"]), ("", ["disk"]), ("x1", ["disk"])]
)
def test_nothing_in_common_ranks_nothing(query, texts):
    assert rank(query, texts) == []


def test_a_complete_search_says_nothing_of_cuts(tmp_path):
    (tmp_path / "a b.py").write_bytes(b"one\r\n--needle\r\n")
    assert search(tmp_path, "--needle").render() == "a b.py:2: --needle"
    assert search(tmp_path, "absent").render() == "Nothing found."


@pytest.mark.parametrize(
    ("caps", "note"),
    [
        (Caps(files=2), "more than 2 files"),
        (Caps(hits_per_file=3), "first 3 hits"),
        (Caps(line_chars=20), "cut at 20"),
        (Caps(total_chars=900), "limited to 900"),
    ],
)
def test_each_cap_holds_and_is_stated(tmp_path, caps, note):
    for number in range(5):
        (tmp_path / f"{number}.txt").write_text(("needle " + "é" * 50 + "\n") * 5)
    found = search(tmp_path, "needle", caps=caps)
    assert note in found.render()
    assert len(found.render()) <= caps.total_chars
    assert len({line.path for line in found.lines}) <= caps.files
    assert max(line.number for line in found.lines) <= caps.hits_per_file
    assert max(len(line.text) for line in found.lines) <= caps.line_chars


def test_a_bad_pattern_is_an_error_and_not_an_empty_result(tmp_path):
    with pytest.raises(BadInput, match="unclosed group"):
        search(tmp_path, "(")


def test_paths_cannot_leave_the_root(tmp_path):
    root = tmp_path / "root"
    root.mkdir()
    (tmp_path / "secret").write_text("needle\n")
    (root / "link").symlink_to(tmp_path / "secret")
    assert search(root, "needle").lines == []
    for path in ("link", "../secret", str(tmp_path / "secret")):
        with pytest.raises(BadInput, match="outside"):
            read_lines(root, path)
        with pytest.raises(BadInput, match="outside"):
            search(root, "needle", path=path)


def test_a_cut_read_says_where_to_go_on(tmp_path):
    (tmp_path / "long").write_text("x" * 100_000 + "\n" + "line\n" * 999)
    assert read_lines(tmp_path, "long", 2, 3).render(paths=False) == "2: line\n3: line"
    part = read_lines(tmp_path, "long", caps=Caps(total_chars=1000))
    assert f"read on from line {part.lines[-1].number + 1}" in part.render()
    with pytest.raises(BadInput, match="ends at line 1000"):
        read_lines(tmp_path, "long", 1001)


def test_a_pipe_is_not_read(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(BadInput, match="not a file"):
        read_lines(tmp_path, "pipe")
