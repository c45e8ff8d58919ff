"""A diagnosis task, with all that the store knew of its cluster when it was made."""

from pydantic import BaseModel
from sqlalchemy import Connection

from diagnosis_agent.diagnose.case import Pace, SuspectHunk
from diagnosis_agent.tools import clip
from failure_analysis.diagnosis import Diagnosis, Verdict
from testyard.agent_tasks.creation import NewTask
from testyard.batches.batch import Batch, load_batch
from testyard.core.yard import Yard
from testyard.triage.context import ClusterContext, FailedTest, cluster_context
from testyard.triage.history import batch_clusters
from testyard.triage.lineups import Lineup
from testyard.triage.logs import Log
from testyard.triage.past_verdicts import PastVerdict

FAILURE_BYTES = 20_000
FAILURES_SHOWN = 3
OTHER_CLUSTERS = 30
NAMED_TESTS = 10
MOST_SUSPECTS = 3


class Failure(BaseModel, frozen=True):
    test: str
    message: str
    text: str


class Snapshot(BaseModel, frozen=True):
    facts: dict[str, object]  # shown to the model as they are, most telling first
    failure_text: str
    logs: list[Log]
    rules: Diagnosis
    past_verdicts: list[str]
    pace: Pace
    repository: str | None
    commit: str | None
    last_good_commit: str | None
    failure: Failure | None = None  # of the first test
    suspects: list[SuspectHunk] = []
    focus: list[str] = []  # how the logs name this failure and its tests
    elsewhere: list[str] = []  # and the batch's other failures


def diagnosis_task(
    yard: Yard,
    conn: Connection,
    cluster_id: int,
    batch_id: int | None = None,
    hint: str = "",
    automatic_key: str | None = None,
) -> NewTask:
    context, settings = cluster_context(conn, cluster_id, batch_id), yard.settings.agent.diagnosis
    batch = load_batch(conn, context.batch_id)
    undecided = Diagnosis(verdict=Verdict.INCONCLUSIVE, summary="No rule has judged this failure.")
    failures = (f"{test.name}\n{test.message}\n{test.text}" for test in context.tests[:FAILURES_SHOWN])
    snapshot = Snapshot(
        facts=_facts(context, batch),
        failure_text="\n\n".join(clip(failure, FAILURE_BYTES) for failure in failures),
        logs=context.logs,
        rules=context.by_rules.report if context.by_rules else undecided,
        past_verdicts=list(map(told, context.similar)),
        pace=Pace.model_validate(settings, from_attributes=True),
        repository=batch.repository,
        commit=batch.commit,
        last_good_commit=context.last_good_commit,
        failure=next(map(_failure, context.tests), None),
        suspects=_suspects(context.lineup) if context.lineup else [],
        focus=_as_logged(context.cluster.title, [test.name for test in context.tests]),
        elsewhere=[
            name
            for other in batch_clusters(conn, batch.id)[:OTHER_CLUSTERS]
            if other.id != context.cluster.id
            for name in _as_logged(other.title, other.tests)
        ],
    )
    return NewTask(
        kind="diagnosis",
        project=batch.project,
        title=context.cluster.title,
        request=hint,
        spec=snapshot.model_dump(mode="json"),
        limits=snapshot.pace.limits(settings.timeout, settings.tokens, settings.cost_usd),
        cluster_id=context.cluster.id,
        batch_id=batch.id,
        automatic_key=automatic_key,
    )


def told(past: PastVerdict) -> str:
    return f"{past.verdict.label} ({past.summary}) for: {past.title}"


def _failure(test: FailedTest) -> Failure:
    return Failure(test=test.name, message=clip(test.message, 2000), text=clip(test.text, FAILURE_BYTES))


def _suspects(lineup: Lineup) -> list[SuspectHunk]:
    """Once a culprit is proven, the others are of no interest."""
    ranked = [SuspectHunk.model_validate(vars(suspect)) for suspect in lineup.suspects]
    if not (culprit := lineup.culprit):
        return ranked[:MOST_SUSPECTS]
    path, hunk = next(((s.path, s.hunk) for s in ranked if s.commit == culprit.commit), ("", ""))
    named = {"commit": culprit.commit, "subject": culprit.subject, "why": culprit.reason}
    return [SuspectHunk(**named, path=path, hunk=hunk, proven=True)]


def _as_logged(title: str, tests: list[str]) -> list[str]:
    """Each runner joins a test's class to its name in its own way, so only the name is looked for."""
    names = (test.rpartition("::")[2][:200] for test in tests[:NAMED_TESTS])
    return [title, *(name for name in names if len(name) > 5)]


def _facts(context: ClusterContext, batch: Batch) -> dict[str, object]:
    facts = {
        "error": context.cluster.title,
        "failed_tests": context.test_count,
        "batch": batch.title,
        "history": context.cluster.mark,
        "on_rerun": sorted({test.rerun for test in context.tests if test.rerun}),
        "changed_besides_code": context.lineup and [str(each) for each in context.lineup.differences[:5]],
        "branch": batch.branch,
        "commit": batch.commit,
        "last_good_commit": context.last_good_commit,
        "first_seen_at_commit": context.first_bad_commit,
        "tests": [test.name[:300] for test in context.tests],
    }
    return {name: value for name, value in facts.items() if value}
