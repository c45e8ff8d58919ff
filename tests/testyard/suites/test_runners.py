"""Each runner with its real tool, on a tiny project."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from tests.support import tiny_projects as tiny
from tests.support.git_project import GitProject
from tests.support.suites import write_suite
from tests.support.yards import run_suite
from testyard.core.actor import SYSTEM
from testyard.triage.results import list_results

pytestmark = pytest.mark.runner


def results(yard, submission):
    return [result for batch in submission.batches for result in list_results(yard, SYSTEM, batch.id).items]


def check(yard, folder, runner, project, **keys):
    """A whole run with a rerun, two shards, and one chosen test. Returns the whole run's results."""
    GitProject(folder / "project", project.files)
    keys = {"runner": runner, "command": project.command, "repository": "project", "reports": None} | keys

    whole = run_suite(yard, write_suite(folder, **keys, reruns=1))
    shards = run_suite(yard, write_suite(folder, **keys, shards=2))
    one = run_suite(yard, write_suite(folder, **keys), tests=[project.one])

    for submission in (whole, shards):
        found = [result for result in results(yard, submission) if "test_setup" not in result.name]
        found = [result for result in found if result.status != "skipped"]
        expected = {name: status for name, status in project.results.items() if name != "test_setup"}
        assert len(found) == len(expected), [batch.reason for batch in submission.batches]
        for result in found:
            (status,) = (
                status for name, status in expected.items() if result.name.removesuffix("()").endswith(name)
            )
            assert result.status in (("failed", "errored") if status == "red" else (status,)), result
        assert not [batch.reason for batch in submission.batches if ";" in batch.reason]
    assert {result.rerun for result in results(yard, whole) if result.cluster_id} == {"failed"}
    assert (one.outcome, one.batches[-1].reason) == ("passed", "")
    assert one.counts["passed"] == 1 + ("test_setup" in project.results)
    return {result.name: result for result in results(yard, whole)}


def need(program):
    return shutil.which(program) or pytest.skip(f"{program} is not installed")


def test_googletest(yard, tmp_path):
    if not Path("/usr/include/gtest").exists():
        pytest.skip("libgtest-dev is not installed")
    (source := tmp_path / "store_test.cc").write_text(tiny.GOOGLETEST.files["store_test.cc"])
    subprocess.run(
        [need("g++"), source, "-lgtest_main", "-lgtest", "-o", tmp_path / "store_test"], check=True
    )

    found = check(
        yard, tmp_path, "googletest", tiny.GOOGLETEST, command=f"ulimit -c 0; {tmp_path}/store_test; true"
    )

    assert "keys > 0" in found["Store::dies"].text

    each = f"{tmp_path}/store_test --gtest_output=xml:out/ --gtest_filter=$part"
    loop = f"ulimit -c 0; for part in Store.dies Tail.last; do {each}; done"
    plain = run_suite(yard, write_suite(tmp_path, command=loop, reports=["out"]))
    assert (plain.outcome, plain.counts["errored"]) == ("failed", 1)


def test_ctest_finds_the_tests_libraries_and_data_of_a_build_made_elsewhere(yard, tmp_path):
    build = {"command": f"{need('cmake')} -B build && cmake --build build", "outputs": ["build"]}
    check(yard, tmp_path, "ctest", tiny.CTEST, build=build)


def test_cargo(yard, tmp_path):
    env = {"PATH": f"{Path(need('cargo')).parent}:{os.defpath}", "RUST_TEST_THREADS": "2"}
    found = check(yard, tmp_path, "cargo", tiny.CARGO, env=env)
    assert "left: 2" in found["store::b_wrong"].text


def test_pytest_even_if_the_command_replaces_pythonpath(yard, tmp_path):
    found = check(yard, tmp_path, "pytest", tiny.PYTEST)
    assert "Fatal Python error: Aborted" in found["test_store::test_dies"].text


def test_node(yard, tmp_path):
    need("node")
    assert "first.test.js::store > first" in check(yard, tmp_path, "node", tiny.NODE)


@pytest.fixture
def postgres():
    """The variables that lead to a server of our own, and to pg_regress."""
    found = Path("/usr/lib/postgresql").glob("*/lib/pgxs/src/test/regress/pg_regress")
    regress = max(found, default=None) or pytest.skip("PostgreSQL is not installed")
    programs = regress.parents[5] / "bin"
    as_owner = {"user": "nobody", "cwd": "/"} if os.getuid() == 0 else {}
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        Path(folder).chmod(0o777)
        subprocess.run([programs / "initdb", "-NU", "tester", f"{folder}/data"], check=True, **as_owner)
        control = [programs / "pg_ctl", "-D", f"{folder}/data"]
        subprocess.run([*control, "-o", f"-F -h '' -k {folder}", "start"], check=True, **as_owner)
        yield {"PGHOST": folder, "PGUSER": "tester", "PATH": f"{regress.parent}:{programs}:{os.defpath}"}
        subprocess.run([*control, "-m", "immediate", "stop"], check=True, **as_owner)


def test_pg_regress(yard, tmp_path, postgres):
    command = f"{tiny.PG_REGRESS.command} --dbname batch$TESTYARD_BATCH"
    wrong = check(yard, tmp_path, "pg_regress", tiny.PG_REGRESS, command=command, env=postgres)[
        "regress::wrong"
    ]
    assert wrong.message == 'ERROR: table "gone" does not exist'
    assert "-ERROR:  permission denied" in wrong.text
