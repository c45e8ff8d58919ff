"""A submission's failures by cause, across its batches."""

from dataclasses import dataclass, replace

from sqlalchemy import or_, select

from failure_analysis.diagnosis import Diagnosis
from testyard.batches.batch import batch_view
from testyard.batches.queries import get_submission
from testyard.batches.states import Outcome
from testyard.core.actor import Actor
from testyard.core.yard import Yard
from testyard.triage.clusters import Source
from testyard.triage.history import batch_clusters
from testyard.triage.lineups import Lineup, SuspectCommit, lineups_in


@dataclass(frozen=True)
class Cause:
    id: int
    title: str
    tests: list[str]
    mark: str
    batch_ids: list[int]
    diagnosis: Diagnosis | None
    overcome: bool  # met only by batches that were then retried on other machines
    source: Source | None
    known_issue_id: int | None
    suspects: list[SuspectCommit]  # best first
    lineup: Lineup | None


def submission_causes(yard: Yard, actor: Actor, submission_id: int) -> list[Cause]:
    """The clusters that a submission's batches and builds met, largest first."""
    builds = {batch.build_id for batch in get_submission(yard, actor, submission_id).batches}
    batches = batch_view()
    involved = select(batches.c.id, batches.c.retried_by).where(
        or_(batches.c.submission_id == submission_id, batches.c.id.in_(builds - {None})),
        or_(batches.c.outcome != Outcome.PASSED, batches.c.reason != ""),
    )
    causes: dict[int, Cause] = {}
    with yard.store.read() as conn:
        for batch in conn.execute(involved.order_by(batches.c.id)).all():
            met = batch_clusters(conn, batch.id)
            lineups = lineups_in(conn, batch.id, [each.id for each in met])
            for found in met:
                lineup = lineups.get(found.id)
                so_far = causes.get(found.id) or Cause(
                    found.id,
                    found.title,
                    [],
                    found.mark,
                    [],
                    found.diagnosis,
                    True,
                    found.source,
                    found.known_issue_id,
                    lineup.suspects if lineup else [],
                    lineup,
                )
                causes[found.id] = replace(
                    so_far,
                    tests=list(dict.fromkeys([*so_far.tests, *found.tests])),
                    batch_ids=[*so_far.batch_ids, batch.id],
                    overcome=so_far.overcome and batch.retried_by is not None,
                )
    return sorted(causes.values(), key=lambda cause: (cause.overcome, -len(cause.tests), cause.id))
