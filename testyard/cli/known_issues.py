"""`testyard known-issue`: verdicts that label later failures."""

from typing import Annotated

import typer

from testyard.cli import arguments, session
from testyard.cli.clusters import VerdictName, Version, seen
from testyard.cli.output import AsJson, Cursor, print_json, print_table, say, say_next

group = typer.Typer(help="Keep verdicts, so that later failures are labelled at once.", no_args_is_help=True)

Error = Annotated[str, typer.Option(help="Also match failures whose error has this text; * is anything.")]
Tests = Annotated[str, typer.Option(help="With --error: only in tests whose id has this text.")]


@group.command("list")
def list_(
    text: Annotated[
        str | None, typer.Argument(help="Look for this in titles, tickets, owners and rules.")
    ] = None,
    project: str | None = None,
    closed: bool = False,
    cursor: Cursor = None,
    as_json: AsJson = False,
) -> None:
    """List the known issues."""
    from testyard.triage.known_issues import list_known_issues

    found = session.call(list_known_issues, project, closed, cursor, text=text)
    if as_json:
        return print_json(found)
    rows = [(i.id, i.cluster_id, i.verdict.label, i.owner, i.ticket, i.title[:70]) for i in found.items]
    print_table(("ID", "CLUSTER", "VERDICT", "OWNER", "TICKET", "TITLE"), rows, "No known issues.")
    return say_next(found.next)


@group.command()
def preview(cluster: int, error: Error = "", tests: Tests = "", as_json: AsJson = False) -> None:
    """Show what a rule would have matched."""
    from testyard.triage.issue_preview import preview_known_issue

    found = session.call(preview_known_issue, cluster, error, tests)
    if as_json:
        return print_json(found)
    rows = [
        (
            m.cluster.id,
            f"{m.matched} of {m.failures}",
            "yes" if m.labelled else f"no: {m.why_not}",
            m.example[:90],
        )
        for m in found.matches
    ]
    return print_table(("CLUSTER", "FAILURES MATCHED", "LABELLED", "EXAMPLE"), rows)


@group.command()
def save(
    cluster: int,
    ticket: Annotated[str, typer.Option()],
    owner: Annotated[str, typer.Option()],
    name: VerdictName = None,
    error: Error = "",
    tests: Tests = "",
    note: str = "",
    version: Version = None,
    as_json: AsJson = False,
) -> None:
    """Make a known issue of a cluster."""
    from failure_analysis.diagnosis import Verdict
    from testyard.triage.known_issues import save_known_issue

    verdict = arguments.choice(Verdict, name, "--as") if name else None
    if not as_json:
        preview(cluster, error, tests)
    version = seen(cluster, version).version
    issue = session.call(save_known_issue, cluster, version, ticket, owner, verdict, error, tests, note)
    return print_json(issue) if as_json else say(f"Saved as known issue {issue.id}.")


@group.command()
def edit(
    issue: int,
    title: str | None = None,
    ticket: str | None = None,
    owner: str | None = None,
    name: VerdictName = None,
    error: Annotated[
        str | None, typer.Option(help="The rule's new text. An empty one removes the rule.")
    ] = None,
    tests: Annotated[str | None, typer.Option(help="Only in tests whose id has this text.")] = None,
    as_json: AsJson = False,
) -> None:
    """Change a known issue. Its clusters follow."""
    from failure_analysis.diagnosis import Verdict
    from testyard.triage.known_issues import edit_known_issue, show_known_issue

    verdict = arguments.choice(Verdict, name, "--as") if name else None
    version = session.call(show_known_issue, issue).version
    edited = session.call(edit_known_issue, issue, version, title, ticket, owner, verdict, error, tests)
    return print_json(edited) if as_json else say(f"Changed known issue {issue}.")


@group.command()
def close(issue: int, as_json: AsJson = False) -> None:
    """Close a known issue. If it still fails, it needs a person again."""
    from testyard.triage.known_issues import close_known_issue, show_known_issue

    closed = session.call(close_known_issue, issue, session.call(show_known_issue, issue).version)
    return print_json(closed) if as_json else say(f"Closed known issue {issue}.")
