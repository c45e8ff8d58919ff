import json
import os
import sysconfig
import venv

import pytest
import yaml

from tests.support.git_project import GitProject
from tests.support.model_server import ModelServer, call, status
from tests.support.suites import write_suite
from tests.support.yards import run_suite
from testyard.stack.doctor import examine
from testyard.stack.guessing import guess_runner
from testyard.stack.scaffold import write_starter

TESTS = {"test_sum.py": "def test_sum(): assert 1 + 1 == 2\n"}


@pytest.mark.parametrize("in_git", [True, False])
def test_what_init_writes_passes_the_doctor_and_runs(in_git, tmp_path, cli):
    project = tmp_path / "my project"
    if in_git:
        GitProject(project, TESTS)
    else:
        project.mkdir()
        (project / "test_sum.py").write_text(TESTS["test_sum.py"])

    assert cli("init", cwd=project).returncode == 0

    checked = cli("doctor", cwd=project)
    assert checked.returncode == 0, checked.stdout
    assert "plan nightly" in checked.stdout
    ran = cli("run", "suites/tests.yaml", "--json", cwd=project, PYTHONPROFILEIMPORTTIME="1")
    assert json.loads(ran.stdout)["counts"]["passed"] == 1
    for done in (ran, cli("--help", PYTHONPROFILEIMPORTTIME="1")):
        assert "typer" in done.stderr and "pydantic_ai" not in done.stderr


@pytest.mark.code_task
def test_a_python_outside_the_sandbox_is_lent_by_init_or_else_named(tmp_path, make_yard, monkeypatch):
    venv.create(tmp_path / "env", symlinks=True)
    [packages] = (tmp_path / "env").glob("lib/*/site-packages")
    (packages / "ours.pth").write_text(sysconfig.get_path("purelib"))
    (packages / "dependency.py").touch()
    monkeypatch.setenv("PATH", f"{tmp_path}/env/bin:{os.environ['PATH']}")
    project = GitProject(tmp_path / "project", TESTS | {"conftest.py": "import dependency"}).folder
    write_starter(project)
    lent = yaml.safe_load((project / "testyard.yaml").read_text())["pools"]

    def run(pools):
        yard = make_yard(pools=pools, suites=[str(project / "suites")], batches={"poll": "0.1s"})
        warned = [each.text for each in examine() if "sandbox.readable" in each.text]
        return run_suite(yard, project / "suites/tests.yaml", trusted=False).batches[0], warned

    batch, [warning] = run({})
    assert batch.outcome == "no_results" and f"{tmp_path}/env" in warning and warning in batch.reason
    batch, warnings = run(lent)
    assert (batch.outcome, warnings) == ("passed", [])


def test_the_doctor_tries_the_model_and_its_fallback(yard, monkeypatch):
    def step(request):
        if request["model"] == "spare":
            return status(404)
        return call("read_log") if "tools" in request else {"total": 5}

    with ModelServer(step) as server:
        server.use(monkeypatch)
        monkeypatch.setenv("TESTYARD_MODEL_FALLBACK", "spare")
        found = {finding.subject: finding for finding in examine()}
    assert found["model"].level == "ok" and "calls tools" in found["model"].text
    assert found["fallback model"].level == "problem" and "not found" in found["fallback model"].text


def test_init_tests_the_commit_and_not_an_installed_copy(tmp_path, cli):
    broken = {
        "src/psutil/__init__.py": "",
        "test_it.py": "import psutil\ndef test_it(): psutil.cpu_count()\n",
    }
    project = GitProject(tmp_path / "My Fork", broken).folder
    cli("init", cwd=project)
    assert json.loads(cli("run", "my-fork-tests", "--json", cwd=project).stdout)["counts"]["failed"] == 1
    assert "did you mean 'my-fork-tests'?" in cli("run", "myfork-tests", cwd=project).stderr


@pytest.mark.parametrize(
    ("files", "runner"),
    [
        ({"package.json": '{"devDependencies": {"mocha": "^10"}}'}, "npx mocha"),
        ({"package.json": '{"name": "jester"}'}, "node --test"),
        ({"CMakeLists.txt": ""}, "ctest"),
        ({"Cargo.toml": ""}, "cargo test"),
        ({"Makefile": "REGRESS = base\ninclude $(PGXS)"}, "installcheck"),
        ({"CMakeLists.txt": "", "package.json": "{}", "setup.py": ""}, "pytest"),
    ],
)
def test_init_guesses_the_runner(tmp_path, files, runner):
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert runner in guess_runner(tmp_path)["command"]


def test_init_says_so_when_it_cannot_tell_the_runner(tmp_path, cli):
    project = GitProject(tmp_path / "server", {"Makefile": "", "runtest": "", "utils/plot.py": ""}).folder

    assert "cannot tell" in cli("init", cwd=project).stdout
    ran = cli("run", "suites/tests.yaml", cwd=project)
    assert ran.returncode == 1 and "Write the command" in ran.stdout


def test_init_overwrites_nothing(tmp_path, cli):
    (tmp_path / "suites").mkdir()
    (tmp_path / "suites/tests.yaml").write_text("mine")

    assert cli("init").returncode == 2
    assert (tmp_path / "suites/tests.yaml").read_text() == "mine"
    assert not (tmp_path / "testyard.yaml").exists()


def test_the_doctor_names_each_problem_with_its_mend(home, make_yard, cli):
    make_yard(pools={"local": {"machines": 2, "health": "test $TESTYARD_MACHINE = local-1"}})
    write_suite(home / "suites", "wide", machines=3)
    write_suite(home / "suites", "secret", secrets={"KEY": "env:NOT_SET_ANYWHERE"})

    done = cli("doctor", "--json")

    problems = {
        each["subject"]: each["text"] for each in json.loads(done.stdout) if each["level"] == "problem"
    }
    assert done.returncode == 1
    assert problems.keys() == {"machine local-2", "suite wide", "suite secret"}
    assert "pool drain local-2" in problems["machine local-2"]
    assert "export NOT_SET_ANYWHERE" in problems["suite secret"]
