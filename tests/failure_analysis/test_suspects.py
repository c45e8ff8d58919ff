"""Suspects in real git repositories."""

import json
import random

import pytest

from failure_analysis.grouping.grouping import group
from failure_analysis.grouping.signatures import signature, signatures
from failure_analysis.reports.cases import Case, Status
from failure_analysis.suspects.changes import Changes
from failure_analysis.suspects.judging import by_changes
from failure_analysis.suspects.outline import Outline
from failure_analysis.suspects.ranker import rank_suspects
from tests.support.git_project import GitProject
from testyard_base.errors import BadInput

BITS = """\
#include "server.h"

static int clamp(int offset) {
    if (offset < 0) return 0;
    return offset;
}

long countBits(char *text, long size) {
    long total = 0;
    size = clamp(size);
    assert(size >= 0);
    return total + size;
}
"""
LISTS = "int listLength(list *all) {\n    if (!all) return 0;\n    return all->length;\n}\n"
TESTS = """\
TEST(Db, Sums) {
  EXPECT_EQ(3, countBits("abc", 3));
}

TEST(Db, Holds) {
  EXPECT_EQ(0, listLength(NULL));
}

TEST(Db, Wraps) {
  ASSERT_TRUE(countBits("", -1) == 0);
}
"""
ASSERTION = "db: /ci/build/../src/bitops.c:11: countBits: Assertion `size >= 0' failed.\nAborted"


class Project(GitProject):
    def __init__(self, folder):
        super().__init__(folder)
        self.good = self.commit({"src/bitops.c": BITS, "src/lists.c": LISTS, "tests/db_test.cc": TESTS})

    def edit(self, path, old, new, **details):
        text = (self.folder / path).read_text()
        assert old in text
        return self.commit({path: text.replace(old, new)}, **details)

    def break_bits(self, **details):
        return self.edit("src/bitops.c", "size = clamp(size);", "size = clamp(size) - 1;", **details)

    def change_lists(self):
        return self.edit("src/lists.c", "(!all)", "(!all || all->length < 0)")

    def changes(self):
        return Changes(self.folder, self.good, "HEAD")

    def rank(self, text=ASSERTION, name="Sums", **options):
        return rank_suspects(self.changes(), [[signature(failed(name, text))]], **options)[0]


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "db")


def failed(name, text):
    return Case("Db", name, Status.FAILED, text=text)


def commits(ranking):
    return [each.commit for each in ranking.suspects]


def test_the_commit_that_changed_the_failing_function_stands_out_with_its_hunk(project):
    project.commit({"README.md": "countBits in bitops.c sums the size"})
    culprit = project.break_bits(message="Be exact\n\nAt last.", author="Zoë <zoe@example.com>")
    other = project.change_lists()
    project.edit("src/bitops.c", "#include", "/* countBits asserts\n   its size */ #include")
    ranking = project.rank(ASSERTION.replace(":11:", ":12:"))
    first = ranking.suspects[0]
    assert (first.commit, first.author, first.subject, first.line) == (culprit, "Zoë", "Be exact", 11)
    assert first.why == "It changed countBits in src/bitops.c, which the failure's trace passes through."
    assert first.hunk.startswith("@@ -7,7 +7,7 @@\n")
    assert "\n-    size = clamp(size);\n+    size = clamp(size) - 1;\n" in first.hunk
    assert ranking.stands_out and ranking.chances[culprit] > 0.8 > 0.05 > ranking.chances[other]
    assert list(ranking.chances) == project.git("rev-list", "--reverse", f"{project.good}..").split()


def test_a_removed_line_is_blamed_where_it_would_stand_after_a_rename(project):
    culprit = project.edit("src/bitops.c", "    size = clamp(size);\n", "")
    project.git("mv", "src/bitops.c", 'src/bit "öps".c')
    project.change_lists()
    first = project.rank("tests/db_test.cc:2\nExpected equality").suspects[0]
    assert (first.commit, first.path, first.line) == (culprit, 'src/bit "öps".c', 10)
    assert first.why.startswith("It changed lines of src/bitops.c that are now part of countBits")


def test_documents_comments_and_reverted_commits_are_no_suspects(project):
    project.commit({"docs/bits.md": "countBits"})
    project.git("revert", "--no-edit", project.break_bits())
    project.edit(
        "src/bitops.c", "    return total + size;\n}\n", "    return total + size;\n}\n// countBits\n"
    )
    ranking = project.rank()
    assert (ranking.suspects, ranking.stands_out, sum(ranking.chances.values())) == ([], False, 0)
    assert ranking.summary.startswith("Nothing stands out")
    assert by_changes(project.changes()) is None


@pytest.mark.parametrize(
    ("path", "before", "old", "new"),
    [
        ("a.c", "", "check();", "// check();"),
        ("a.c", "", "check();", ""),
        ("a.c", "", "**page = 1;", "**page = 2;"),
        ("a.go", "glob := `src/*`\n", "size := 1", "size := 2"),
        ("a.py", 'QUERY = """\nselect\n"""\n', "size = 1", "size = 2"),
    ],
)
def test_code_is_never_taken_for_a_comment(project, path, before, old, new):
    project.good = project.commit({path: f'{before}{old}\n"""*/"""\n'})
    assert [project.edit(path, old, new)] == commits(project.rank())


def test_a_reverted_revert_is_a_suspect(project):
    project.git("revert", "--no-edit", project.break_bits())
    project.git("revert", "--no-edit", "HEAD")
    ranking = project.rank()
    assert commits(ranking) == [project.git("rev-parse", "HEAD")] and ranking.stands_out


def test_nothing_stands_out_for_a_failure_that_points_nowhere_until_history_does(project):
    lists = project.change_lists()
    bits = project.break_bits()
    plain = project.rank("connection refused", "Pings")
    assert plain.summary == "Nothing stands out among 2 commits."
    assert plain.suspects[0].why.endswith("though nothing in the failure points straight at that.")
    for commit, path in ((lists, "src/lists.c"), (bits, "src/bitops.c")):
        first = project.rank("connection refused", "Pings", broke_before=[{path}]).suspects[0]
        assert first.commit == commit and first.why.endswith("has broken these tests before.")


def test_a_change_to_the_failing_test_itself_can_be_the_first_suspect(project):
    culprit = project.edit("tests/db_test.cc", "EXPECT_EQ(3,", "EXPECT_EQ(4,")
    project.edit("tests/db_test.cc", "EXPECT_EQ(0,", "EXPECT_GE(0,")
    project.change_lists()
    first = project.rank("tests/db_test.cc:2\nExpected equality").suspects[0]
    assert (first.commit, first.why) == (culprit, "It changed tests/db_test.cc:2, where a test fails.")


@pytest.mark.parametrize("foxtrot", [False, True])
def test_a_merge_is_seen_through_to_the_commit_of_its_branch(project, foxtrot):
    project.git("switch", "-c", "topic")
    culprit = project.break_bits()
    project.commit({"src/extra.c": "int extra(void) {\n    return 1;\n}\n"})
    project.git("switch", "main")
    project.good = project.change_lists()
    if foxtrot:  # The good commit is then the merge's second parent.
        project.git("switch", "topic")
    project.git("merge", "--no-edit", "main" if foxtrot else "topic")
    ranking, merge = project.rank(), project.git("rev-parse", "HEAD")
    assert (ranking.suspects[0].commit, ranking.suspects[0].landed_in) == (culprit, merge)
    assert merge not in commits(ranking) and list(ranking.chances) == [merge]


def test_after_a_force_push_copies_are_cleared_and_a_dropped_commit_is_suspected(project):
    base = project.good
    fix = project.edit(
        "src/bitops.c", "    long total = 0;\n", "    long total = 0;\n    if (!text) size = 0;\n"
    )
    project.good = project.change_lists()
    project.git("reset", "--hard", base)
    project.git("cherry-pick", project.good)
    [suspect] = project.rank().suspects
    assert (suspect.commit, suspect.dropped) == (fix, True)
    assert suspect.why.startswith("The bad revision no longer has this commit, which changed countBits")


def test_a_submodule_bump_is_suspected_when_the_trace_passes_through_it(project):
    def pin(commit):
        project.git("update-index", "--add", "--cacheinfo", f"160000,{commit},vendor/zip")
        project.git("commit", "-m", "Bump")
        return project.git("rev-parse", "HEAD")

    (project.folder / "vendor/zip").mkdir(parents=True)
    project.good = pin("1" * 40)
    bump = pin("2" * 40)
    project.change_lists()
    ranking = project.rank("Error: bad window\n    at inflate (/ci/vendor/zip/inflate.c:7)", "Packs")
    first = ranking.suspects[0]
    assert first.why == "It moved the submodule vendor/zip, which the failure's trace passes through."
    assert first.commit == bump and f"+Subproject commit {'2' * 40}" in first.hunk


def test_failures_that_point_at_one_change_are_joined_and_others_are_not(project):
    cases = [
        failed("Sums", "tests/db_test.cc:2\nExpected equality of these values:\n  3\n  Which is: 2"),
        failed("Wraps", "tests/db_test.cc:10\nValue of: result\n  Actual: false\nExpected: true"),
        failed("Holds", "tests/db_test.cc:6\nExpected equality of these values:\n  0\n  Which is: 1"),
    ]

    def names(judge):
        return sorted([m.case.name for m in each.members] for each in group(signatures(cases), judge=judge))

    project.break_bits()
    project.change_lists()
    assert names(by_changes(project.changes())) == [["Holds"], ["Sums", "Wraps"]] != names(None)


def test_lines_are_blamed_as_git_blames_them(project):
    rng, lines = random.Random(0), [f"old_{n}();" for n in range(40)]
    project.good = project.commit({"a.c": "\n".join(lines)})
    for number in range(12):
        for part in range(3):
            at = rng.randrange(len(lines) + 1)
            lines[at : at + rng.randrange(4)] = [
                f"new_{number}_{part}_{n}();" for n in range(rng.randrange(4))
            ]
        project.commit({"a.c": "\n".join(lines)})
    changes = project.changes()
    ours = {
        n: changes.commits[each.commit].hash for each in changes.spots for n in each.marks if each.wrote(n)
    }
    gits = [row.split()[0] for row in project.git("blame", "-l", "--root", "a.c").split("\n")]
    assert ours == {n: commit for n, commit in enumerate(gits, 1) if commit != project.good}


def test_unusable_ranges_are_refused_by_name(project):
    later = project.break_bits()
    with pytest.raises(BadInput, match="older than the good one"):
        Changes(project.folder, later, project.good)
    with pytest.raises(BadInput, match="cannot find revision '--all'"):
        Changes(project.folder, "--all", later)
    project.git("checkout", "--orphan", "other")
    with pytest.raises(BadInput, match="share no history"):
        Changes(project.folder, later, project.commit({}))
    [ranking] = rank_suspects(Changes(project.folder, later, later), [[signature(failed("Sums", ASSERTION))]])
    assert ranking.summary.endswith("are the same commit.")


@pytest.mark.parametrize(
    ("path", "text", "names"),
    [
        ("a.c", "static struct page *\nread_page(int a,\n  int b)\n{\nretry:\n  HERE;\n}\n", ["read_page"]),
        ("a.cc", "Status DB::Get(const Key& k) const {\n  if (k) {\n    HERE;\n  }\n}\n", ["Get"]),
        ("a.py", 'class A:\n    def f(\n        x,\n    ):\n        """\nB."""\n        HERE\n', ["A", "f"]),
        ("a.go", "func (d *DB) Get(k string) error {\n\tfor k {\n\t\tHERE\n\t}\n}\n", ["Get"]),
        ("a.js", "describe('cart', () => {\n  it('adds', () => {\n    HERE\n  });\n});\n", ["cart", "adds"]),
        ("A.java", "public class A {\n  public int get() throws E {\n    HERE;\n  }\n}\n", ["A", "get"]),
        ("a.rs", "impl Db {\n    pub(crate) fn get<T>(&self) {\n        HERE\n    }\n}\n", ["Db", "get"]),
        ("a.tcl", "start_server {} {\n    test {SET works} {\n        HERE\n    }\n}\n", ["SET works"]),
    ],
)
def test_functions_are_found_in_each_language(path, text, names):
    line = text[: text.index("HERE")].count("\n") + 1
    assert [block.name for block in Outline(path, text).around(line)] == names


def test_triage_names_suspects_from_a_bare_mirror_and_masks_the_hunk(project, cli, tmp_path):
    token = "ghp_" + "a1B2" * 9
    culprit = project.edit("src/bitops.c", "size = clamp(size);", f'size = login("{token}");')
    project.change_lists()
    project.git("clone", "--mirror", ".", tmp_path / "mirror")
    case = f'<testcase classname="Db" name="Sums"><failure>{ASSERTION}</failure></testcase>'
    (tmp_path / "report.xml").write_text(f"<testsuite>{case}</testsuite>")
    done = cli("triage", "report.xml", "--repo", "mirror", "--good", project.good, "--bad", "main", "--json")
    [cluster] = json.loads(done.stdout)["clusters"]
    assert cluster["suspects"][0]["commit"] == culprit and token not in done.stdout
    shown = cli("triage", tmp_path / "report.xml", "--good", "HEAD~2", cwd=project.folder / "src").stdout
    assert "One stands out among 2 commits." in shown and '+    size = login("***");' in shown
    refused = cli("triage", "report.xml", "--repo", "mirror")
    assert refused.returncode == 2 and "--good" in refused.stderr
