"""`testyard test`: the catalogue, history, flakiness and quarantine."""

from typing import Annotated

import typer

from testyard.cli import arguments, session
from testyard.cli.output import AsJson, Cursor, print_json, print_table, say, say_next, when

group = typer.Typer(help="Look up tests, and quarantine flaky ones.", no_args_is_help=True)

TestId = Annotated[int, typer.Argument(help="Its id in `testyard test list NAME`.")]


@group.command("list")
def list_(
    text: Annotated[str | None, typer.Argument(help="Look for this in the names.")] = None,
    project: str | None = None,
    suite: str | None = None,
    flaky: bool = False,
    quarantined: bool = False,
    cursor: Cursor = None,
    limit: int = 50,
    as_json: AsJson = False,
) -> None:
    """List tests."""
    from testyard.triage.results import list_tests

    found = session.call(list_tests, project, suite, text, flaky, quarantined, cursor, limit)
    if as_json:
        return print_json(found)
    rows = [(t.id, t.suite, t.flakes, when(t.quarantined_until), t.name) for t in found.items]
    print_table(("ID", "SUITE", "FLAKES", "QUARANTINED UNTIL", "NAME"), rows, "No tests.")
    return say_next(found.next)


@group.command()
def history(test: TestId, cursor: Cursor = None, limit: int = 30, as_json: AsJson = False) -> None:
    """Show a test's latest results."""
    from testyard.triage.results import list_test_runs, show_test

    record, runs = session.call(show_test, test), session.call(list_test_runs, test, cursor, limit)
    if as_json:
        return print_json({"record": record, "runs": runs})
    say(record.test.name, bold=True)
    say(f"In its last {record.runs} runs: {record.failures} failed, {record.flakes} flaked.")
    rows = [
        (r.batch_id, when(r.at), r.branch, (r.commit or "")[:12], r.status, r.rerun, r.cluster_id)
        for r in runs.items
    ]
    print_table(("BATCH", "WHEN", "BRANCH", "COMMIT", "STATUS", "RERUN", "CLUSTER"), rows)
    return say_next(runs.next)


@group.command()
def results(
    batch: int, status: str | None = None, cursor: Cursor = None, limit: int = 100, as_json: AsJson = False
) -> None:
    """List a batch's results, the red ones first."""
    from failure_analysis.reports.cases import Status
    from testyard.triage.results import list_results

    wanted = arguments.choice(Status, status, "--status") if status else None
    found = session.call(list_results, batch, wanted, None, cursor, limit)
    if as_json:
        return print_json(found)
    rows = [(r.test_id, r.status, f"{r.duration:.2f}", r.cluster_id, r.name) for r in found.items]
    print_table(("TEST", "STATUS", "SECONDS", "CLUSTER", "NAME"), rows, "No results.")
    return say_next(found.next)


@group.command()
def quarantine(
    test: TestId,
    owner: Annotated[str, typer.Option(help="Who will mend it.")],
    reason: Annotated[str, typer.Option()],
    duration: Annotated[str, typer.Option("--for")] = "14d",
    as_json: AsJson = False,
) -> None:
    """Keep a test running, but let its known failures fail no batch."""
    from testyard.triage.quarantine import quarantine_test
    from testyard.triage.results import show_test

    seconds = arguments.seconds(duration, "--for")
    held = session.call(
        quarantine_test, test, session.call(show_test, test).test.version, owner, reason, seconds
    )
    return (
        print_json(held)
        if as_json
        else say(f"{held.name} is quarantined until {when(held.quarantined_until)}.")
    )


@group.command()
def unquarantine(test: TestId, as_json: AsJson = False) -> None:
    """End a test's quarantine."""
    from testyard.triage.quarantine import end_quarantine
    from testyard.triage.results import show_test

    freed = session.call(end_quarantine, test, session.call(show_test, test).test.version)
    return print_json(freed) if as_json else say(f"{freed.name} is no longer quarantined.")
