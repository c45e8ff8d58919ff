"""The agent's questions about the code, on a real repository."""

from types import SimpleNamespace

import pytest

from diagnosis_agent.diagnose.source import Source
from tests.support.git_project import GitProject
from testyard_base.errors import BadInput
from testyard_base.masking import Masker

BITOPS = "int count(int n) {\n    return n >> 3;\n}\n"
KEY_LINE = "MIIEvQIBADANBgkqhkiG9w0BAQEFAASCBKcwggSjAgEAAoIBAQC7VJTUt9Us8cKj"
KEY = f"-----BEGIN PRIVATE KEY-----\n{KEY_LINE}\n{KEY_LINE[::-1]}\n-----END PRIVATE KEY-----\n"


@pytest.fixture(scope="module")
def repo(tmp_path_factory):
    files = {"src/bitops.c": BITOPS, "src/util.c": "a\n", "deps/util.c": "b\n", "logo.png": "\0"}
    project = GitProject(tmp_path_factory.mktemp("source"), files)
    good = project.git("rev-parse", "HEAD")
    guilty = project.commit({"src/bitops.c": BITOPS.replace(">> 3", ">> 4")}, "Count faster")
    (project.folder / "link").symlink_to("/etc/passwd")
    tested = project.commit({"key.pem": KEY, "site.conf": "licence opensesame\n"}, "Add a key")
    later = project.commit({"src/bitops.c": "embargoed\n"})
    source = Source(project.folder / ".git", tested, good, Masker(["opensesame"]))
    return SimpleNamespace(ask=source.answer, good=good, guilty=guilty, tested=tested, later=later)


@pytest.mark.parametrize("path", ["src/bitops.c", "bitops.c", "/build/db/src/bitops.c", "../src/bitops.c"])
def test_a_file_is_read_at_the_tested_commit_as_a_stack_names_it(repo, path):
    shown = repo.ask("read_source", path=path, first=2, last=2)
    assert shown == "== src/bitops.c\n2:     return n >> 4;\n[lines 3 to 3 are not shown]"


def test_search_blame_and_diff_lead_to_the_commit(repo):
    assert repo.ask("search_source", pattern=r"N >> \d", regex=True).endswith("\n2:     return n >> 4;")
    assert repo.ask("search_source", pattern="embargoed") == "No line matches."
    blamed = repo.ask("blame_source", path="bitops.c").split("\n")
    assert blamed[3].startswith(f"{repo.guilty:.12} Count faster (dev, ") and blamed[4].startswith("2: ")
    assert "-    return n >> 3;\n+    return n >> 4;" in repo.ask("show_commit", commit=repo.guilty[:8])


@pytest.mark.parametrize(
    ("question", "arguments", "told"),
    [
        ("read_source", {"path": "../../etc/passwd"}, "no such file"),
        ("read_source", {"path": "util.c"}, "deps/util.c, src/util.c"),
        ("read_source", {"path": "logo.png"}, "not text"),
        ("blame_source", {"path": "bitops.c", "first": 9}, "only 3 lines"),
        ("search_source", {"pattern": "(", "regex": True}, "parenthesis"),
        ("show_commit", {"commit": "main"}, "tested history"),
        ("show_commit", {"commit": "--output=x"}, "tested history"),
    ],
)
def test_a_mistaken_question_is_told_why(repo, question, arguments, told):
    with pytest.raises(BadInput, match=told):
        repo.ask(question, **arguments)


def test_nothing_beyond_the_tested_history_and_no_secret_is_shown(repo):
    with pytest.raises(BadInput, match="tested history"):
        repo.ask("show_commit", commit=repo.later)
    assert repo.ask("read_source", path="link") == "== link\n1: /etc/passwd"
    shown = repo.ask("show_commit", commit=repo.tested) + repo.ask("read_source", path="key.pem", first=2)
    shown += repo.ask("blame_source", path="site.conf")
    assert "licence" in shown and KEY_LINE not in shown and "opensesame" not in shown
    for guess in (KEY_LINE[:9], "licence opens"):
        assert repo.ask("search_source", pattern=guess) == "No line matches."


def test_cited_lines_are_quoted_from_git_and_a_commit_must_be_in_range(repo):
    true = {"file": "bitops.c", "first": 2, "last": 2, "lines": ["made up"]}
    checked = repo.ask("check_source", citations=[true, true | {"last": 9}], commit=repo.guilty[:7])
    [cited] = checked["true"]
    assert (cited["file"], cited["lines"]) == ("src/bitops.c", ["    return n >> 4;"])
    assert checked["commit"] == repo.guilty and "only 3 lines" in checked["faults"][0]
    for commit in (repo.good, repo.later, "abcdef1"):
        checked = repo.ask("check_source", citations=[], commit=commit)
        assert checked["faults"] and not checked["commit"]
