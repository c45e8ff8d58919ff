import pytest

from tests.support.git_project import GitProject
from testyard.selection.diffs import ChangedFile, diff_between, parse_diff
from testyard_base.errors import BadInput

BODY = "".join(f"line {n}\n" for n in range(20))
EXPECTED = {
    ChangedFile("src/wal.py", "src/wal.py"),
    ChangedFile("old name.txt", "new name.txt"),
    ChangedFile("gone.txt", None),
    ChangedFile(None, "données/é.bin"),
    ChangedFile(None, "empty"),
    ChangedFile("was_empty.py", "was_empty.py"),
}


@pytest.fixture
def project(tmp_path):
    files = {"src/wal.py": "def replay_log():\n    return 1\n", "old name.txt": BODY, "gone.txt": "x\n"}
    files |= {"tests/test_a.py": "replay_log()\n", "tests/test_b.py": "other()\n", "was_empty.py": ""}
    project = GitProject(tmp_path / "project", {**files, ".testyard/selection.yaml": "ignore: docs/\n"})
    project.git("switch", "-qc", "topic")
    moves = {"old name.txt": None, "new name.txt": BODY, "gone.txt": None, "données/é.bin": "\0\1"}
    project.commit({"src/wal.py": "def replay_log():\n    return 2\n", **moves, "was_empty.py": "y = 1\n"})
    project.commit({"empty": ""})
    return project


def test_two_revisions_give_only_the_branchs_own_change_and_the_bases_rules(project):
    project.commit({".testyard/selection.yaml": "ignore: '*'\n"})
    project.git("switch", "-q", "main")
    project.commit({"tests/test_c.py": "later\n"})
    diff = diff_between(project.folder / "src", "main", "topic")
    assert set(diff.files) == {*EXPECTED, ChangedFile(*[".testyard/selection.yaml"] * 2)}
    assert (diff.symbols, diff.mentions) == (["replay_log"], ["tests/test_a.py"])
    assert (diff.behind, diff.rules.strip()) == ([ChangedFile(None, "tests/test_c.py")], "ignore: docs/")


@pytest.mark.parametrize(
    ("options", "save"),
    [
        (["diff"], str.encode),
        (["diff", "--color=always"], str.encode),
        (["diff", "--no-prefix"], str.encode),
        (["diff", "--binary"], lambda text: text.encode("utf-8-sig")),
        (["diff"], lambda text: text.replace("\n", "\r\n").encode("utf-16")),
        (["diff"], lambda text: text.replace("\n", "\r").encode()),
        (["format-patch", "--stdout"], str.encode),
    ],
)
def test_a_diff_means_the_same_however_it_was_saved(project, options, save):
    diff = parse_diff(save(project.git(*options, "main..topic") + "\n"), "change.diff")
    assert {(file.old or file.new, file.new) for file in diff.files} == {
        (file.old or file.new, file.new) for file in EXPECTED
    }
    assert ChangedFile(None, "données/é.bin") in diff.files


@pytest.mark.parametrize(
    "data", [b"", b"hello\n", b"--- a/x\n+++ b/x\n@@ -1,9 +1,9 @@\n-a\n", bytes(range(256))]
)
def test_what_is_not_a_whole_diff_is_refused(data):
    with pytest.raises(BadInput, match=r"change\.diff: "):
        parse_diff(data, "change.diff")


def test_an_unknown_revision_is_named(project):
    with pytest.raises(BadInput, match="'--output=x'"):
        diff_between(project.folder, "main", "--output=x")


def test_a_submodule_that_moves_is_a_change_even_where_git_is_told_to_ignore_it(tmp_path):
    listed = '[submodule "lib"]\npath = lib\nurl = ../lib\nignore = all\n'
    project = GitProject(tmp_path, {".gitmodules": listed})
    for digit in "12":
        project.git("update-index", "--add", "--cacheinfo", f"160000,{digit * 40},lib")
        project.git("commit", "--allow-empty", "-m", "Move lib")
    assert diff_between(tmp_path, "HEAD~", "HEAD").files == [ChangedFile("lib", "lib")]
