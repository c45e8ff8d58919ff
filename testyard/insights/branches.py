"""Whether a branch can be released: its suites on recent commits, and the causes that are open there."""

from collections import defaultdict
from dataclasses import dataclass
from itertools import islice

from sqlalchemy import Connection, func, select

from testyard.batches.queries import WORST_FIRST
from testyard.batches.states import ENDED, Outcome
from testyard.batches.tables import batches
from testyard.core.actor import Actor, Role
from testyard.core.yard import Yard
from testyard.insights.commits import repositories_of, tip_of
from testyard.insights.snapshots import Ran, lately_on, speaking
from testyard.suites.files import configured_suites
from testyard.triage.arguments import visible
from testyard.triage.clusters import DECIDED, OPEN, Mark
from testyard.triage.inbox import Filter, ListedCluster, View, list_clusters
from testyard.triage.night import tally_open
from testyard.triage.tables import cluster_branches, cluster_suites, clusters, intakes
from testyard_base.errors import NotFound

_COLUMNS, _CAUSES, _BRANCHES = 8, 50, 200


@dataclass(frozen=True)
class BranchEntry:
    project: str
    branch: str
    last_run_at: float
    open: int
    needs_person: int


@dataclass(frozen=True)
class TestedCommit:
    commit: str | None  # None for uploaded results that name none
    at: float


@dataclass(frozen=True)
class Cell:
    """How a suite did on one commit."""

    submission_id: int
    status: str  # an outcome, or running, cancelled or partial
    passed: int
    failed: int
    gap: str | None  # why some of its tests have no result


@dataclass(frozen=True)
class SuiteRow:
    suite: str
    cells: list[Cell | None]  # one for each of the branch's commits
    tip: str | None
    gap: str | None  # why the tip lacks some of its results
    repository: str | None = None


@dataclass(frozen=True)
class FixedCause:
    id: int
    title: str
    commit: str | None  # the one on which its last test passed


@dataclass(frozen=True)
class BranchReport:
    project: str
    branch: str
    ready: bool  # every suite has all its results on the tip, and no cause needs a person
    tip_confirmed: bool  # the repositories gave the tips; otherwise they are the newest tested commits
    commits: list[TestedCommit]  # newest first
    suites: list[SuiteRow]
    unused_suites: list[str]  # of the same repository, which have not run on this branch lately
    new: int  # or returned
    open: int
    needs_person: int
    causes: list[ListedCluster]  # the first of the open ones, in the inbox's order
    fixed: list[FixedCause]  # on these commits


def list_branches(yard: Yard, actor: Actor, project: str | None = None) -> list[BranchEntry]:
    """The branches that plans, people and trusted uploads have tested, the latest first."""
    place = intakes.c["project", "branch"]
    query = select(*place, func.max(intakes.c.at).label("at")).group_by(*place)
    query = query.where(
        visible(actor, intakes.c.project, project), intakes.c.mainline, intakes.c.branch != ""
    )
    suite = cluster_suites.c
    unreviewed = ~suite.excused & (clusters.c.reopened | func.coalesce(clusters.c.source, "").not_in(DECIDED))
    counted = (
        select(clusters.c.project, suite.branch, func.count(clusters.c.id.distinct()))
        .join_from(cluster_suites, clusters, clusters.c.id == suite.cluster_id)
        .where(suite.mark.in_(OPEN))
        .group_by(clusters.c.project, suite.branch)
    )
    with yard.store.read() as conn:
        rows = conn.execute(query.order_by(func.max(intakes.c.at).desc()).limit(_BRANCHES)).all()
        failing, waiting = (
            {row[:2]: row[2] for row in conn.execute(each)} for each in (counted, counted.where(unreviewed))
        )
    return [
        BranchEntry(row.project, row.branch, row.at, failing.get(row[:2], 0), waiting.get(row[:2], 0))
        for row in rows
    ]


def show_branch(yard: Yard, actor: Actor, project: str, branch: str) -> BranchReport:
    """A branch's suites on its recent commits, and what stands in the way of a release."""
    actor.require(Role.VIEWER, project)
    with yard.store.read() as conn:
        if not (ran := lately_on(yard, conn, branch, batches.c.project == project)):
            raise NotFound(f"no suite of project {project} has run on branch {branch:.190}")
        by_commit = _by_commit(ran)
        shown = list(islice(by_commit.values(), _COLUMNS))
        fixed = _fixed(conn, project, branch, since=min(each.id for column in shown for each in column))
        tally = tally_open(conn, clusters.c.project == project, branch)
    urls = repositories_of(yard, ran)
    suites = {each.suite: urls.get((project, each.suite)) for each in ran}
    tips = {url: tip_of(yard, url, branch) for url in set(suites.values()) if url}
    rows = []
    for suite, url in sorted(suites.items()):
        tip = tips.get(url or "") or _newest_commit(by_commit, {s for s in suites if suites[s] == url})
        cells = [_cell([each for each in column if each.suite == suite]) for column in shown]
        gap = _gap_on(tip, [each for each in ran if each.suite == suite])
        rows.append(SuiteRow(suite, cells, tip, gap, url))
    unused = [
        suite.name
        for suite in configured_suites(yard.settings).items.values()
        if suite.project == project and suite.repository in tips and suite.name not in suites
    ]
    return BranchReport(
        project=project,
        branch=branch,
        ready=not tally.needs_person and not any(row.gap for row in rows),
        tip_confirmed=all(tips.get(url or "") for url in suites.values()),
        commits=[TestedCommit(column[0].commit, column[0].at) for column in shown],
        suites=rows,
        unused_suites=sorted(unused),
        new=tally.new + tally.returned,
        open=tally.needs_person + tally.handled,
        needs_person=tally.needs_person,
        causes=list_clusters(yard, actor, Filter(View.OPEN, project, branch=branch), limit=_CAUSES).items,
        fixed=fixed,
    )


def _by_commit(ran: list[Ran]) -> dict[str | int, list[Ran]]:
    """By when each was first tested, so that running an old commit again does not make it the newest."""
    columns = defaultdict(list)
    for each in ran:
        columns[each.commit or each.submission_id].append(each)
    return dict(sorted(columns.items(), key=lambda item: -item[1][-1].submission_id))


def _newest_commit(by_commit: dict[str | int, list[Ran]], suites: set[str]) -> str | None:
    return next(column[0].commit for column in by_commit.values() if suites & {each.suite for each in column})


def _gap_on(tip: str | None, history: list[Ran]) -> str | None:
    on_tip = [each for each in history if tip is None or (each.commit and tip.startswith(each.commit))]
    if (cell := _cell(on_tip)) is None:
        return "has not run"
    missing = {each.part[2] for each in speaking(history)} - {each.part[2] for each in on_tip}
    return cell.gap or (f"has not run in {' or '.join(sorted(missing))}" if any(missing) else None)


def _cell(ran: list[Ran]) -> Cell | None:
    if not (chosen := speaking(ran)):
        return None
    entire = [each for each in chosen if not each.chosen_tests]
    counted = entire or chosen
    gap = " and ".join(sorted({each.trouble for each in counted if each.trouble}))
    outcomes = {each.outcome for each in chosen}
    status: str | None = next((each for each in WORST_FIRST if each in outcomes), None)
    if any(each.state not in ENDED for each in chosen):
        status = "running"
    elif status is None:
        status = "cancelled" if outcomes != {Outcome.PASSED} else Outcome.PASSED if entire else "partial"
    passed, red = (sum(getattr(each, name) or 0 for each in counted) for name in ("passed", "red"))
    return Cell(
        counted[0].submission_id, status, passed, red, gap or (None if entire else "ran only some tests")
    )


def _fixed(conn: Connection, project: str, branch: str, since: int) -> list[FixedCause]:
    there = cluster_branches.c
    query = (
        select(clusters.c.id, clusters.c.title, there.fixed_commit)
        .join_from(cluster_branches, clusters, clusters.c.id == there.cluster_id)
        .where(there.fixed_batch_id >= since, there.branch == branch, there.mark == Mark.FIXED)
        .where(clusters.c.project == project)
    )
    return [FixedCause(*row) for row in conn.execute(query.order_by(there.fixed_batch_id.desc()))]
