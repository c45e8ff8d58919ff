"""Evaluation cases on a small repository, and scripts for the agent and its judges."""

import json
from datetime import UTC, datetime

import yaml

from tests.support.git_project import GitProject
from tests.support.model_server import call
from testyard.core.actor import SYSTEM
from testyard.evaluation.planning import RunRequest, create_run
from testyard.evaluation.running import TrialRunner

# Airflow starts a new DAG at once if its time has only just passed.
IN_HALF_A_YEAR = f"0 0 1 {(datetime.now(UTC).month + 5) % 12 + 1} *"
FILES = {
    "calc.py": "def add(a, b):\n    return a + b\n\n\ndef halve(a):\n    return a / 2\n",
    "test_calc.py": "from calc import add\n\nassert add(1, 2) == 3\n",
}
RUBRICS = [
    {"requirement": "Flow", "weight": 3, "children": [{"requirement": "Names add"}]},
    {"requirement": "Gives the operator", "weight": 3},
    {"requirement": "Mentions overflow", "weight": 2},
]


def region(path, start, end):
    return {"path": path, "start": start, "end": end}


class Cases:
    def __init__(self, root):
        self.project, self.folder = GitProject(root / "project", FILES), root / "cases"
        self.commit = self.project.git("rev-parse", "HEAD")
        self.folder.mkdir()

    def write(self, name, **changes):
        case = {
            "repository": "../project",
            "commit": self.commit,
            "question": f"How does add work? ({name})",
            "ground_truth": {"core_regions": [region("calc.py", 1, 2)]},
            "rubrics": RUBRICS,
        }
        (self.folder / f"{name}.yaml").write_text(yaml.safe_dump(case | changes))


def evaluate(yard, *paths, **options):
    """The run, and its summary."""
    run = create_run(yard, RunRequest(paths, **options))
    return run, TrialRunner(yard, SYSTEM, run).finish()


def codemap(start=1, end=2, summary="It adds."):
    return [
        call("put_trace", id="1", title="Adding", motivation="Sums matter.", details="See [1a]."),
        call("put_location", trace="1", id="1a", path="calc.py", start=start, end=end, title="add"),
        call("finish", title="Sums", summary=summary),
    ]


def ruling(score):
    return {"reasoning": "Because.", "evidence": ["It adds."], "score": score}


def requirement_in(request):
    return json.loads(request["messages"][1]["content"])["requirement"]


def fair_judge(request):
    return ruling(int(requirement_in(request) != "Mentions overflow"))


def agent_and_judge(request):
    return codemap() if "tools" in request else fair_judge(request)
