from tests.support.nights import add_batch, crashed, night, overflowed, passed
from testyard.batches.batch import load_batch
from testyard.batches.queries import submission_result
from testyard.merge_requests.verdict import Blame, judge
from testyard.triage.intake import take_in


def blame_for(yard, case, commit):
    batch_id = add_batch(yard, origin="merge_request", branch="topic", commit=commit, outcome="failed")
    take_in(yard, batch_id, [case])
    with yard.store.read() as conn:
        result = submission_result(conn, load_batch(conn, batch_id).submission_id)
        (failure,) = judge(conn, result, "main").failures
    return failure.blame


def test_a_flaky_test_is_excused_only_for_the_way_in_which_it_flakes(yard):
    night(yard, crashed("test_a"), reruns=[passed("test_a")], commit="a" * 40)

    assert blame_for(yard, crashed("test_a"), "b" * 40) is Blame.FLAKY
    assert blame_for(yard, overflowed("test_a"), "c" * 40) is Blame.NEW
