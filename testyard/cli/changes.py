"""Commands about changes: which tests to run, merge requests, and which commit is to blame."""

import json
import sys
import time
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from testyard.cli import arguments, session
from testyard.cli.batches import note_queued
from testyard.cli.output import AsJson, note, print_json, print_table, say, when
from testyard_base.errors import BadInput

if TYPE_CHECKING:
    from testyard.bisection.record import Bisection
    from testyard.selection.choice import Selection
    from testyard.selection.diffs import Diff

IMPORT_BYTES = 5_000_000  # at a time, which fits the API's limit. Each call reads the whole catalogue.

app = typer.Typer()
catalogue = typer.Typer(help="The tests that selection chooses from.", no_args_is_help=True)
requests = typer.Typer(help="List, approve and retest merge requests.", no_args_is_help=True)
app.add_typer(catalogue, name="catalogue")
app.add_typer(requests, name="merge-request")

SuiteName = Annotated[str | None, typer.Option(help="A configured suite; needed if there are several.")]
RequestId = Annotated[int, typer.Argument(help="Its id in `testyard merge-request list`.")]


@app.command()
def select(
    base: Annotated[str | None, typer.Argument(help="The revision that the change would go into.")] = None,
    head: Annotated[str, typer.Argument(help="The change.")] = "HEAD",
    diff: Annotated[Path | None, typer.Option(help="A unified diff instead; - is standard input.")] = None,
    repo: Annotated[
        Path | None, typer.Option(help="By default this clone, or the suite's repository.")
    ] = None,
    suite: SuiteName = None,
    max_tests: Annotated[int | None, typer.Option(min=1, help="At most this many tests.")] = None,
    max_time: Annotated[str | None, typer.Option(help="Tests for at most this long, such as 20m.")] = None,
    submit: Annotated[bool, typer.Option("--submit", help="Run them. The change must be pushed.")] = False,
    commit: Annotated[str | None, typer.Option(help="With --diff and --submit: the commit to test.")] = None,
    as_json: AsJson = False,
) -> None:
    """Choose the tests that a change can break, with a reason for each."""
    from testyard.selection.selecting import select_tests

    seconds = None if max_time is None else arguments.seconds(max_time, "--max-time")
    repo = repo or (Path() if diff else _checkout(suite))
    change = _read_change(base, head, diff, repo)
    selection = session.call(select_tests, change, suite, max_tests, seconds)
    submitted = None
    if submit and selection.requests != []:
        from testyard.selection.selecting import submit_selection
        from testyard_base.git import commit_of

        tested = commit if diff else commit_of(repo, head)
        submitted = session.call(submit_selection, tested, selection.requests, suite)
        note_queued(submitted)
    if as_json:
        return print_json({**vars(selection), "submission": submitted})
    return _show_selection(selection)


def _checkout(suite: str | None) -> Path:
    from testyard.cli.unpushed import repository_of
    from testyard.git.repositories import mirror
    from testyard_base.git import find_commit

    if find_commit(Path()) or not (address := repository_of(suite)):
        return Path()
    return Path(address) if Path(address).is_dir() else mirror(session.local_yard(), address)


def _read_change(base: str | None, head: str, diff: Path | None, repo: Path) -> Diff:
    from testyard.selection import diffs

    if base and not diff:
        return diffs.diff_between(repo, base, head)
    if base or not diff:
        raise BadInput("give either revisions, as in `testyard select main HEAD`, or --diff FILE")
    try:
        with sys.stdin.buffer if str(diff) == "-" else diff.open("rb") as file:
            change = diffs.parse_diff(file.read(diffs.MAX_DIFF_BYTES + 1), diff)
    except OSError as error:
        raise BadInput(f"{diff}: {error.strerror}") from None
    return diffs.with_checkout(change, repo)


def _show_selection(selection: Selection) -> None:
    from testyard.core.fields import format_duration

    if selection.tests:
        print_table(("TEST", "MODULE", "REASON"), [(t.id, t.module, t.reason) for t in selection.tests])
    for line in selection.notes:
        say(line)
    took = f", about {format_duration(selection.seconds)}" if selection.seconds else ""
    say(f"Selected {selection.summary}{took}.", bold=True)


@catalogue.command("import")
def import_(
    file: Annotated[Path, typer.Argument(help="CSV with `id`, and any of file, module, scenario, seconds.")],
    suite: SuiteName = None,
    as_json: AsJson = False,
) -> None:
    """Add tests to a suite's catalogue, or describe those that it has."""
    from testyard.selection.importing import import_tests, read_test_list

    tests = list({test.id: test for test in read_test_list(file)}.values())
    if not tests:
        raise BadInput(f"{file}: lists no tests")
    step = len(tests)
    if session.is_remote():
        step = step * IMPORT_BYTES // len(json.dumps(tests, default=vars))
    count = sum(session.call(import_tests, tests[at : at + step], suite) for at in range(0, len(tests), step))
    return print_json({"tests": count}) if as_json else say(f"Imported {count:,} test{'s' * (count != 1)}.")


@catalogue.command()
def misses(suite: str | None = None, limit: int = 30, as_json: AsJson = False) -> None:
    """Show what selection would have missed in each whole run."""
    from testyard.selection.checks import list_selection_checks

    found = session.call(list_selection_checks, suite=suite, limit=limit)
    if as_json:
        return print_json(found)
    return print_table(
        ("WHEN", "SUITE", "BRANCH", "SELECTED", "BROKEN", "MISSED", ""),
        [
            (
                when(c.at),
                c.suite,
                c.branch,
                f"{c.selected} of {c.total}",
                c.broken,
                c.missed,
                *(c.missed_tests or [""])[:1],
            )
            for c in found.items
        ],
        "Nothing is measured until a suite has run whole on two commits of a branch.",
    )


@requests.command("list")
def list_(limit: int = 30, as_json: AsJson = False) -> None:
    """List merge requests, newest first."""
    from testyard.merge_requests.review import list_merge_requests

    found = session.call(list_merge_requests, limit=limit)
    if as_json:
        return print_json(found)
    rows = [(r.id, f"{r.forge}#{r.number}", r.head[:10], r.summary, r.title[:60]) for r in found.items]
    return print_table(("ID", "REQUEST", "COMMIT", "STATUS", "TITLE"), rows, "No merge requests yet.")


@requests.command()
def approve(request: RequestId, commit: Annotated[str, typer.Argument(help="Its whole hash.")]) -> None:
    """Let one commit of a fork run on the pool."""
    from testyard.merge_requests.review import approve_commit

    approved = session.call(approve_commit, request, commit)
    say(f"Approved {approved.head} of {approved.forge}#{approved.number}.")


@requests.command()
def retest(request: RequestId) -> None:
    """Select and run a merge request's tests afresh."""
    from testyard.merge_requests.review import retest_merge_request

    asked = session.call(retest_merge_request, request)
    say(f"{asked.forge}#{asked.number} will be tested again.")


@app.command()
def bisect(
    cluster: int,
    branch: Annotated[str | None, typer.Option(help="By default, where it first failed.")] = None,
    good: Annotated[str | None, typer.Option(help="A commit that works, if none is known.")] = None,
    wait: Annotated[bool, typer.Option("--wait", help="Follow it; exit 3 if it finds no culprit.")] = False,
    show: Annotated[bool, typer.Option("--show", help="Only show the cluster's latest.")] = False,
    stop: Annotated[bool, typer.Option("--stop", help="Stop the one under way.")] = False,
    as_json: AsJson = False,
) -> None:
    """Find the commit that began a cluster of failures."""
    from testyard.bisection import actions

    if not (show or stop):
        bisection = session.call(actions.start_bisection, cluster, branch, good)
    elif latest := session.call(actions.list_bisections, cluster, limit=1).items:
        bisection = session.call(actions.stop_bisection, latest[0].id) if stop else latest[0]
    else:
        raise BadInput(f"cluster {cluster} has not been bisected")
    if wait:
        bisection = _follow(bisection)
    if as_json:
        print_json(bisection)
    else:
        say(
            f"Bisection of cluster {cluster}, {bisection.good:.10}..{bisection.bad:.10}: {bisection.state}",
            bold=True,
        )
        standing = "Culprit" if bisection.state == "found" else "Suspect"
        for suspect in bisection.suspects:
            say(f"{standing} {suspect.commit} {suspect.author}: {suspect.subject}")
        say(bisection.reason or f"{len(bisection.runs)} runs so far. The worker carries it on.")
    raise typer.Exit(3 if wait and bisection.state != "found" else 0)


def _follow(bisection: Bisection) -> Bisection:
    """With no server named, a worker runs here meanwhile, so that none has to be up."""
    from contextlib import nullcontext

    from testyard.bisection.actions import get_bisection
    from testyard.bisection.duties import DUTIES as BISECTING
    from testyard.bisection.duties import carry_all_on
    from testyard.core.yard import Duty
    from testyard.worker import DUTIES, working

    asked_for = Duty("bisect", 1, partial(carry_all_on, on_budget=False))  # any other would outlast it
    duties = [asked_for, *(duty for duty in DUTIES if duty not in BISECTING)]

    told = 0
    with nullcontext() if session.is_remote() else working(session.local_yard(), duties):
        while bisection.state == "running":
            time.sleep(0.5)
            bisection = session.call(get_bisection, bisection.id)
            for run in bisection.runs[told:]:
                note(f"{run.commit:.10} {run.result} (batch {run.batch_id})")
            told = len(bisection.runs)
    if not session.is_remote():
        from testyard.deliveries import drain

        drain(session.local_yard())
    return bisection
