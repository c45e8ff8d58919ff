"""Carries a party of bisections on: reads a round of runs, and starts the next or names the culprit."""

from collections import Counter
from dataclasses import asdict, dataclass
from pathlib import Path

from sqlalchemy import Connection

from testyard.batches.batch import Batch, Setup, load_batch, load_setup
from testyard.batches.queries import submission_result
from testyard.batches.states import Origin, State
from testyard.batches.submit import Submission, Submitted, place, prepare
from testyard.bisection.allowance import LOWEST_PRIORITY, allowance
from testyard.bisection.conclusion import conclude, give_up
from testyard.bisection.evidence import result_of
from testyard.bisection.record import Bisection, CommitRun, Progress, Result, change
from testyard.bisection.search import Finding, Hints, decide
from testyard.core.actor import SYSTEM
from testyard.core.yard import Yard
from testyard.git import repositories
from testyard.suites.suite import Suite
from testyard.triage.clusters import OPEN, load_cluster
from testyard.triage.onsets import chances_of, oldest_passing_test, record_before, steadiest_tests
from testyard_base.errors import BadInput
from testyard_base.git import GitError, git

FETCH_PATIENCE = 3600
LONE_TRIES = 4  # runs of the bad commit in which the chosen tests may fail to fail
MOST_CONFIRMED = 200  # of a cluster's tests


@dataclass
class _Member:
    bisection: Bisection
    runs: list[CommitRun]  # with those of the round that has just ended
    has_passed: bool = True  # or else its tests may be newer than the good commit


def carry_on(yard: Yard, party: list[Bisection]) -> None:
    """Raises Conflict if another worker was quicker."""
    if not (members := _after_the_round(yard, party)):
        return
    with yard.store.read() as conn:
        first_bad, setup = load_batch(conn, party[0].batch_id), load_setup(conn, party[0].batch_id)
    try:
        _step(yard, members, first_bad, setup)
    except BadInput as error:
        if isinstance(error, GitError) and yard.store.now() < party[0].started_at + FETCH_PATIENCE:
            raise
        for member in members:
            give_up(yard, member.bisection, Progress.INCONCLUSIVE, str(error))


def _after_the_round(yard: Yard, party: list[Bisection]) -> list[_Member]:
    """Those that go on. There are none while any of them has runs under way."""
    members, stopped = [], []
    with yard.store.read() as conn:
        rounds = {id: submission_result(conn, id) for id in {each.submission_id for each in party} if id}
        if not all(each.ended for each in rounds.values()):
            return []
        for bisection in party:
            batches = rounds[bisection.submission_id].batches if bisection.submission_id else []
            if cancelled := next((batch for batch in batches if batch.state is State.CANCELLED), None):
                stopped.append((bisection, f"Batch {cancelled.id} was cancelled."))
            elif bisection.on_budget and load_cluster(conn, bisection.cluster_id).mark not in OPEN:
                stopped.append((bisection, "The cluster is no longer failing."))
            else:
                new = [CommitRun(b.commit or "", result_of(conn, bisection, b), b.id) for b in batches]
                members.append(_Member(bisection, bisection.runs + new))
    for bisection, reason in stopped:
        give_up(yard, bisection, Progress.STOPPED, reason)
    return members


def _step(yard: Yard, members: list[_Member], first_bad: Batch, setup: Setup) -> None:
    if not (setup.spec and first_bad.repository):
        raise BadInput("These results were uploaded, so there is no suite to run again.")
    suite = Suite.model_validate(setup.spec).model_copy(
        update={"shards": 1, "reruns": 0, "preserve": "never"}
    )
    lead = members[0].bisection
    width = allowance(yard, suite, on_budget=lead.on_budget)
    if not (width or any(member.bisection.submission_id for member in members)):
        return
    repositories.mirror(yard, first_bad.repository, having=lead.good)
    mirror = repositories.mirror(yard, first_bad.repository, having=lead.bad)
    commits = _commits(mirror, lead)
    # One commit at a time takes the fewest runs, and several the fewest rounds.
    each = 1 if lead.on_budget else max(1, width // len(members))
    wishes = [(member, _wish(yard, member, mirror, commits, each)) for member in members]
    members[:] = [member for member, wish in wishes if wish]
    turn = max((len(member.runs) for member in members), default=0) % len(
        wishes
    )  # so that none waits for ever
    wanted = Counter(commit for _, wish in wishes[turn:] + wishes[:turn] for commit in wish)

    def record(conn: Connection, made: Submitted | None) -> None:
        for member in members:
            runs = list(map(asdict, member.runs))
            change(conn, member.bisection, runs=runs, submission_id=made.id if made else None)

    if chosen := [commit for commit, _ in wanted.most_common(width)]:
        asked = [_asking(yard, lead, first_bad, setup, each, _tests(yard, wishes, each)) for each in chosen]
        place(yard, [prepare(yard, suite, each, suite.name) for each in asked], SYSTEM, then=record)
    else:
        with yard.store.write() as conn:
            record(conn, None)


def _wish(yard: Yard, member: _Member, mirror: Path, commits: list[str], width: int) -> list[str]:
    """The commits that it would try next. With none, it has ended or started again."""
    bisection, runs = member.bisection, member.runs
    with yard.store.read() as conn:
        where = load_cluster(conn, bisection.cluster_id).id, bisection.batch_id
        chances, past = chances_of(conn, *where), record_before(conn, *where, bisection.tests)
    hints = Hints([chances.get(commit, 0) for commit in commits[1:]], *past)
    member.has_passed = bool(hints.passes)
    places = {commit: at for at, commit in enumerate(commits)}
    decision = decide(len(commits), [(places[run.commit], run.result) for run in runs], width, hints)
    results = [run.result for run in runs]
    in_vain = isinstance(decision, Finding) or sum(run.commit == commits[-1] for run in runs) >= LONE_TRIES
    if bisection.tests and in_vain and Result.PASSED in results and Result.FAILED not in results:
        # The failure needs what earlier tests leave behind, so the search starts again with all of them.
        with yard.store.write() as conn:
            change(conn, bisection, tests=[], runs=[], submission_id=None)
    elif isinstance(decision, Finding):
        conclude(yard, bisection, mirror, runs, [commits[at] for at in decision.suspects], decision.reason)
    else:
        return [commits[at] for at in decision]
    return []


def _tests(yard: Yard, wishes: list[tuple[_Member, list[str]]], commit: str) -> list[str]:
    """A commit's second run has all of the cluster's tests, which shows whether they share the culprit."""
    tests = []
    for member, wish in wishes:
        bisection, times = member.bisection, sum(run.commit == commit for run in member.runs)
        if not (wish and bisection.tests):
            continue
        tests += bisection.tests
        with yard.store.read() as conn:
            if not member.has_passed:
                tests += oldest_passing_test(conn, bisection.batch_id)
            if times == 1:
                tests += steadiest_tests(conn, bisection.cluster_id, bisection.batch_id, MOST_CONFIRMED)
    return list(dict.fromkeys(tests))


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


def _asking(
    yard: Yard, bisection: Bisection, first_bad: Batch, setup: Setup, commit: str, tests: list[str]
) -> Submission:
    return Submission(
        first_bad.suite,
        first_bad.branch,
        commit,
        tests or None,
        first_bad.cell,
        priority=LOWEST_PRIORITY if bisection.on_budget else yard.settings.selection.bisection_priority,
        origin=Origin.BISECTION,
        trusted=first_bad.trusted,
        secrets=setup.gets_secrets,
    )
