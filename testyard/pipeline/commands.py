"""Starts the suite's command for some purpose: to run all its tests or some, or to list them."""

import shlex
from pathlib import Path
from tempfile import TemporaryDirectory

from failure_analysis.stacks.tracebacks import uncoloured
from machine_pool.control import JobState, JobStatus
from testyard.pipeline.machines import BatchMachines
from testyard.suites.runner_ids import is_stand_in
from testyard.suites.runners.runner import Additions, Ask

LIST = "list"
MAX_LISTING_BYTES = 200_000_000


def folder_of(machines: BatchMachines, job: str) -> str:
    return f"{machines.primary.control.private}/{job}"


def start(machines: BatchMachines, job: str, tests: list[str] | None, limit: float) -> None:
    """Does nothing if the job has been started: its files must not change while it reads them."""
    suite, primary, folder = machines.lease.suite, machines.primary, folder_of(machines, job)
    if primary.control.status(job).state is not JobState.ABSENT:
        return
    ask = Ask(
        folder,
        primary.role.env,
        () if not tests or any(map(is_stand_in, tests)) else tests,
        listing=job == LIST,
        reporting=bool(suite.runner) and not suite.reports,
        after_crash=machines.lease.progress.deaths.get("test") is not None,
    )
    command, added = primary.role.command or "", Additions()
    if ask.listing and suite.list_tests:
        command = f'exec >"$TESTYARD_LISTING"; unset TESTYARD_LISTING\n{suite.list_tests}'
    elif (runner := suite.chooser) and (suite.runner or ask.tests or ask.listing):
        added = runner.additions(ask)
        command = f'. "$TESTYARD_ARGUMENTS"; {runner.command(command, ask)}'
        added.files["arguments"] = f"set -- {shlex.join(added.arguments)}\n".encode()
        added.env["TESTYARD_ARGUMENTS"] = f"{folder}/arguments"
    added.files["tests"] = "".join(f"{test}\n" for test in ask.tests).encode()
    added.env["TESTYARD_TESTS"] = f"{folder}/tests"
    if ask.listing:
        added.env["TESTYARD_LISTING"] = f"{folder}/listing"
    primary.control.put({f"{job}/{name}": content for name, content in added.files.items()}, private=True)
    machines.start(primary, job, command, limit, added.env)


def run_listing(machines: BatchMachines, limit: float) -> JobStatus:
    """Asks the checkout, never history, so that a test added today is not left out."""
    start(machines, LIST, None, limit)
    return machines.primary.control.status(LIST, machines.lease.patience)


def listed(machines: BatchMachines) -> list[str]:
    suite, control = machines.lease.suite, machines.primary.control
    with TemporaryDirectory() as scratch:
        files = control.fetch(
            [f"{folder_of(machines, LIST)}/listing"], Path(scratch), MAX_LISTING_BYTES
        ).copied
        written = b"".join(path.read_bytes() for path in files)
    runner = suite.chooser
    if not files and runner and runner.lists_in_output:
        written = control.read_log(LIST, 0, MAX_LISTING_BYTES)
    lines = uncoloured(written.decode("utf-8-sig", "replace")).split("\n")
    if suite.list_tests or not runner:
        return [line.strip() for line in lines if line.strip()]
    return runner.listed(lines)
