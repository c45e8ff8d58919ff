from tests.support.git_project import GitProject
from tests.support.pages import fill, press, signed_in, text, visit
from tests.support.suites import RED, write_suite
from tests.support.yards import run_suite
from testyard.batches.queries import list_batches
from testyard.core.actor import SYSTEM

PATCH = "--- a/a.txt\n+++ b/a.txt\n@@ -1,2 +1,2 @@\n-old\n+new\n \n"


def test_a_patch_and_repetitions_are_submitted_and_judged(yard, home, tmp_path):
    project = GitProject(tmp_path / "project", {"a.txt": "old\n\n"})
    suite = write_suite(home / "suites", repository=str(project.folder), command=RED, preserve="never")
    patched, repeated = run_suite(yard, suite, patch=PATCH), run_suite(yard, suite, repeat=2)
    with signed_in(yard):
        assert "Against main: 1 new failure" in text(visit(f"batches?submission={patched.id}"))
        assert "Failed 2 of 2 runs" in text(visit(f"batches?submission={repeated.id}"))

        page = fill(visit("batches"), Patch=PATCH, **{"Run it": 10})
        assert "Submitted 10 batches" in text(press(page, "Submit"))
    assert list_batches(yard, SYSTEM).items[0].title == "suite, patched, run 10"
