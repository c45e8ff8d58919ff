"""`testyard compare` and `testyard branches`."""

from typing import TYPE_CHECKING, Annotated

import typer

from testyard.cli import session
from testyard.cli.output import AsJson, print_json, print_table, say, when

if TYPE_CHECKING:
    from testyard.insights.comparison import ChangedTest, Comparison, Side

app = typer.Typer()

_SHOWN = 10
_FATES = {"newly_failing": "red", "still_failing": "yellow", "no_result": "yellow", "fixed": "green"}


@app.command()
def compare(
    a: Annotated[str, typer.Argument(help="A branch, a commit, or a submission's number.")],
    b: Annotated[str, typer.Argument(help="Likewise. It is judged against A.")],
    project: str | None = None,
    as_json: AsJson = False,
) -> None:
    """Show what newly fails, what is fixed and what still fails in B against A."""
    from testyard.insights import comparison

    found = session.call(comparison.compare, a, b, project)
    if as_json:
        return print_json(found)
    say(f"A: {_side(found.a)}\nB: {_side(found.b)}")
    for gap in found.gaps:
        suite = f"{gap.suite} [{gap.configuration}]" if gap.configuration else gap.suite
        say(f"In {gap.side.upper()}, {suite} {gap.why}.", colour="yellow")
    for cause in found.causes:
        if cause.stopped:
            say(f"In B, cluster {cause.id} stopped {', '.join(cause.stopped)}: {cause.title}", colour="red")
    _say_tests(found)
    return _say_commits(found)


@app.command()
def branches(
    branch: Annotated[str | None, typer.Argument(help="Exit 1 if something blocks its release.")] = None,
    project: str | None = None,
    as_json: AsJson = False,
) -> None:
    """List the tested branches, or say whether one can be released."""
    from testyard.insights.branches import list_branches, show_branch

    listed = session.call(list_branches, project)
    if branch is None:
        rows = [(b.project, b.branch, when(b.last_run_at), b.open, b.needs_person) for b in listed]
        header = ("PROJECT", "BRANCH", "LAST RUN", "OPEN CAUSES", "UNREVIEWED")
        return print_json(listed) if as_json else print_table(header, rows, "No branch has been tested.")
    projects = [project] if project else [each.project for each in listed if each.branch == branch]
    if len(projects) > 1:
        raise typer.BadParameter(f"{', '.join(projects)} each have such a branch", param_hint="--project")
    report = session.call(show_branch, projects[0] if projects else "default", branch)
    if as_json:
        print_json(report)
    else:
        say(f"{branch} is {'' if report.ready else 'not '}ready for release.", bold=True)
        for row in (row for row in report.suites if row.gap):
            say(f"On the tip, {(row.tip or '')[:10]}, {row.suite} {row.gap}.")
        if not report.tip_confirmed:
            say("No repository confirmed the tip, so the newest tested commit stands for it.")
        causes = [
            (c.id, c.mark, c.tests, "no" if c.needs_person else "yes", c.title[:90]) for c in report.causes
        ]
        print_table(("ID", "STATE", "TESTS", "HANDLED", "TITLE"), causes, "No cause is open.")
    raise typer.Exit(0 if report.ready else 1)


def _side(side: Side) -> str:
    at = f" at {side.commit:.10}" if side.commit and side.kind != "commit" else ""
    return f"{side.kind} {side.name}{at}; {side.passed} passed, {side.failed} failed"


def _say_tests(found: Comparison) -> None:
    titles = {cause.id: f"Cluster {cause.id}: {cause.title}" for cause in found.causes}
    for fate, colour in _FATES.items():
        tests: list[ChangedTest] = getattr(found, fate)
        if tests or fate != "no_result":
            say(
                f"\n{fate.replace('_', ' ').capitalize()}: {len(tests)}",
                colour=colour if tests else None,
                bold=True,
            )
        by_cause: dict[int | None, list[str]] = {id: [] for id in (*titles, None)}
        for test in tests:
            by_cause[test.cluster_id].append(test.test + (" (flaky)" if test.flaky else ""))
        for id, names in by_cause.items():
            _say_some(f"  {titles[id] if id else 'Passed in A'}", names, "    ")
    for title, tests in (("Added", found.added), ("Removed", found.removed)):
        _say_some(f"\n{title}: {len(tests)}", [test.test for test in tests])
    slower = [f"{t.test}  {t.before_seconds:.1f}s to {t.after_seconds:.1f}s" for t in found.slower]
    _say_some(f"\nMuch slower: {len(slower)}", slower)


def _say_commits(found: Comparison) -> None:
    for span in found.ranges:
        if span.problem:
            say(f"\nThe commits from {span.a:.10} to {span.b:.10} cannot be listed: {span.problem}")
            continue
        say(f"\nCommits only in B: {span.ahead}" + (f" (only in A: {span.behind})" if span.behind else ""))
        for each in span.commits[:_SHOWN]:
            say(f"  {each.commit:.10}  {each.author}: {each.subject}")
        if span.ahead > _SHOWN:
            say(f"  and {span.ahead - _SHOWN} more")


def _say_some(heading: str, lines: list[str], indent: str = "  ") -> None:
    more = [f"and {len(lines) - _SHOWN} more"] if len(lines) > _SHOWN else []
    if lines:
        say("\n".join([heading, *(indent + line for line in lines[:_SHOWN] + more)]))
