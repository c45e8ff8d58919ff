"""The batches that speak for a run, a commit or a branch."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby
from typing import Literal

from sqlalchemy import ColumnElement, Connection, Text, cast, func, or_, select

from testyard.batches.states import ENDED, Origin, Outcome, State
from testyard.batches.tables import batches, test_lists
from testyard.core.yard import Yard
from testyard.git import repositories
from testyard.triage.arguments import one_line
from testyard.triage.batch_run import MAINLINE
from testyard.triage.tables import intakes
from testyard_base.errors import BadInput, NotFound
from testyard_base.git import GitError

Kind = Literal["run", "commit", "branch"]
Part = tuple[str, str, str]  # project, suite and configuration

_BELIEVED = or_(batches.c.trusted, batches.c.origin != Origin.UPLOAD)
ON_A_BRANCH = _BELIEVED & batches.c.origin.in_(MAINLINE)
_ONE_UPLOAD_LASTS = 12 * 3600  # another CI sends each shard of a commit by itself


@dataclass(frozen=True, slots=True)
class Ran:
    """A batch, and how far its results can be taken."""

    id: int
    submission_id: int
    project: str
    suite: str
    cell: dict[str, str]
    configuration: str
    origin: str
    repository: str | None
    branch: str | None
    commit: str | None
    build_id: int | None
    state: str
    outcome: str | None
    at: float
    chosen_tests: bool  # it was asked for only some of the suite's tests
    whole: bool | None  # None if it has no results
    sick: bool | None
    passed: int | None
    red: int | None

    @property
    def part(self) -> Part:
        cell = ", ".join(f"{name}={value}" for name, value in sorted(self.cell.items()))
        return self.project, self.suite, self.configuration if self.origin == Origin.UPLOAD else cell

    @property
    def trouble(self) -> str | None:
        """Why it has no result for some of the tests that it was asked for."""
        if self.state not in ENDED:
            return "has not ended"
        if self.sick:
            return "ran on a broken machine"
        if self.whole:
            return None
        if self.state == State.CANCELLED:
            return "was cancelled"
        return _TROUBLES.get(self.outcome or "", "stopped early")


_TROUBLES: dict[str, str] = {
    Outcome.BUILD_FAILED: "did not build",
    Outcome.TIMED_OUT: "timed out",
    Outcome.INFRASTRUCTURE_ERROR: "had an infrastructure error",
    Outcome.NO_RESULTS: "has missing results",
}


@dataclass(frozen=True)
class Snapshot:
    kind: Kind
    name: str
    batches: list[Ran]  # newest first


def load_ran(conn: Connection, *where: ColumnElement[bool]) -> list[Ran]:
    """Newest first, less builds, loans and batches that a retry has replaced."""
    query = select(
        *batches.c["id", "submission_id", "project", "suite", "cell", "configuration", "origin"],
        *batches.c["repository", "branch", "commit", "build_id", "state", "outcome", "submitted_at"],
        func.coalesce(cast(test_lists.c.requested, Text), "null") != "null",
        *intakes.c["whole", "sick", "passed"],
        intakes.c.failed + intakes.c.errored,
    )
    query = query.select_from(
        batches.outerjoin(test_lists).outerjoin(intakes, intakes.c.batch_id == batches.c.id)
    )
    query = query.where(*where, ~batches.c.is_build, batches.c.retried_by.is_(None))
    query = query.where(batches.c.origin != Origin.LOAN)
    found = [Ran(*list(row)) for row in conn.execute(query)]
    return sorted(found, key=lambda ran: (ran.submission_id, ran.id), reverse=True)


def lately_on(yard: Yard, conn: Connection, branch: str, scope: ColumnElement[bool]) -> list[Ran]:
    """A suite that has not run on a branch for `triage.quiet_after` is no longer counted as its own."""
    there = (batches.c.branch == branch, ON_A_BRANCH, scope)
    latest = conn.scalar(select(batches.c.submitted_at).where(*there).order_by(batches.c.id.desc()).limit(1))
    if latest is None:
        return []
    return load_ran(conn, *there, batches.c.submitted_at >= latest - yard.settings.triage.quiet_after)


def speaking(ran: Iterable[Ran]) -> list[Ran]:
    """Each suite's latest finished run of all its tests, and the runs of some of them since."""
    suites = defaultdict(list)
    for each in ran:
        suites[each.part if each.origin == Origin.UPLOAD else each.part[:2]].append(each)
    chosen = [each for history in suites.values() for each in _latest(history)]
    return sorted(chosen, key=lambda ran: (ran.submission_id, ran.id), reverse=True)


def _latest(history: Sequence[Ran]) -> list[Ran]:
    newest = history[0]
    if newest.origin == Origin.UPLOAD:
        together = [each for each in history if each.commit == newest.commit] if newest.commit else [newest]
        return [each for each in together if each.at > newest.at - _ONE_UPLOAD_LASTS]
    chosen: list[Ran] = []
    for _, group in groupby(history, key=lambda ran: ran.submission_id):
        run = list(group)
        if all(each.state == State.DONE for each in run):
            chosen += run
            if not run[0].chosen_tests and run[0].origin in (*MAINLINE, Origin.MERGE_REQUEST):
                break
    return chosen or [each for each in history if each.submission_id == newest.submission_id]


def find_snapshot(yard: Yard, name: str, scope: ColumnElement[bool]) -> Snapshot:
    """`name` is tried as a branch, a run's number, a commit, and then whatever else git knows it as."""
    name = one_line("a run, commit or branch", name, 260)
    kind, _, bare = name.partition(":") if re.match("(run|commit|branch):", name) else ("", "", name)
    with yard.store.read() as conn:
        if kind in ("", "branch") and (ran := lately_on(yard, conn, bare, scope)):
            return Snapshot("branch", bare, speaking(ran))
        number = re.fullmatch(r"#?([0-9]{1,15})", bare) if kind in ("", "run") else None
        if number and (ran := load_ran(conn, batches.c.submission_id == int(number[1]), scope)):
            return Snapshot("run", number[1], ran)
        if kind in ("", "commit") and (found := _of_commit(conn, bare, scope)):
            return found
        known = select(batches.c.repository).where(scope).order_by(batches.c.id.desc()).limit(1000)
        urls = dict.fromkeys(filter(None, conn.scalars(known))) if kind in ("", "commit") else ()
    for url in urls:
        with suppress(GitError):
            commit = repositories.resolve(yard, url, bare)
            with yard.store.read() as conn:
                if found := _of_commit(conn, commit, scope):
                    return found
            raise NotFound(f"{bare} is commit {commit:.12}, on which no suite has run")
    raise NotFound(f"no {kind or 'branch, run or commit'} with results is called {bare!r}")


def _of_commit(conn: Connection, start: str, scope: ColumnElement[bool]) -> Snapshot | None:
    if re.fullmatch("[0-9a-fA-F]{4,64}", start):
        named = or_(batches.c.commit.between(start.lower(), f"{start.lower()}z"), batches.c.commit == start)
    else:  # another CI may name its revisions in any way
        named = batches.c.commit == start
    ran = load_ran(conn, named, _BELIEVED, scope)
    commits = sorted({each.commit or "" for each in ran})
    if not all(commits[-1].startswith(each) for each in commits):
        raise BadInput(f"{start} begins several commits, such as {commits[0]:.12} and {commits[-1]:.12}")
    return Snapshot("commit", commits[-1], speaking(ran)) if ran else None
