"""Checks an installation from the configuration down to the machines, and says how to mend what is wrong."""

import shutil
import subprocess
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal

from diagnosis_agent.model_settings import ModelSettings
from machine_pool import addresses, machines, tables
from machine_pool.errors import PoolError
from machine_pool.machines import Machine
from machine_pool.pools import LOCAL, Pool
from machine_pool.states import MachineState
from testyard.batches.submit import Submission, check_secrets, prepare
from testyard.core.airflow_api import airflow
from testyard.core.settings import load_settings
from testyard.core.yard import Yard
from testyard.installation import open_yard
from testyard.machines.pools import all_pools
from testyard.pipeline.dispatch import DAG_ID
from testyard.pipeline.unseen import sandbox_advice
from testyard.suites.files import Shelf, configured_plans, configured_suites
from testyard.suites.plan import Plan
from testyard.suites.suite import Suite
from testyard_base.errors import BadInput, YardError

Level = Literal["ok", "warning", "problem"]


@dataclass(frozen=True)
class Finding:
    level: Level
    subject: str
    text: str


def examine() -> Iterator[Finding]:
    try:
        yard = open_yard(load_settings())
        pools = all_pools(yard)
    except YardError as error:
        yield Finding("problem", "configuration", str(error))
        return
    settings = yard.settings
    if settings.config:
        yield Finding("ok", "configuration", str(settings.config))
    else:
        yield Finding("warning", "configuration", "none here, so defaults apply; `testyard init` writes one")
    yield Finding("ok", "store", str(yard.store.engine.url))
    yield _check("archive", partial(_archive, yard))
    yield _check("programs", _programs)
    yield _check("sandbox", _sandbox, "warning")
    for pool in pools:
        yield from _machines(yard, pool)
    suites, plans = configured_suites(settings), configured_plans(settings)
    yield from (Finding("problem", "file", text) for text in (suites.problems | plans.problems).values())
    for suite in suites.items.values():
        yield _check(f"suite {suite.name}", partial(_suite, yard, suite, suites.paths[suite.name]))
        if suite.repository and (advice := sandbox_advice(yard, suite)):
            yield Finding("warning", f"suite {suite.name}", advice)
    for plan in plans.items.values():
        yield _check(f"plan {plan.name}", partial(_plan, plan, suites))
    yield _check("Airflow", partial(_airflow, yard))
    yield from _models()


def _check(subject: str, look: Callable[[], str], failing: Level = "problem") -> Finding:
    try:
        return Finding("ok", subject, look())
    except YardError as error:
        return Finding(failing, subject, str(error))


def _archive(yard: Yard) -> str:
    yard.archive.check_writable()
    if yard.archive.is_full():
        raise BadInput("is full, which pauses admission; make room, or shorten archive.retention")
    return "takes files"


def _programs() -> str:
    if missing := [name for name in ("git", "tar") if not shutil.which(name)]:
        raise BadInput(f"{' and '.join(missing)} must be on the PATH; install with your package manager")
    return "git and tar are here"


def _sandbox() -> str:
    trial = ["bwrap", "--unshare-all", "--ro-bind", "/", "/", "true"]
    if not shutil.which("bwrap") or subprocess.run(trial, capture_output=True, check=False).returncode:
        raise BadInput(
            "bubblewrap does not run, so code tasks and untrusted code on the local pool are refused; "
            "install bubblewrap and allow user namespaces"
        )
    return "bubblewrap works"


def _machines(yard: Yard, pool: Pool) -> Iterator[Finding]:
    subject = f"pool {pool.name}"
    with yard.store.read() as conn:
        found = machines.find(conn, tables.machines.c.pool == pool.name)
    if not found and pool.name == LOCAL:
        yield Finding("ok", subject, "is turned off")
    elif not found:
        yield Finding("problem", subject, "has no machines; list them, or use `testyard pool import`")
    elif pool.provider:
        yield Finding("ok", subject, f"borrows up to {len(found)} machines, each probed as it arrives")
    else:
        with ThreadPoolExecutor(64) as threads:
            troubles = [trouble for trouble in threads.map(partial(_trouble, pool), found) if trouble]
        usable = len(found) - len(troubles)
        level: Level = "ok" if not troubles else "warning" if usable else "problem"
        yield Finding(level, subject, f"{usable} of {len(found)} machines are healthy and in service")
        yield from troubles
        troubled = {trouble.subject for trouble in troubles}
        yield from _backtraces(pool, [each for each in found if f"machine {each.name}" not in troubled])


def _backtraces(pool: Pool, usable: list[Machine]) -> Iterator[Finding]:
    def ask(machine: Machine) -> list[str]:
        try:
            return addresses.control(pool, machine.name, machine.address).lacks_for_backtraces()
        except PoolError as error:
            return [f"mend this: {error}"]

    lacking = defaultdict(list)
    with ThreadPoolExecutor(64) as threads:
        for machine, lacks in zip(usable, threads.map(ask, usable), strict=True):
            for lack in lacks:
                lacking[lack].append(machine.name)
    for lack, names in lacking.items():
        some = ", ".join(names[:5]) + (f" and {len(names) - 5} more" if len(names) > 5 else "")
        yield Finding(
            "warning",
            f"debugger in pool {pool.name}",
            f"to get backtraces of native programs on {some}, {lack}",
        )
    if usable and not lacking:
        yield Finding("ok", f"debugger in pool {pool.name}", "can give backtraces of crashes and hangs")


def _trouble(pool: Pool, machine: Machine) -> Finding | None:
    subject, back = f"machine {machine.name}", f"`testyard pool return {machine.name}`"
    if machine.state is MachineState.OFFLINE:
        return Finding("warning", subject, f"is drained; {back} puts it back")
    probe = addresses.control(pool, machine.name, machine.address).probe(pool.health.command)
    if not probe.ok:
        return Finding(
            "problem", subject, f"{probe.reason}. To do without it: `testyard pool drain {machine.name}`"
        )
    if machine.state is MachineState.QUARANTINED:
        text = f"passes its probe, but is in quarantine; {back} cleans it and puts it back"
        return Finding("warning", subject, f"{text}. It was taken out because {machine.reason}")
    return None


def _suite(yard: Yard, suite: Suite, path: Path) -> str:
    order = prepare(yard, suite, Submission(suite.name), path)
    check_secrets(yard, suite, path)
    return f"fits pool {suite.pool}" + (
        f", and would test {order.suite.commit:.10}" if order.suite.commit else ""
    )


def _plan(plan: Plan, suites: Shelf[Suite]) -> str:
    for name in plan.suites:
        suites.get(name)
    return f"runs at {plan.schedule!r}, {plan.timezone}" if plan.schedule else "runs on request"


def _airflow(yard: Yard) -> str:
    if not (client := airflow(yard)):
        return "`testyard up` starts its own"
    if not client.has_dag(DAG_ID):
        raise BadInput(f"has no {DAG_ID} DAG; add the folder that `testyard dags-folder` prints as a bundle")
    return f"{yard.settings.airflow.url} has the DAGs"


def _models() -> Iterator[Finding]:
    try:
        settings = ModelSettings.from_env()
    except YardError as error:
        yield Finding("problem", "model", str(error))
        return
    if settings is None:
        yield Finding("ok", "model", "none, so rules diagnose failures; set TESTYARD_MODEL to add the agent")
        return
    from diagnosis_agent.checkup import check_up

    yield _check("model", partial(check_up, settings, settings.name))
    if settings.fallback:
        yield _check("fallback model", partial(check_up, settings, settings.fallback))
