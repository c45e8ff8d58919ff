"""`testyard triage`, and the commands for clusters, known issues and tests."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from testyard.cli import clusters, known_issues, tests
from testyard.cli.crashes import say_crash
from testyard.cli.output import AsJson, busy, note, print_json, say
from testyard.cli.suspects import say_suspects
from testyard_base.errors import BadInput

if TYPE_CHECKING:
    from failure_analysis.reports.cases import Counts
    from failure_analysis.reports.reading import Reports
    from failure_analysis.suspects.changes import Changes

app = typer.Typer()
app.add_typer(clusters.group, name="cluster")
app.add_typer(known_issues.group, name="known-issue")
app.add_typer(tests.group, name="test")

Paths = Annotated[
    list[Path],
    typer.Argument(metavar="REPORT_OR_DIR...", help="JUnit XML, TAP or `go test -json`, plain or gzipped."),
]
_SHOWN = 5


@app.command()
def triage(
    paths: Paths,
    repo: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The git repository. Default: the current folder.")
    ] = None,
    good: Annotated[
        str | None, typer.Option(metavar="REV", help="Where the tests last passed. Names suspect commits.")
    ] = None,
    bad: Annotated[
        str | None, typer.Option(metavar="REV", help="The revision that was tested. Default: HEAD.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Group the failures in any CI's reports by cause, and name suspect commits. Stores nothing."""
    from failure_analysis.triage import TracedCause, triage_reports

    with busy("Reading and grouping"):
        found = triage_reports(_read(paths), _changes(repo, good, bad))
    if as_json:
        return print_json(found)
    _say_counts(found.counts, len(found.clusters))
    for cluster in found.clusters:
        _say_cluster(f"{cluster.id}  {cluster.title}", cluster.why, cluster.tests)
        say_crash(cluster.crash)
        if isinstance(cluster, TracedCause):
            say_suspects(cluster.summary, cluster.suspects, with_hunk=cluster.stands_out)
    return None


def _changes(repo: Path | None, good: str | None, bad: str | None) -> Changes | None:
    if good is None:
        if repo or bad:
            raise BadInput("to name suspects, also give --good: the revision at which the tests last passed")
        return None
    from failure_analysis.suspects.changes import Changes

    return Changes(repo or Path(), good, "HEAD" if bad is None else bad)


def _read(paths: list[Path]) -> Reports:
    """A broken report beside sound ones is a warning. With nothing sound, it is bad input."""
    from failure_analysis.reports.reading import read_reports

    for path in paths:
        if not path.exists():
            raise BadInput(f"{path}: there is no such file or folder")
    read = read_reports(paths)
    if read.problems and not read.sound:
        raise BadInput("\n".join(map(str, read.problems)))
    for problem in read.problems:
        note(f"testyard: {problem}")
    return read


def _say_counts(counts: Counts, causes: int) -> None:
    tally = (
        f"{counts.passed} passed, {counts.failed} failed, {counts.errored} errored, {counts.skipped} skipped"
    )
    say(f"{tally}; {causes} {'cause' if causes == 1 else 'causes'}" if causes else tally, bold=True)


def _say_cluster(heading: str, why: str, names: list[str]) -> None:
    say(f"\n{heading}", colour="red")
    say(f"  {why}")
    for name in names[:_SHOWN]:
        say(f"    {name}")
    if len(names) > _SHOWN:
        say(f"    and {len(names) - _SHOWN} more")
