"""What each DAG costs on real Airflow, at the usual size and at ten times that: `python -m benchmarks.dags`.

CPU is that of all Airflow's processes and the worker, less what they use when idle. The model is scripted.
"""

import argparse
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from uuid import uuid4

import psutil
import yaml

from tests.support.airflow import RealAirflow
from tests.support.code_tasks import CHECK, FILES, MEND, PLAN, finish
from tests.support.evaluations import IN_HALF_A_YEAR, Cases, codemap
from tests.support.git_project import GitProject
from tests.support.model_server import ModelServer
from tests.support.suites import junit, write_suite
from tests.support.waiting import wait_for
from testyard.code_tasks.changes import get_change
from testyard.core.actor import SYSTEM
from testyard.core.settings import Settings
from testyard.core.yard import Yard
from testyard.installation import open_yard

TESTS, BATCHES, SUITES, SOURCES, CASES = 10_000, 4, 30, 1_000, 2


def install(home: Path, scale: int) -> Yard:
    (home / "report.xml").write_text(junit(passed=(f"test_{n}" for n in range(TESTS * scale))))
    write_suite(home / "suites", "large", command=f"cp {home}/report.xml .")
    for number in range(SUITES * scale):
        write_suite(home / "suites", f"suite-{number}")
    (home / "plans").mkdir()
    plan = {"name": "nightly", "suites": [f"suite-{number}" for number in range(BATCHES * scale)]}
    (home / "plans/nightly.yaml").write_text(yaml.safe_dump(plan))
    sources = {f"src/{n // 50}/m{n}.py": f"value_{n} = {n}\n" * 100 for n in range(SOURCES * scale)}
    GitProject(home / "repository", FILES | sources)
    cases = Cases(home)
    for number in range(CASES * scale):
        cases.write(f"case-{number}", rubrics=[])
    evaluation = {"cases": str(cases.folder), "schedule": IN_HALF_A_YEAR}
    configuration = {"evaluation": evaluation, "code": {"repositories": {"default": f"{home}/repository"}}}
    (home / "testyard.yaml").write_text(yaml.safe_dump(configuration))
    return open_yard(Settings(**configuration, home=home))


def cpu_seconds(airflow: RealAirflow) -> float:
    total = 0.0
    for service in airflow.supervisor.services.values():
        for process in [service.process, *service.process.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                total += sum(process.cpu_times()[:4])  # its own, and that of the children that have ended
    return total


def measured(airflow: RealAirflow, work: Callable[[], object]) -> tuple[float, float]:
    began, used = time.monotonic(), cpu_seconds(airflow)
    work()
    return time.monotonic() - began, cpu_seconds(airflow) - used


def run_dag(airflow: RealAirflow, dag_id: str, conf: dict[str, str]) -> None:
    airflow.client.trigger(dag_id, run_id := uuid4().hex, conf)
    state = wait_for(lambda: airflow.ended(dag_id, run_id), 1800, every=0.5)
    assert state == "success", airflow.tasks(dag_id, run_id)
    running = partial(airflow.api, "GET", "dags/~/dagRuns?state=running&state=queued&limit=1")
    wait_for(lambda: not running()["dag_runs"], 1800, every=0.5)


def run_code_task(airflow: RealAirflow, yard: Yard) -> None:
    run_dag(
        airflow,
        "code_task",
        {"request": "Mend add", "repository": f"{airflow.home}/repository", "check": CHECK},
    )
    wait_for(lambda: [each.stage for each in get_change(yard, SYSTEM, 1).patches] == ["published"], 600, 0.5)


def rows(home: Path, scale: int) -> Iterator[str]:
    yard = install(home, scale)
    model = ModelServer(PLAN, MEND, *finish(), codemap())
    with model, RealAirflow(home, env=model.env) as airflow:
        dag = partial(partial, run_dag, airflow)
        runs = {
            f"regression, 1 test, {SUITES * scale} suites": dag("regression", {"suite": "suite-0"}),
            f"regression, {TESTS * scale:,} tests": dag("regression", {"suite": "large"}),
            f"plan, {BATCHES * scale} batches": dag("plan_nightly", {}),
            f"code_task and agent_run, {SOURCES * scale:,} files": partial(run_code_task, airflow, yard),
            f"evaluation, {CASES * scale} cases": dag("evaluation", {}),
            "testyard_maintenance": dag("testyard_maintenance", {}),
        }
        for dag_id in ("plan_nightly", "code_task", "agent_run", "evaluation", "testyard_maintenance"):
            airflow.await_dag(dag_id)
        run_dag(airflow, "regression", {"suite": "suite-0"})  # the first task builds Airflow's execution API
        seconds, idle = measured(airflow, partial(time.sleep, 30))
        idle /= seconds
        yield f"idle: {idle:.2f} of a core"
        for title, run in runs.items():
            seconds, cpu = measured(airflow, run)
            yield f"{title}: {seconds:.1f} s, {cpu - idle * seconds:.1f} CPU seconds"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scales", type=int, nargs="+", default=[1, 10])
    for scale in parser.parse_args().scales:
        with TemporaryDirectory() as home:
            for row in rows(Path(home), scale):
                print(row, flush=True)


if __name__ == "__main__":
    main()
