from itertools import product

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pathspec import GitIgnoreSpec

from tests.support.model_server import ModelServer, status
from testyard.core.settings import SelectionSettings
from testyard.selection.diffs import ChangedFile, Diff
from testyard.selection.funnel import Funnel, Known
from testyard.selection.rules import matching, parse_rules
from testyard.selection.signals import Candidate
from testyard_base.errors import BadInput

RULES = """
modules:
  storage: [src/storage/, tests/storage/]
  query:
    paths: [./src/query/, tests/query/]
    uses: storage
  ui: [src/ui/, tests/ui/]
  tools: tools/
ignore: [docs/, "*.md"]
"""
TESTS = [
    Candidate(f"{path}::test_{case}", path, scenario=f"test_{case}", seconds=10)
    for module in ("storage", "query", "ui")
    for path in (f"tests/{module}/test_{module}{n}.py" for n in range(50))
    for case in "ab"
]


def edit(*paths):
    return [ChangedFile(path, path) for path in paths]


def select(files, *, model=None, tests=TESTS, runs_files=True, diff=None, **budget):
    known = Known(tests, runs_files=runs_files)
    funnel = Funnel(known, Diff(files, **diff or {}), parse_rules(RULES))
    return funnel.select(SelectionSettings(**budget), model)


def modules(selection):
    return {test.module for test in selection.tests}


def test_rules_narrow_the_selection_to_the_changed_module_and_its_users():
    assert modules(select(edit("src/ui/menu.py", "README.md"), max_tests=999)) == {"ui"}
    assert modules(select(edit("src/storage/wal.py"), max_tests=999)) == {"storage", "query"}


def test_a_catalogue_names_a_module_in_any_letter_case():
    listed = [test._replace(module=test.path.split("/")[1].upper()) for test in TESTS]
    assert modules(select(edit("src/ui/menu.py"), tests=listed, max_tests=999)) == {"ui"}


def test_modules_that_differ_only_in_case_keep_their_own_tests():
    listed = [test._replace(module=test.path.split("/")[1]) for test in TESTS]
    rules = parse_rules(RULES.replace("tools: tools/", "UI: tools/"))
    funnel = Funnel(Known(listed, runs_files=True), Diff(edit("src/ui/menu.py")), rules)
    assert modules(funnel.select(SelectionSettings(max_tests=999), None)) == {"ui"}


def test_no_change_is_not_blamed_on_the_rules():
    assert select([]).notes[0].startswith("No file has changed")


def test_both_names_of_a_renamed_file_and_a_deleted_one_count():
    assert select([ChangedFile("src/query/a.py", "src/ui/a.py")]).modules == ["query", "ui"]
    assert select([ChangedFile("src/ui/a.py", None)]).modules == ["ui"]


@pytest.mark.parametrize("unknown", ["requirements.txt", "data/schema.sql", ".env"])
def test_a_file_that_no_rule_covers_widens_the_selection(unknown):
    narrow = select(edit("src/ui/menu.py"))
    for wide in (select(edit("src/ui/menu.py", unknown)), select(edit(unknown))):
        assert len(wide.tests) > len(narrow.tests)
        assert wide.widened
        assert unknown in wide.notes[0]
    assert len(modules(select(edit("src/ui/menu.py", unknown), max_tests=999))) == 3


def test_only_ignored_files_select_nothing():
    assert select(edit("docs/guide.txt")).requests == []
    assert select(edit("tools/pack.py")).requests  # a module without tests of its own
    assert len(select(edit("Makefile"), max_time=1).tests) == 1


def test_a_budget_holds_but_changed_tests_always_run_as_whole_files():
    assert select(edit("src/ui/menu.py"), max_time="45s").seconds == 40
    selection = select(edit("tests/ui/test_ui7.py", "tests/query/test_query1.py"), max_tests=1)
    assert sorted(selection.requests) == ["tests/query/test_query1.py", "tests/ui/test_ui7.py"]
    assert {test.reason for test in selection.tests} == {"its file changed"}


def test_only_what_can_run_is_selected():
    files = [
        ChangedFile("tests/ui/test_ui1.py", "tests/ui/test_new.py"),
        ChangedFile(None, "other/test_x.py"),
    ]
    behind = [ChangedFile(None, "tests/ui/test_ui2.py"), *edit("tests/ui/test_ui3.py")]
    asked = select(files, diff={"behind": behind}, max_tests=999).requests
    assert [each for each in asked if each.endswith(".py")] == [
        "tests/ui/test_new.py",
        "tests/ui/test_ui3.py",
    ]
    assert not [each for each in asked if "test_ui1.py" in each or "test_ui2.py" in each]


def test_other_runners_get_a_changed_class_whole_and_everything_for_a_new_one():
    tests = [Candidate(f"org.app.{name}Test#check", f"org/app/{name}Test") for name in ("Cart", "Tax", "Log")]
    java = {"tests": tests, "runs_files": False, "max_tests": 1}
    assert select(edit("src/test/java/org/app/TaxTest.java"), **java).requests == ["org.app.TaxTest"]
    assert select([ChangedFile(None, "src/test/java/org/app/NewTest.java")], **java).requests is None


def test_a_test_that_mentions_the_change_crosses_modules():
    selection = select(
        edit("src/ui/menu.py"), diff={"mentions": ["tests/storage/test_storage9.py"]}, max_tests=200
    )
    outside = [test for test in selection.tests if test.module != "ui"]
    assert [test.reason.split(";")[0] for test in outside] == ["it mentions changed code"] * 2


def test_a_models_picks_go_first_and_its_inventions_are_dropped():
    wanted = "tests/ui/test_ui42.py::test_b"
    answer = {
        "tests": [{"id": "tests/made_up.py::test", "reason": "x"}, {"id": wanted, "reason": "opens\nmenus"}]
    }
    with ModelServer(answer) as server:
        selection = select(edit("src/ui/menu.py"), model=server.model(), max_tests=3)
    assert (selection.tests[0].id, selection.tests[0].reason) == (wanted, "opens menus")
    assert len(selection.tests) == 3
    assert set(selection.requests) <= {test.id for test in TESTS}


@pytest.mark.parametrize("reply", [status(401), "no idea"])
def test_if_the_model_fails_the_ranking_stands(reply):
    with ModelServer(reply) as server:
        selection = select(edit("src/ui/menu.py"), model=server.model())
    assert selection.tests == select(edit("src/ui/menu.py")).tests
    assert "The model failed" in selection.notes[0]


def test_the_prompt_does_not_grow_with_the_diff():
    sizes = []
    for count in (100, 5000):
        with ModelServer({"tests": []}) as server:
            select(edit(*(f"src/ui/part{n:04}/menu.py" for n in range(count))), model=server.model())
        sizes.append(len(server.requests[0]["messages"][-1]["content"]))
    assert sizes[1] <= sizes[0] + 10


@pytest.mark.parametrize(
    ("text", "cause"), [("modules: {a: {paths: x, uses: b}}", "no module 'b'"), ("ignores: [x]", "'ignore'")]
)
def test_wrong_rules_are_refused_by_name(text, cause):
    with pytest.raises(BadInput, match=rf"selection\.yaml.*{cause}"):
        parse_rules(text)


PARTS = st.sampled_from(["a", "ab", "b.py", "[ab]", "*", "**", "*.py", "a?"])


@given(
    st.tuples(
        st.sampled_from(["", "/"]),
        st.lists(PARTS, min_size=1, max_size=3).map("/".join),
        st.sampled_from(["", "/"]),
    ).map("".join)
)
def test_patterns_match_as_in_gitignore(pattern):
    paths = sorted("/".join(parts) for n in (1, 2, 3) for parts in product(["a", "ab", "b.py"], repeat=n))
    expected = GitIgnoreSpec.from_lines([pattern], backend="simple").match_files(paths)
    assert matching([pattern], paths) == set(expected)
    assert matching([pattern, "!b.py"], paths) == {
        path for path in matching([pattern], paths) if "b.py" not in path
    }
