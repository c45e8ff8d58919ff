"""Runs a batch again, as it was: the same suite, commit and matrix cell."""

from sqlalchemy import select

from testyard.batches.progress import BatchProgress
from testyard.batches.queries import get_batch
from testyard.batches.states import Origin
from testyard.batches.submit import Submission, Submitted, place, prepare
from testyard.batches.tables import batches, test_lists
from testyard.core.actor import Actor, Role
from testyard.core.yard import Yard
from testyard.suites.suite import Suite
from testyard_base.errors import BadInput


def rerun_batch(
    yard: Yard, actor: Actor, batch_id: int, tests: list[str] | None = None, key: str | None = None
) -> Submitted:
    """Runs the batch's tests again, or only `tests` (by the runner's ids)."""
    batch = get_batch(yard, actor, batch_id)
    actor.require(Role.DEVELOPER, batch.project)
    with yard.store.read() as conn:
        row = conn.execute(select(batches).where(batches.c.id == batch_id)).one()
        list_id = BatchProgress.model_validate(row.progress).tests or row.test_list_id
        asked = conn.scalar(select(test_lists.c.requested).where(test_lists.c.id == list_id))
    if batch.is_build:
        raise BadInput(f"batch {batch_id} is a build; rerun a batch that needed it, and it is built again")
    if batch.is_loan:
        raise BadInput(
            f"batch {batch_id} is a loan; `testyard pool borrow --like {batch_id}` asks for another"
        )
    if row.spec is None:
        raise BadInput(f"batch {batch_id} holds results uploaded from elsewhere, so it cannot run here")
    tests = tests or asked
    suite = Suite.model_validate({**row.spec, **({"shards": 1} if tests else {})})
    # A merge request's failures must not come to speak for its branch by being rerun.
    origin = Origin.RERUN if batch.origin in (Origin.MANUAL, Origin.PLAN) else batch.origin
    request = Submission(
        suite.name,
        tests=tests,
        cell=batch.cell,
        origin=origin,
        trusted=batch.trusted,
        secrets=row.gets_secrets,
    )
    return place(yard, [prepare(yard, suite, request, f"batch {batch_id}")], actor, key)
