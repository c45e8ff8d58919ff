import pytest

from diagnosis_agent.code.editing import Edit, editing_tools
from diagnosis_agent.code.patches import violations, weakened_tests
from diagnosis_agent.tools import Refusal
from tests.support.git_project import GitProject
from testyard.code_tasks.branches import difference
from testyard.core.sections.code import CodeSettings
from testyard_base.markdown import fenced

GO_TEST = 'func TestOpen(t *testing.T) {\n\tt.Fatal("closed")\n}\n'
PY_TEST = "def test_a():\n    assert a() == 1\n\n\ndef test_b():\n    b()\n"


@pytest.fixture
def project(tmp_path):
    return GitProject(tmp_path / "project", {"README.md": ""})


def patch_of(project, before, after):
    return difference(project.folder, f"{project.commit(before)}..{project.commit(after)}")


@pytest.mark.parametrize(
    ("path", "before", "after", "flag"),
    [
        ("tests/test_a.py", PY_TEST, None, "file is deleted"),
        ("tests/test_a.py", PY_TEST, PY_TEST.replace("test_b", "check_b"), "test_b is deleted"),
        ("tests/test_a.py", PY_TEST, f"@pytest.mark.xfail\n{PY_TEST}", "skips tests"),
        ("tests/test_a.py", PY_TEST, PY_TEST.replace("assert", "# assert"), "assertion is removed"),
        ("tests/test_a.py", PY_TEST, PY_TEST.replace("    assert", "    return\n    assert"), "return early"),
        ("tests/tést a.py", PY_TEST, PY_TEST.replace("== 1", ">= 0"), "assertion is removed"),
        ("db_test.go", GO_TEST, GO_TEST.replace("Fatal", "Log"), "assertion is removed"),
        ("a.spec.js", "it('opens', f)\n", "it.skip('opens', f)\n", "skips tests"),
        ("conftest.py", "", "import os\nos._exit(0)\n", "how tests are run"),
        ("tests/test_a.py", PY_TEST, f"{PY_TEST}\n\ndef test_c():\n    assert c()\n", None),
        ("tests/test_a.py", PY_TEST, PY_TEST.replace("    ", "\t"), None),
        ("db.py", "assert x\n-- a\n\f\n", "++ b\r\n", None),
        ("db.rs", "", "let rest = items.iter().skip(1);\n", None),
    ],
)
def test_weakened_tests_are_flagged_and_other_changes_are_not(project, path, before, after, flag):
    flags = weakened_tests(patch_of(project, {path: before}, {path: after}))
    assert flag in " ".join(flags) if flag else flags == []


@pytest.mark.parametrize("path", [".GitHub/workflows/a.yml", "docs/CODEOWNERS", '.github/"é\t.yml'])
def test_a_protected_path_is_known_however_it_is_spelled(project, path):
    patch = patch_of(project, {}, {path: "x", "free": "x"})
    assert violations(patch, CodeSettings().protected_paths) == [f"{path} is protected."]


def test_an_edit_keeps_line_ends_and_refuses_to_guess(tmp_path):
    edit = editing_tools(tmp_path)[0].run
    (tmp_path / "a").write_bytes(b"caf\xe9\r\nx\r\ny\r\nx\r\n")
    with pytest.raises(Refusal, match="2 times"):
        edit(Edit(path="a", old="x", new="z"))
    edit(Edit(path="/sandbox/workspace/a", old="x\ny", new="y\nz"))
    assert (tmp_path / "a").read_bytes() == b"caf\xe9\r\ny\r\nz\r\nx\r\n"


def test_text_cannot_close_its_fence():
    assert fenced("```\n@all") == "````\n```\n@all\n````"
