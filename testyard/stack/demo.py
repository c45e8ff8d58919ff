"""Sets up the example project in a home of its own, and leaves nothing of it running."""

import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from machine_pool.control import MachineControl
from machine_pool.drivers.local import LocalShell
from testyard.batches.queries import first_submission_of
from testyard.core.settings import CONFIG_NAME, default_home, load_settings
from testyard.core.yard import Yard
from testyard.installation import open_yard
from testyard.stack.demo_history import commit_yesterday
from testyard.stack.scaffold import Blanks
from testyard.stack.services import Supervisor
from testyard.stack.up import Stack, free_ports, only_stack

EXAMPLE = Path(__file__).parents[1] / "example"
PLAN = "nightly"


@contextmanager
def installed() -> Iterator[Yard]:
    """A fresh copy of the example. It changes this process's environment, which the stack inherits."""
    folder = default_home() / "demo"
    project, home = folder / "pantry", folder / "home"
    with only_stack(folder):
        # The user's own store, model and Airflow have no part in the demo.
        for name in [name for name in os.environ if name.startswith("TESTYARD_") and "PORTS__" not in name]:
            del os.environ[name]
        os.environ.update(TESTYARD_HOME=str(home), TESTYARD_CONFIG=str(project / CONFIG_NAME))
        os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ.get('PATH', os.defpath)}"
        Supervisor(home / "stack")  # ends whatever a killed demo left running
        clean_local_machines(home)
        for old in (project, home):
            shutil.rmtree(old, ignore_errors=True)
        _copy_example(project)
        try:
            yield open_yard(load_settings())
        finally:
            clean_local_machines(home)


def project_of(yard: Yard) -> Path:
    return yard.settings.home.parent / "pantry"


def trigger_nightly(yard: Yard, stack: Stack) -> int:
    """Triggers the plan's DAG, and returns the submission that its run makes."""
    airflow, dag_id = stack.airflow, f"plan_{PLAN}"
    assert airflow

    def submitted() -> int | None:
        with yard.store.read() as conn:
            return first_submission_of(conn, PLAN)

    stack.wait_until("the nightly's DAG", lambda: airflow.has_dag(dag_id))
    airflow.trigger(dag_id, "demo", {})
    return stack.wait_until("the nightly to start", submitted)


def _copy_example(project: Path) -> None:
    shutil.copytree(
        EXAMPLE, project, ignore=shutil.ignore_patterns("__pycache__"), copy_function=shutil.copyfile
    )
    ports = free_ports({"first": 0, "second": 0}).values()
    blanks = {"lab": project / "lab", "ports": " ".join(map(str, ports))}
    blanks["native"] = ", index" if shutil.which("cc") and shutil.which("gdb") else ""
    for path in project.rglob("*.yaml"):
        path.write_text(Blanks(path.read_text()).safe_substitute(blanks))
    commit_yesterday(project)


def clean_local_machines(home: Path) -> None:
    """Kills the tests and servers on a home's machines, preserved or not, by fencing them all off."""
    for root in {run.parent for run in (home / "machines").glob("*/[0-9]*")}:
        MachineControl(root.name, "", LocalShell(), str(root), token=2**62).clean()
