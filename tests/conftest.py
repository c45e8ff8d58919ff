import gc
import os
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest
import yaml
from hypothesis import settings

from tests.support.cluster import running_cluster
from tests.support.mysql import MySQL

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")

# NumPy would start a pool of threads in every process, and the tests' matrices are too small to gain by it.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

_cluster_life = ExitStack()


def _no_skips_in_ci(report):
    if os.environ.get("CI") == "true" and report.skipped and not hasattr(report, "wasxfail"):
        report.outcome = "failed"
        report.longrepr = f"A skip is a failure under CI=true. {report.longrepr[2]}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _no_skips_in_ci((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _no_skips_in_ci((yield))


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A file or class keeps to one process, as do the users of the one cluster. Slow tests go first."""
    for item in items:
        if "cli" in item.fixturenames:
            item.add_marker(pytest.mark.process)
        group = "cluster" if item.get_closest_marker("kubernetes") else item.parent.nodeid.replace("::", ".")
        item.add_marker(pytest.mark.xdist_group(group))
    slow = ("kubernetes", "airflow", "chaos", "browser")
    items.sort(key=lambda item: [not item.get_closest_marker(marker) for marker in slow])


def pytest_collection_finish():
    gc.freeze()  # the imported libraries hold no garbage, so later collections need not walk them


@pytest.hookimpl(wrapper=True)
def pytest_runtest_teardown(nextitem):
    """An idle cluster still burns CPU, so it stops after its last test and not at the session's end."""
    try:
        return (yield)
    finally:
        if not (nextitem and nextitem.get_closest_marker("kubernetes")):
            _cluster_life.close()


@pytest.fixture(scope="session")
def cluster():
    return _cluster_life.enter_context(running_cluster())


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    """An empty TESTYARD_HOME, and none of the developer's own settings."""
    for name in [name for name in os.environ if name.startswith(("TESTYARD_", "OPENAI_"))]:
        monkeypatch.delenv(name)
    # As in an activated environment: suites that say `python -m pytest` get this Python, not the system's.
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    # Or any test with a worker and a regression would gain batches, at a moment that it cannot know.
    monkeypatch.setenv("TESTYARD_SELECTION__PROVE", "false")
    folder = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("TESTYARD_HOME", str(folder))
    yield folder
    if any(folder.glob("machines/*/[0-9]*")):  # a hold, or a failed test, has left processes running
        from testyard.stack.demo import clean_local_machines

        clean_local_machines(folder)


@pytest.fixture(scope="session")
def mysql_server(tmp_path_factory):
    server = MySQL(tmp_path_factory.mktemp("mysql")).start()
    yield server
    server.stop()


@pytest.fixture
def mysql_url(mysql_server):
    return mysql_server.new_database()


@pytest.fixture(params=["sqlite", pytest.param("mysql", marks=pytest.mark.mysql)])
def store_url(request, home):
    if request.param == "mysql":
        return request.getfixturevalue("mysql_url")
    return f"sqlite:///{home / 'testyard.db'}"


@pytest.fixture(scope="session")
def empty_store(tmp_path_factory):
    """A SQLite file with the schema, which is far quicker to copy than to make again."""
    from testyard.core.settings import Settings
    from testyard.installation import open_yard

    folder = tmp_path_factory.mktemp("empty")
    file = folder / "testyard.db"
    open_yard(Settings(home=folder, store=f"sqlite:///{file}")).store.close()
    return file


@pytest.fixture
def make_yard(home, empty_store):
    """Opens a yard with these settings. They go to the home's testyard.yaml, so child processes agree."""
    from testyard.installation import open_yard

    opened = []

    def make(**configuration):
        (home / "testyard.yaml").write_text(yaml.safe_dump(configuration))
        if not (home / empty_store.name).exists() and "mysql" not in (configuration.get("store") or ""):
            shutil.copy(empty_store, home)
        opened.append(open_yard())
        return opened[-1]

    yield make
    for each in opened:
        each.store.close()


@pytest.fixture
def yard(make_yard):
    return make_yard()


@pytest.fixture
def any_yard(make_yard, store_url):
    return make_yard(store=store_url)


@pytest.fixture
def cli(tmp_path):
    """Runs `testyard` in tmp_path, and returns the finished process with its output as text."""

    def run(*arguments, stdin=None, cwd=tmp_path, **env):
        command = [sys.executable, "-m", "testyard", *map(str, arguments)]
        return subprocess.run(
            command, cwd=cwd, input=stdin or "", env={**os.environ, **env}, capture_output=True, text=True
        )

    return run
