"""A small repository with a failing test, and the scripted steps that mend it."""

from tests.support.model_server import call
from testyard.agent_tasks.local import run_here
from testyard.agent_tasks.queries import get_task, list_traces
from testyard.core.actor import SYSTEM
from testyard.deliveries import drain

FILES = {
    "calc.py": "def add(a, b):\n    return a - b\n",
    "test_calc.py": "from calc import add\n\n\ndef test_add():\n    assert add(2, 3) == 5\n",
    ".gitignore": "*.local\nreport.xml\n",
}
CHECK = "python3 -c 'import test_calc; test_calc.test_add()'"
PLAN = {"steps": ["Read calc.py", "Mend add"]}
MEND = call("edit", path="calc.py", old="a - b", new="a + b")


def finish(title="Make add add"):
    """Twice, since the first is answered with the patch to review."""
    return [call("finish", title=title, description="It subtracted. @everyone")] * 2


def shell(command, **more):
    return call("shell", command=command, **more)


def carry_out(yard, started):
    """Does what a worker would, and returns the session."""
    run_here(yard, started.attempt_id)
    drain(yard)
    return get_task(yard, SYSTEM, started.task_id).sessions[-1]


def outputs(yard, started):
    """What each tool call of the session gave."""
    traces = list_traces(yard, SYSTEM, started.task_id).items
    return [trace.body for trace in traces if trace.kind == "tool" and trace.session_id == started.session_id]
