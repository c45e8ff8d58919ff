"""The installation that the manual's commands speak of: a project in ~/src/db, and a scripted model."""

import json

from tests.support.code_tasks import PLAN, finish, shell
from tests.support.diagnoses import report
from tests.support.evaluations import codemap, evaluate, region
from tests.support.git_project import GitProject
from tests.support.model_server import offered
from tests.support.suites import junit, write_suite
from tests.support.yards import run_suite
from testyard.outbox.events import Key, publish
from testyard.outbox.tables import outbox_events

JOURNAL = "def lock(tries={}):\n    if tries < 2:\n        raise ConnectionError('the lock was refused')\n"
SOURCES = {
    "calc.py": "def add(a, b):\n    return a + b\n",
    "journal.py": JOURNAL.format(2),
    "conftest.py": "",
    "tests/test_calc.py": "import calc\n\ndef test_add():\n    assert calc.add(1, 2) == 3\n",
    "tests/test_journal.py": "import journal\n\ndef test_lock():\n    journal.lock()\n",
}
STARTED = "2026-03-02 01:00:00 INFO opening the journal\n"
FAILED = f"{STARTED}2026-03-02 01:00:01 ERROR test_lock: page 7 is missing\n"
FILES = {
    "build.log": FAILED,
    "app.log": FAILED,
    "db.log": STARTED,
    "passed.log": STARTED,
    "junit.xml": junit(passed=["a"]),
    "build/reports/junit.xml": junit(passed=["a"], failed=["b"]),
    "issue.txt": "The journal's lock is refused",
    "tests.csv": "id,module\ntests.test_wal::test_sync,storage\n",
    "trace.csv": "job,submit_s,machines,runtime_s,limit_s\na,0,80,60,90\nb,1,40,60,90\n",
}


def answer(request):
    """The scripted model's reply, by the job that it is given."""
    tools = offered(request)
    if "submit_diagnosis" in tools:
        return report(file="build.log" if "build.log" in str(request) else "local-1/test.log")
    if "put_trace" in tools:
        return codemap()
    if "edit" not in tools:
        return PLAN if "steps" in str(request.get("response_format")) else {"tests": []}
    if any(message["role"] == "tool" for message in request["messages"]):
        return finish()[0]
    return shell("sed -i s/tries=1/tries=2/ journal.py && echo '# Retries.' >> journal.py")


def install(home, folder):
    """`main` has broken a test since `v2.1`. `topic` is checked out, with an edit."""
    project = GitProject(folder, SOURCES)
    write_suite(
        home / "suites",
        "unit",
        project="db",
        repository=str(folder),
        branch="main",
        command="pytest --junitxml=report.xml",
        env={"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
    )
    project.git("tag", "v2.1")
    project.commit({"journal.py": JOURNAL.format(1)}, "Try the lock once")
    project.git("checkout", "-b", "topic")
    project.commit({"calc.py": SOURCES["calc.py"].replace("a + b", "b + a")})
    for name, text in {**FILES, "calc.py": SOURCES["calc.py"]}.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return project


def run_nights(yard, project):
    """The second leaves cluster 1."""
    for revision in ("v2.1", "main"):
        run_suite(yard, yard.settings.home / "suites/unit.yaml", commit=project.git("rev-parse", revision))


def run_branches(yard, project):
    project.git("branch", "release-2.1", "v2.1")
    for branch in ("release-2.1", "main"):
        run_suite(yard, yard.settings.home / "suites/unit.yaml", branch=branch)


def park_events(yard, project):
    with yard.store.write() as conn:
        for batch in (1, 2, 3):
            publish(conn, Key("batch", batch, 9, "batch.finished"), "db", {}, ["webhook:dashboard"])
        conn.execute(outbox_events.update().values(state="dead"))


def save_baseline(yard, project):
    truth = {"core_regions": [region("calc.py", 1, 2)]}
    case = {"repository": "../..", "commit": project.git("rev-parse", "HEAD"), "question": "add"}
    for name in ("cases", "baselines"):
        (project.folder / "evaluation" / name).mkdir(parents=True)
    (project.folder / "evaluation/cases/add.json").write_text(json.dumps(case | {"ground_truth": truth}))
    _, summary = evaluate(yard, project.folder / "evaluation/cases", without_a_model=True)
    (project.folder / "evaluation/baselines/locate.json").write_text(summary.model_dump_json())
