"""`testyard cluster`: the inbox, and what people decide."""

from typing import TYPE_CHECKING, Annotated

import typer

from testyard.cli import arguments, session
from testyard.cli.crashes import say_crash
from testyard.cli.output import AsJson, Cursor, print_json, print_table, say, say_next, when
from testyard.cli.suspects import say_lineup

if TYPE_CHECKING:
    from testyard.triage.clusters import Cluster, Seen
    from testyard.triage.details import ClusterDetail
    from testyard.triage.inbox import ListedCluster

group = typer.Typer(help="Review failures, grouped by cause.", no_args_is_help=True)

Version = Annotated[int | None, typer.Option(help="Refuse if it is no longer at this version.")]
VerdictName = Annotated[
    str | None,
    typer.Option(
        "--as", help="product-bug, test-bug, flaky, infrastructure or inconclusive. Omit to confirm."
    ),
]


@group.command("list")
def list_(
    view: Annotated[
        str, typer.Option(help="needs-person, open, handled, closed, off-branch or all.")
    ] = "open",
    project: str | None = None,
    suite: str | None = None,
    branch: str | None = None,
    text: Annotated[str | None, typer.Option(help="Look for this in titles, test names and errors.")] = None,
    cursor: Cursor = None,
    limit: int = 50,
    as_json: AsJson = False,
) -> None:
    """List clusters, those that need a person first."""
    from testyard.triage.inbox import Filter, View, list_clusters

    where = Filter(arguments.choice(View, view, "--view"), project, suite, branch, text=text)
    found = session.call(list_clusters, where, cursor, limit)
    if as_json:
        return print_json(found)
    rows = [
        (c.id, c.mark, ", ".join(c.branches[:3]), c.tests, _verdict(c), _lead(c), c.claimed_by, c.title[:90])
        for c in found.items
    ]
    print_table(
        ("ID", "STATE", "BRANCH", "TESTS", "VERDICT", "COMMIT", "CLAIMED", "TITLE"), rows, "No clusters."
    )
    return say_next(found.next)


@group.command()
def show(cluster: int, batch: int | None = None, as_json: AsJson = False) -> None:
    """Show a cluster's diagnosis, branches and tests."""
    from testyard.triage.details import list_sightings, show_cluster

    detail = session.call(show_cluster, cluster, batch)
    if as_json:
        return print_json(detail)
    _say_detail(detail)
    latest = session.call(list_sightings, cluster, limit=10).items
    if others := [str(each.batch_id) for each in latest if each.batch_id != detail.context.batch_id]:
        say(f"\nAlso met by batch {', '.join(others)}; --batch shows the tests that failed there.")
    return None


@group.command()
def claim(cluster: int, drop: bool = False, version: Version = None, as_json: AsJson = False) -> None:
    """Tell the others that you are on it, or with --drop that you no longer are."""
    from testyard.triage.verdicts import claim_cluster, unclaim_cluster

    _done(
        session.call(unclaim_cluster if drop else claim_cluster, cluster, seen(cluster, version).version),
        as_json,
    )


@group.command()
def verdict(clusters: list[int], name: VerdictName = None, note: str = "", as_json: AsJson = False) -> None:
    """Confirm or correct the diagnosis of one or more clusters."""
    from failure_analysis.diagnosis import Verdict
    from testyard.triage.verdicts import give_verdicts

    ruling = arguments.choice(Verdict, name, "--as") if name else None
    for cluster in session.call(give_verdicts, [seen(each) for each in clusters], ruling, note):
        _done(cluster, as_json)


@group.command()
def ticket(cluster: int, link: str, version: Version = None, as_json: AsJson = False) -> None:
    """Link a ticket."""
    from testyard.triage.verdicts import link_ticket

    _done(session.call(link_ticket, cluster, seen(cluster, version).version, link), as_json)


@group.command()
def merge(cluster: int, others: list[int], version: Version = None, as_json: AsJson = False) -> None:
    """Fold other clusters into this one, for good."""
    from testyard.triage.split_and_merge import merge_clusters

    _done(
        session.call(merge_clusters, cluster, seen(cluster, version).version, [*map(seen, others)]), as_json
    )


@group.command()
def split(
    cluster: int, test_ids: list[int], title: str = "", version: Version = None, as_json: AsJson = False
) -> None:
    """Move some tests, by the numbers that `show` lists, to a cluster of their own."""
    from testyard.triage.split_and_merge import split_cluster

    _done(session.call(split_cluster, cluster, seen(cluster, version).version, test_ids, title), as_json)


@group.command()
def search(query: str, limit: int = 10, as_json: AsJson = False) -> None:
    """Search people's past verdicts."""
    from testyard.triage.past_verdicts import search_verdicts

    found = session.call(search_verdicts, query, limit)
    if as_json:
        return print_json(found)
    rows = [(v.cluster_id, v.verdict.label, v.by, when(v.at), v.title[:60], v.summary[:80]) for v in found]
    return print_table(
        ("CLUSTER", "VERDICT", "BY", "WHEN", "TITLE", "SUMMARY"), rows, "No verdict is like it."
    )


def seen(cluster: int, version: int | None = None) -> Seen:
    from testyard.triage.clusters import Seen
    from testyard.triage.details import get_cluster

    return Seen(cluster, session.call(get_cluster, cluster).version if version is None else version)


def _lead(cluster: ListedCluster) -> str:
    if not (lead := cluster.lead):
        return ""
    return f"{'culprit' if lead.proven else 'suspect'} {lead.commit:.8}" if lead.commit else "a dependency"


def _verdict(cluster: Cluster) -> str:
    return f"{cluster.verdict.label} ({cluster.source})".replace("_", " ") if cluster.verdict else ""


def _done(cluster: Cluster, as_json: bool) -> None:
    claimed = cluster.claimed_by and f"claimed by {cluster.claimed_by}"
    facts = "; ".join(filter(None, (_verdict(cluster), cluster.ticket, claimed)))
    return print_json(cluster) if as_json else say(f"Cluster {cluster.id}: {cluster.title}\n  {facts}")


def _say_detail(detail: ClusterDetail) -> None:
    cluster, context = detail.cluster, detail.context
    say(f"Cluster {cluster.id}: {cluster.title}", bold=True)
    say(cluster.why)
    for on in detail.branches:
        good, bad = ((commit or "?")[:12] for commit in (on.last_good_commit, on.first_bad_commit))
        span = f"last passed at {good}, first seen at {bad}"
        say(f"{on.mark.capitalize()} on {on.branch or 'its branch'} ({span})")
        for each in on.suites if len(on.suites) > 1 else ():
            facts = (
                each.mark,
                "quarantined" if each.excused else None,
                each.owner and f"owned by {each.owner}",
            )
            say(f"  {each.suite}: {', '.join(filter(None, facts))}")
    if detail.diagnosis:
        report = detail.diagnosis.report
        say(f"\n{_verdict(cluster).capitalize()}: {report.summary}")
        for cited in (*report.evidence, *report.source):
            say(f"  {cited.file}:{cited.first}-{cited.last}  {cited.note}")
        if report.commit:
            say(f"  The agent suspects {report.commit:.12} {report.commit_title}")
        for missing in report.missing_evidence:
            say(f"  Missing: {missing}")
    say_crash(context.by_rules.report.crash if context.by_rules else None, frames=30)
    if context.lineup:
        say()
        say_lineup(context.lineup, in_full=True)
    if cluster.ticket:
        say(
            f"Ticket: {cluster.ticket}"
            + (f" (known issue {cluster.known_issue_id})" if detail.known_issue else "")
        )
    say(f"\nIn batch {context.batch_id} ({len(context.tests)} of {context.test_count} tests shown):")
    rows = [(test.test_id, test.name, test.error[:80]) for test in context.tests]
    print_table(("TEST", "NAME", "ERROR"), rows, "The batch failed as a whole.")
