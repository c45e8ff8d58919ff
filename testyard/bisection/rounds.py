"""Carries a bisection on: reads a round of runs, and starts the next or names the culprit."""

from dataclasses import asdict
from pathlib import Path

from sqlalchemy import Connection

from testyard.batches.batch import Batch, Setup, load_batch, load_setup
from testyard.batches.queries import submission_result
from testyard.batches.states import Origin, Outcome, State
from testyard.batches.submit import Submission, place, prepare
from testyard.bisection.record import Bisection, CommitRun, Progress, Result, Suspect, change, end
from testyard.bisection.search import Finding, decide
from testyard.core.actor import SYSTEM
from testyard.core.links import link
from testyard.core.yard import Yard
from testyard.git import repositories
from testyard.machines.overview import list_pools
from testyard.notifications.notices import Notice, alert
from testyard.outbox.events import Key
from testyard.suites.suite import Suite
from testyard.triage.clusters import load_cluster
from testyard.triage.onsets import clusters_met, shows_absence
from testyard_base.errors import BadInput
from testyard_base.git import GitError, git
from testyard_base.masking import Masker

MAX_SUSPECTS = 50
FETCH_PATIENCE = 3600
LONE_TRIES = 4  # runs of the bad commit in which the chosen tests may fail to fail


def carry_on(yard: Yard, bisection: Bisection) -> None:
    """Raises Conflict, with nothing written, if another worker was quicker."""
    with yard.store.read() as conn:
        latest = submission_result(conn, bisection.submission_id) if bisection.submission_id else None
        if latest and not latest.ended:
            return None
        members = latest.batches if latest else []
        runs = bisection.runs + [
            CommitRun(b.commit or "", _result(conn, bisection, b), b.id) for b in members
        ]
        first_bad, setup = load_batch(conn, bisection.batch_id), load_setup(conn, bisection.batch_id)
    if cancelled := next((batch for batch in members if batch.state is State.CANCELLED), None):
        return _give_up(yard, bisection, Progress.STOPPED, f"Batch {cancelled.id} was cancelled.")
    try:
        return _step(yard, bisection, first_bad, setup, runs)
    except BadInput as error:
        if isinstance(error, GitError) and yard.store.now() < bisection.started_at + FETCH_PATIENCE:
            raise
        return _give_up(yard, bisection, Progress.INCONCLUSIVE, str(error))


def _result(conn: Connection, bisection: Bisection, batch: Batch) -> Result:
    """Only the cluster's own failure counts as one."""
    if clusters_met(conn, batch.id) & {bisection.cluster_id, load_cluster(conn, bisection.cluster_id).id}:
        return Result.FAILED
    if batch.outcome is Outcome.BUILD_FAILED:
        return Result.UNBUILDABLE
    if batch.outcome not in (Outcome.PASSED, Outcome.FAILED):
        return Result.UNCLEAR
    passed = shows_absence(conn, bisection.cluster_id, bisection.batch_id, batch.id, bisection.tests)
    return Result.PASSED if passed else Result.UNCLEAR


def _step(yard: Yard, bisection: Bisection, first_bad: Batch, setup: Setup, runs: list[CommitRun]) -> None:
    if not (setup.spec and first_bad.repository):
        raise BadInput("These results were uploaded, so there is no suite to run again.")
    repositories.mirror(yard, first_bad.repository, having=bisection.good)
    mirror = repositories.mirror(yard, first_bad.repository, having=bisection.bad)
    commits = _commits(mirror, bisection)
    suite = Suite.model_validate(setup.spec)
    suite = suite.model_copy(update={"shards": 1, "reruns": 0, "preserve": "never"})
    places = {commit: at for at, commit in enumerate(commits)}
    decision = decide(len(commits), [(places[run.commit], run.result) for run in runs], _width(yard, suite))
    results = [run.result for run in runs]
    in_vain = isinstance(decision, Finding) or sum(run.commit == commits[-1] for run in runs) >= LONE_TRIES
    if bisection.tests and in_vain and Result.PASSED in results and Result.FAILED not in results:
        # The failure needs what earlier tests leave behind, so the search starts again with all of them.
        with yard.store.write() as conn:
            change(conn, bisection, tests=[], runs=[], submission_id=None)
        return
    recorded = list(map(asdict, runs))
    if isinstance(decision, Finding):
        suspects = [_suspect(mirror, commits[at]) for at in decision.suspects[:MAX_SUSPECTS]]
        state = Progress.FOUND if len(suspects) == 1 else Progress.INCONCLUSIVE
        with yard.store.write() as conn:
            end(
                conn,
                SYSTEM,
                bisection,
                state,
                decision.reason,
                runs=recorded,
                suspects=list(map(asdict, suspects)),
            )
            if state is Progress.FOUND:
                _tell(yard, conn, bisection, suspects[0], decision.reason)
        return
    orders = [
        prepare(yard, suite, _asking(yard, bisection, first_bad, setup, commits[at]), suite.name)
        for at in decision
    ]
    place(
        yard,
        orders,
        SYSTEM,
        then=lambda conn, made: change(conn, bisection, runs=recorded, submission_id=made.id),
    )


def _commits(mirror: Path, bisection: Bisection) -> list[str]:
    """The states that the branch went through. A merge is one step, as it was for the branch's users."""
    later = git(
        mirror, "rev-list", "--first-parent", "--reverse", f"{bisection.good}..{bisection.bad}"
    ).split()
    if not later:
        raise BadInput(f"The good commit, {bisection.good:.12}, does not come before {bisection.bad:.12}.")
    # Not always `good` itself: that may have come in through a merge, or been rebased away.
    parents = git(mirror, "rev-list", "--parents", "-1", later[0]).split()[1:]
    if not parents:
        raise BadInput(f"{bisection.good:.12} and {bisection.bad:.12} share no history.")
    return [parents[0], *later]


def _width(yard: Yard, suite: Suite) -> int:
    """As many commits as the idle machines can take, if nobody is waiting for them."""
    pool = next((pool for pool in list_pools(yard, SYSTEM) if pool.name == suite.pool), None)
    idle = pool.machines.get("free", 0) if pool and not pool.waiting else 0
    each = sum(role.count for role in suite.cast().values())
    return max(1, min(idle // each, yard.settings.selection.bisection_width))


def _asking(yard: Yard, bisection: Bisection, first_bad: Batch, setup: Setup, commit: str) -> Submission:
    return Submission(
        first_bad.suite,
        first_bad.branch,
        commit,
        bisection.tests or None,
        first_bad.cell,
        priority=yard.settings.selection.bisection_priority,
        origin=Origin.BISECTION,
        trusted=first_bad.trusted,
        secrets=setup.gets_secrets,
    )


def _suspect(mirror: Path, commit: str) -> Suspect:
    described = git(mirror, "log", "-1", "--no-show-signature", "--format=%aN%n%aE%n%s.", commit)
    author, email, subject = described.encode(errors="replace").decode()[:-1].split("\n", 2)
    return Suspect(commit, author[:200], email[:200], Masker().mask(subject)[:200])


def _tell(yard: Yard, conn: Connection, bisection: Bisection, culprit: Suspect, proof: str) -> None:
    title = load_cluster(conn, bisection.cluster_id).title
    notice = Notice(
        bisection.project,
        f"Commit {culprit.commit:.12} by {culprit.author} broke tests",
        f"Commit: {culprit.subject}\nFailure: {title}\n{proof}",
        link(yard.settings, "cluster", bisection.cluster_id),
    )
    reachable = filter(yard.settings.notifications.addresses, (culprit.email, culprit.author))
    alert(yard, conn, Key("bisection", bisection.id, 1, "bisection.found"), notice, next(reachable, None))


def _give_up(yard: Yard, bisection: Bisection, state: Progress, reason: str) -> None:
    with yard.store.write() as conn:
        end(conn, SYSTEM, bisection, state, reason)
