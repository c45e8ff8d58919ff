"""A patched run, judged as a merge request would be."""

from testyard.batches.queries import get_submission
from testyard.core.actor import Actor
from testyard.core.yard import Yard
from testyard.merge_requests.verdict import Verdict, judge


def compare_with_base(yard: Yard, actor: Actor, submission_id: int) -> Verdict:
    """Which of a patched run's failures are new, already failing on its branch, or flaky."""
    result = get_submission(yard, actor, submission_id)
    with yard.store.read() as conn:
        return judge(conn, result, result.batches[0].branch or "")
