"""Commands that run suites and look at batches."""

from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from testyard.cli import session
from testyard.cli.output import AsJson, note, print_json, print_table, say, when
from testyard_base.errors import BadInput

if TYPE_CHECKING:
    from testyard.batches.submit import Submission, Submitted

app = typer.Typer()
group = typer.Typer(help="List, inspect, cancel and rerun batches.", no_args_is_help=True)

Branch = Annotated[str | None, typer.Option(help="Test this branch instead of the suite's own.")]
Commit = Annotated[str | None, typer.Option(help="Test this commit instead of the branch's tip.")]
Tests = Annotated[list[str] | None, typer.Option("--test", help="Only this test, class or file. Repeatable.")]
Priority = Annotated[int | None, typer.Option(help="Higher goes first.")]
Wait = Annotated[bool, typer.Option("--wait", help="Follow it to the end, and exit as `run` does.")]
Key = Annotated[str | None, typer.Option(help="A repeat with the same key submits nothing new.")]
Patch = Annotated[Path | None, typer.Option(help="Apply this diff first; - is standard input.")]
WorkingTree = Annotated[bool, typer.Option("--working-tree", help="Test your clone's unpushed changes.")]
Parameters = Annotated[
    list[str] | None, typer.Option("--set", help="NAME=VALUE, for one of the suite's parameters.")
]
Repeat = Annotated[int | None, typer.Option(help="Run it so many times, and report how often it fails.")]
UntilFailure = Annotated[bool, typer.Option("--until-failure", help="Repeat it until it fails.")]
Against = Annotated[int | None, typer.Option(help="An earlier repeated submission, to compare rates with.")]


@app.command()
def run(
    suite: Annotated[Path, typer.Argument(help="A suite's YAML file, or a configured suite's name.")],
    branch: Branch = None,
    commit: Commit = None,
    tests: Tests = None,
    patch: Patch = None,
    working_tree: WorkingTree = False,
    parameters: Parameters = None,
    repeat: Repeat = None,
    until_failure: UntilFailure = False,
    against: Against = None,
    as_json: AsJson = False,
) -> None:
    """Run one suite in this process, with no servers.

    Exit status: 0 passed, 1 failed, 2 bad input, 3 any other outcome.
    """
    from testyard.batches.queries import get_submission
    from testyard.batches.submit import Submission
    from testyard.cli.narration import Narrator
    from testyard.cli.unpushed import note_left_out, with_changes
    from testyard.core.outages import outage_in
    from testyard.core.yard import STORE_DOWN
    from testyard.foreground import Foreground
    from testyard.suites.files import load_suite, suite_path

    actor, yard = session.local_user(), session.local_yard()
    suite = suite_path(yard.settings, suite)
    request = Submission("", branch, commit, tests or None, repeat=repeat, until_failure=until_failure)
    request = with_changes(request, patch, working_tree, parameters, lambda: load_suite(suite).repository)
    _check_against(against, request, lambda id: get_submission(yard, actor, id))
    running = Foreground(yard, actor, suite, request)
    note_left_out(running.left_out)
    running.stop_on_signals()
    narrator = Narrator(lambda use_case, *args, **kwargs: use_case(running.yard, actor, *args, **kwargs))
    try:
        running.run(lambda: narrator.tell(running.submission_id))
    except STORE_DOWN as error:
        note(f"testyard: {outage_in(error)}. The next worker finishes submission {running.submission_id}.")
        raise typer.Exit(3) from None
    raise typer.Exit(narrator.conclude(running.submission_id, as_json, against))


@app.command()
def submit(
    name: Annotated[str, typer.Argument(help="A configured suite, or with --plan a plan.")],
    plan: Annotated[bool, typer.Option("--plan", help="Run a whole plan now.")] = False,
    branch: Branch = None,
    commit: Commit = None,
    tests: Tests = None,
    patch: Patch = None,
    working_tree: WorkingTree = False,
    parameters: Parameters = None,
    repeat: Repeat = None,
    until_failure: UntilFailure = False,
    against: Against = None,
    priority: Priority = None,
    key: Key = None,
    wait: Wait = False,
    as_json: AsJson = False,
) -> None:
    """Queue a configured suite or plan for the running stack."""
    from testyard.batches import submit as submitting
    from testyard.batches.queries import get_submission
    from testyard.cli import unpushed

    if not plan:
        request = submitting.Submission(
            name,
            branch,
            commit,
            tests or None,
            priority=priority,
            key=key,
            repeat=repeat,
            until_failure=until_failure,
        )
        request = unpushed.with_changes(
            request, patch, working_tree, parameters, lambda: unpushed.repository_of(name)
        )
        _check_against(against, request, lambda id: session.call(get_submission, id))
        submitted = session.call(submitting.submit, request)
        if not request.patch:
            unpushed.note_left_out(unpushed.left_out_of(submitted))
        _follow(submitted, wait or against is not None, as_json, against)
    elif any(
        (branch, commit, tests, patch, working_tree, parameters, repeat, until_failure, priority is not None)
    ):
        raise BadInput("--plan: a plan names its own branches, suites and priority")
    else:
        _follow(session.call(submitting.submit_plan, name, key), wait, as_json)


@app.command()
def mcp() -> None:
    """Serve a coding agent over MCP, on standard input and output."""
    from testyard.cli.mcp_server import make_server

    make_server().run()


@app.command()
def suites(as_json: AsJson = False) -> None:
    """List the configured suites and plans."""
    from testyard.batches.queries import list_configured

    found = session.call(list_configured)
    if as_json:
        return print_json(found)
    print_table(
        ("SUITE", "PROJECT", "POOL", "BATCHES", "MACHINES EACH", "OWNER"),
        [(s.name, s.project, s.pool, s.batches, s.machines, s.owner) for s in found.suites],
        "No suites. `testyard init` writes one.",
    )
    say()
    print_table(
        ("PLAN", "SCHEDULE", "TIME ZONE", "SUITES"),
        [(p.name, p.schedule or "on request", p.timezone, ", ".join(p.suites)) for p in found.plans],
        "No plans.",
    )
    if found.problems:
        raise BadInput("\n".join(found.problems))
    return None


@group.command("list")
def list_(
    suite: str | None = None,
    project: str | None = None,
    limit: int = 30,
    cursor: Annotated[int | None, typer.Option(help="Only batches with a lower id.")] = None,
    branch: str | None = None,
    as_json: AsJson = False,
) -> None:
    """List batches, newest first."""
    from testyard.batches.queries import list_batches

    found = session.call(
        list_batches, project=project, suite=suite, cursor=cursor, limit=limit, branch=branch
    )
    if as_json:
        return print_json(found)
    return print_table(
        ("ID", "SUBMITTED", "BATCH", "BRANCH", "COMMIT", "STATUS", "REASON"),
        [
            (b.id, when(b.submitted_at), b.title, b.branch, (b.commit or "")[:10], b.status, b.reason[:80])
            for b in found.items
        ],
        "No batches yet.",
    )


@group.command()
def show(batch: int, as_json: AsJson = False) -> None:
    """Show a batch, its history and its files."""
    from testyard.batches.files import list_files
    from testyard.batches.queries import batch_history, get_batch

    found, history = session.call(get_batch, batch), session.call(batch_history, batch)
    files = session.call(list_files, batch, limit=1000).items
    if as_json:
        return print_json({"batch": found, "history": history, "files": files})
    say(f"Batch {found.id}, {found.title}: {found.status}", bold=True)
    say(f"{found.reason}\n" if found.reason else "")
    events = [
        (when(e.at), e.actor, e.action, e.detail.get("note") or e.detail.get("reason")) for e in history
    ]
    print_table(("WHEN", "WHO", "WHAT", "WHY"), events)
    say()
    rows = [(file.name, file.kind, f"{file.size:,}", "" if file.key else "not copied") for file in files]
    return print_table(("FILE", "KIND", "BYTES", ""), rows, "No files yet.")


@group.command()
def log(
    batch: int,
    name: Annotated[str | None, typer.Argument(help="By default, the log of the deciding job.")] = None,
    first: Annotated[int, typer.Option(help="The first line; a negative one counts from the end.")] = -200,
    lines: int = 200,
) -> None:
    """Print lines of a batch's archived log."""
    from testyard.batches.files import list_files, read_log

    if name is None:
        logs = session.call(list_files, batch, kind="log", limit=1000).items
        if not logs:
            raise BadInput(f"batch {batch} has no archived log; the workbench shows a running batch's output")
        name = max(logs, key=lambda file: file.is_main).name
    found = session.call(read_log, batch, name, first, lines).lines
    for line in found:
        say(f"{line.number:>7}  {line.text}")
    if not found:
        note(f"{name} has no lines there." if first > 1 else f"{name} is empty.")


@group.command()
def timeline(
    batch: int,
    lines: Annotated[int, typer.Option(help="How many lines to take from the end of each log.")] = 200,
    as_json: AsJson = False,
) -> None:
    """Merge a batch's logs in order of time, correcting for each machine's zone and clock."""
    from testyard.batches.timeline import batch_timeline

    found = session.call(batch_timeline, batch, lines)
    if as_json:
        return print_json(found)
    for event in found.events:
        moment = f"{datetime.fromtimestamp(event.time or 0, UTC):%H:%M:%S.%f}"[:-3]
        say(f"{moment}Z  {event.log}:{event.line.number}  {event.line.text}")
    return None if found.events else note("None of its logs has time stamps.")


@group.command()
def cancel(batch: int, reason: str = "") -> None:
    """Stop a batch's tests and free its machines."""
    from testyard.batches.cancel import cancel_batch

    say(f"Cancelling batch {batch}, {session.call(cancel_batch, batch, reason=reason).title}.")


@group.command()
def rerun(batch: int, tests: Tests = None, wait: Wait = False, as_json: AsJson = False) -> None:
    """Queue a batch again, on the same commit."""
    from testyard.batches.rerun import rerun_batch

    _follow(session.call(rerun_batch, batch, tests or None), wait, as_json)


def note_queued(submitted: Submitted) -> None:
    ids = submitted.batch_ids
    note(f"Queued batch{'es' * (len(ids) != 1)} {', '.join(map(str, ids))}, as submission {submitted.id}.")


def _check_against(against: int | None, request: Submission, look_up: Callable[[int], object]) -> None:
    """Now, and not after the repetitions have run."""
    if against is not None:
        if not (request.repeat or request.until_failure):
            raise BadInput("--against: compares two repeated runs, so give --repeat too")
        look_up(against)


def _follow(submitted: Submitted, wait: bool, as_json: bool, against: int | None = None) -> None:
    import time

    from testyard.cli.narration import Narrator

    note_queued(submitted)
    if wait:
        narrator = Narrator(session.call)
        while not narrator.tell(submitted.id):
            time.sleep(1)
        raise typer.Exit(narrator.conclude(submitted.id, as_json, against))
    if as_json:
        print_json(submitted)


app.add_typer(group, name="batch")
