import json

import pytest

from tests.support.api import new_token, serving
from tests.support.shop import BROKEN_CART, FILES, QUICK, shop, shop_suite
from tests.support.yards import run_suite
from testyard.batches.queries import list_batches
from testyard.core.actor import SYSTEM, Actor, Role
from testyard.selection.checks import list_selection_checks
from testyard.selection.diffs import ChangedFile, Diff
from testyard.selection.importing import ListedTest, import_tests
from testyard.selection.nightly import check_whole_runs
from testyard.selection.selecting import select_tests
from testyard_base.errors import Forbidden

CART = Diff([ChangedFile("cart.py", "cart.py")], rules=FILES[".testyard/selection.yaml"])
LIST = (
    "Test ID;Description;Duration;Notes\r\n"
    "tests/test_cart.py::test_total;Adds prices;1,5;x\r\n"
    "tests.test_cart::test_empty;;2m;\r\n"
    "tests/test_tax.py::test_rate;;;\r\n"
)


@pytest.fixture
def project(tmp_path, home):
    project = shop(tmp_path / "shop")
    shop_suite(home, project.folder)
    return project


def test_import_a_list_then_select_for_revisions_or_a_diff_and_submit(cli, yard, project, tmp_path):
    project.git("switch", "-qc", "topic")
    commit = project.commit(BROKEN_CART)
    assert "The whole suite runs" in cli("select", "main", cwd=project.folder).stdout
    (tmp_path / "tests.csv").write_text(LIST, encoding="utf-8-sig")
    assert cli("catalogue", "import", "tests.csv").stdout == "Imported 3 tests.\n"

    chosen = json.loads(cli("select", "main", "topic", "--repo", "shop", "--submit", "--json").stdout)
    assert sorted(chosen["requests"]) == ["tests/test_cart.py::test_empty", "tests/test_cart.py::test_total"]
    assert chosen["seconds"] == 121.5
    (batch,) = list_batches(yard, SYSTEM).items
    assert ([batch.id], batch.commit) == (chosen["submission"]["batch_ids"], commit)

    diff = project.git("diff", "main") + "\n"
    shown = cli("select", "--diff", "-", "--max-time", "1m", stdin=diff, cwd=project.folder).stdout
    assert "test_total  cart" in shown
    assert "Selected 1 of 3 tests" in shown


def test_a_wrong_list_names_its_rows_and_imports_nothing(cli, yard, project, tmp_path):
    (tmp_path / "tests.csv").write_text("id,seconds\na::b,1\n,2\nc::d,soon\nTotal,3\n")
    done = cli("catalogue", "import", "tests.csv")
    assert done.returncode == 2
    assert all(f"tests.csv: row {row}" in done.stderr for row in (3, 4, 5))
    assert select_tests(yard, SYSTEM, CART).total == 0


def test_selecting_and_importing_need_their_roles(yard, project):
    with pytest.raises(Forbidden):
        select_tests(yard, Actor("other", {"elsewhere": Role.MAINTAINER}), CART, "unit")
    with pytest.raises(Forbidden):
        import_tests(yard, Actor("dev", {"default": Role.DEVELOPER}), [ListedTest("a::b")])


def test_a_nightly_shows_what_selection_would_have_missed_and_it_learns(make_yard, store_url, project, home):
    yard = make_yard(store=store_url, **QUICK)
    import_tests(yard, SYSTEM, [ListedTest("tests/test_cart.py::test_removed_long_ago")])
    hidden = (
        "from importlib import import_module\n\ndef rate():\n    return import_module('cart').total([20])\n"
    )

    def nightly(files):
        project.commit(files)
        run_suite(yard, home / "suites" / "unit.yaml")
        for _ in range(2):
            check_whole_runs(yard)

    nightly({"tax.py": hidden})
    assert {test.module for test in select_tests(yard, SYSTEM, CART).tests} == {"cart"}
    nightly(BROKEN_CART)
    (check,) = list_selection_checks(yard, SYSTEM).items
    assert (check.selected, check.total, check.broken) == (2, 3, 2)
    assert check.missed_tests == ["tests/test_tax.py::test_rate"]
    reasons = {test.id: test.reason for test in select_tests(yard, SYSTEM, CART).tests}
    assert "failed" in reasons["tests/test_tax.py::test_rate"]


def test_the_commands_work_against_a_server(cli, yard, project, tmp_path):
    project.commit(BROKEN_CART)
    (tmp_path / "tests.csv").write_text(LIST)
    with serving(yard) as url:
        remote = {
            "TESTYARD_SERVER": url,
            "TESTYARD_TOKEN": new_token(yard),
            "TESTYARD_HOME": str(tmp_path / "no"),
        }
        assert cli("catalogue", "import", "tests.csv", **remote).returncode == 0
        done = cli("select", "HEAD~", "--submit", cwd=project.folder, **remote)
    assert "Selected 2 of 3 tests" in done.stdout
    assert len(list_batches(yard, SYSTEM).items) == 1
