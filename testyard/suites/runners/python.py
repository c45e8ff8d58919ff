"""pytest, which a plugin of ours lists and filters."""

import re
from functools import lru_cache
from pathlib import Path

from testyard.suites.runners import pytest_plugin
from testyard.suites.runners.runner import Additions, Ask, Named, Runner

# Pytest finds a plugin by its entry point, so a command that loses the folder still runs.
_PLUGIN: dict[str, bytes | Path] = {
    "pytest/testyard_pytest.py": Path(pytest_plugin.__file__),
    "pytest/testyard_pytest-1.dist-info/METADATA": b"Name: testyard-pytest\nVersion: 1\n",
    "pytest/testyard_pytest-1.dist-info/entry_points.txt": b"[pytest11]\ntestyard_pytest = testyard_pytest\n",
}
_TEST = r"\t(?P<classname>.*?)\t(?P<name>.+)"


class Pytest(Runner):
    runs_files = True
    lists_in_output = False
    journal = "journal"
    printed = {
        "start": [rf"^testyard started{_TEST}"],
        "pass": [rf"^testyard passed{_TEST}"],
        "fail": [rf"^testyard failed{_TEST}"],
        "skip": [rf"^testyard skipped{_TEST}"],
    }

    def test_id(self, case: Named) -> str:
        if not case.classname:
            return _scope(case.name)  # a file that could not be collected
        return f"{_scope(case.classname)}::{case.name}"

    def spelled(self, test: str) -> str:
        return pytest_plugin.dotted(test)

    def additions(self, ask: Ask) -> Additions:
        plugin = f"{ask.folder}/pytest"
        env = {
            "PYTHONPATH": ":".join(filter(None, [ask.env.get("PYTHONPATH"), plugin])),
            "TESTYARD_PLUGIN": plugin,
            "TESTYARD_SELECT": "1" * bool(ask.tests),
            "TESTYARD_REPORTS": f"{ask.folder}/reports" * ask.reporting,
        }
        return Additions([], env, _PLUGIN)

    def command(self, written: str, ask: Ask) -> str:
        """Puts the plugin back where the command itself sets PYTHONPATH."""
        return re.sub(r"""(?<![\w'"])PYTHONPATH=(?=\S)""", 'PYTHONPATH="$TESTYARD_PLUGIN":', written)


@lru_cache(maxsize=4096)
def _scope(classname: str) -> str:
    """`tests.test_a.TestB` back to `tests/test_a.py::TestB`: classes are the capitalised parts at the end."""
    parts = classname.split(".")
    cut = len(parts)
    while cut > 1 and parts[cut - 1][:1].isupper():
        cut -= 1
    return "::".join(["/".join(parts[:cut]) + ".py", *parts[cut:]])
