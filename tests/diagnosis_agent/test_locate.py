import json

import pytest

from diagnosis_agent.locate import candidates
from diagnosis_agent.locate.outline import pieces
from diagnosis_agent.locate.ranking import locate

TREE = {
    "db/journal.py": "import os\n\n\ndef rotate(path):\n    os.rename(path, path + '.1')\n\n\n"
    "def replay(entries):\n    raise ValueError('checksum of segment does not agree')\n",
    "db/cache.go": "package db\n\n// Evict drops the oldest entry.\nfunc (c *Cache) Evict() {\n}\n",
    "net/retry.c": "static int\nbackoff_delay(int attempt)\n{\n    return 1 << attempt;\n}\n",
    "tests/test_journal.py": "def test_rotate():\n    rotate('journal')  # rotate the journal\n",
    "docs/journal.md": "# Journal\nRotate the journal often. The journal can rotate.\n",
    "build/journal.py": "def rotate(path): ...\n",
    ".gitignore": "build/\n",
}


@pytest.fixture
def tree(tmp_path):
    for path, text in TREE.items():
        (tmp_path / "tree" / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "tree" / path).write_text(text)
    (tmp_path / "tree/blob").write_bytes(b"\0rotate journal")
    return tmp_path / "tree"


@pytest.mark.parametrize(
    ("question", "path", "name"),
    [
        ("Rotating the journal loses a file", "db/journal.py", "rotate"),
        ("Crash\nchecksum of segment does not agree", "db/journal.py", "replay"),
        ('Crash\n  File "C:\\site\\db\\journal.py", line 9', "db/journal.py", "replay"),
        ("Cache.Evict is slow", "db/cache.go", "Evict"),
        ("overflow at retry.c:4", "net/retry.c", "backoff_delay"),
    ],
)
def test_the_code_comes_before_its_tests_and_manuals(tree, question, path, name):
    regions = locate(tree, question)
    assert (regions[0].path, regions[0].name) == (path, name)
    assert not {"build/journal.py", "blob"} & {region.path for region in regions}


@pytest.mark.parametrize(
    ("source", "name"),
    [
        ("pub(crate) async fn open<T>(a: T) {", "open"),
        ("  public static List<String> open(int a,\n int b) throws IOException {", "open"),
        ("void Db::open(int a) const {", "open"),
        ("export const open = async (a) => {", "open"),
        ("  def self.open\n  end", "open"),
        ("type Store struct {", "Store"),
        ("open() {", "open"),
        ("  if (open(a)) {", ""),
        ("class of errors that we see", ""),
    ],
)
def test_definitions_are_found_in_many_languages(source, name):
    assert [piece.name for piece in pieces(source + "\n")] == [name]


def test_pieces_cover_every_line_once():
    text = "".join(TREE.values()) + "x = 1\n" * 200
    lines = [line for piece in pieces(text) for line in range(piece.start, piece.end + 1)]
    assert lines == list(range(1, text.count("\n") + 1))


def test_a_tree_too_large_to_read_is_narrowed_first(tree, monkeypatch):
    for number in range(600):
        (tree / f"a{number}.py").write_text(f"def handler{number}(value):\n    return value  # a file\n")
    monkeypatch.setattr(candidates, "READ_BYTES", 5000)
    assert locate(tree, "backoff_delay gives a wrong value")[0].path == "net/retry.c"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_the_command_reads_a_question_however_it_was_saved(cli, tree, tmp_path, encoding):
    (tmp_path / "q.txt").write_bytes("Evict is slow\r\nin the café’s cache\r\n".encode(encoding))  # noqa: RUF001
    best = json.loads(cli("locate", tree, "--question-file", "q.txt", "--json").stdout)["regions"][0]
    assert (best["path"], best["start"], best["end"]) == ("db/cache.go", 3, 5)


@pytest.mark.parametrize(
    ("folder", "question", "message"),
    [
        ("tree", "absent", "absent: No such file"),
        ("tree", "empty", "empty: holds no"),
        ("q", "q", "q is not a folder"),
    ],
)
def test_bad_input_is_named(cli, tree, tmp_path, folder, question, message):
    (tmp_path / "empty").write_text("\n")
    (tmp_path / "q").write_text("journal")
    done = cli("locate", folder, "--question-file", question, "--json")
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr
