from concurrent.futures import ThreadPoolExecutor

import pytest

from diagnosis_agent.protocol import Context, Ending, Reason, Trace, Update, Usage
from tests.support.diagnoses import queue_diagnosis, session_of
from testyard.agent_tasks.actions import stop_task
from testyard.agent_tasks.leases import Claim, claim_attempt, exchange, give_up, reconcile, renew
from testyard.agent_tasks.queries import get_task, list_traces
from testyard.agent_tasks.tables import attempts
from testyard.core.actor import SYSTEM
from testyard.core.concurrency import LeaseLost

CRASHED = Ending(reason=Reason.CRASHED)


def lapse(yard):
    with yard.store.write() as conn:
        conn.execute(attempts.update().where(attempts.c.state == "running").values(lease_until=1))


def test_one_of_many_claimants_wins(any_yard):
    started = queue_diagnosis(any_yard)
    with ThreadPoolExecutor(8) as threads:
        claims = list(threads.map(lambda _: claim_attempt(any_yard, started.attempt_id), range(8)))
    assert sum(claim is not None for claim in claims) == 1


def test_an_update_sent_twice_counts_once(any_yard):
    started = queue_diagnosis(any_yard)
    claim = claim_attempt(any_yard, started.attempt_id)
    context = Context(status="calling", step=2, tool="probe", usage=Usage(1, 100, 40, 7, 0.5, 1.5))
    update = Update(context=context, traces=[Trace(kind="tool", title="probe", body="disque plein \N{FIRE}")])
    for repeated in (update, update, Update(ending=CRASHED), Update(ending=CRASHED)):
        exchange(any_yard, claim, repeated)
    traces = list_traces(any_yard, SYSTEM, started.task_id).items
    assert [trace.title for trace in traces] == ["Attempt 1 started", "probe", "Attempt 1 failed: crashed"]
    assert list_traces(any_yard, SYSTEM, started.task_id, cursor=traces[0].id).items == traces[1:]
    assert get_task(any_yard, SYSTEM, started.task_id).usage == context.usage


def test_a_holder_that_lost_its_lease_can_write_nothing(any_yard):
    started, other = queue_diagnosis(any_yard), queue_diagnosis(any_yard)
    claim = claim_attempt(any_yard, started.attempt_id)
    assert renew(any_yard, claim)
    lapse(any_yard)
    claim_attempt(any_yard, other.attempt_id)
    before = get_task(any_yard, SYSTEM, started.task_id)
    for stale in (claim, Claim(other.attempt_id, claim.token)):
        assert not renew(any_yard, stale)
        give_up(any_yard, stale, CRASHED)
        for update in (Update(traces=[Trace(kind="reply", title="late")]), Update(ending=CRASHED)):
            with pytest.raises(LeaseLost):
                exchange(any_yard, stale, update)
    assert get_task(any_yard, SYSTEM, started.task_id) == before
    assert session_of(any_yard, other.task_id).state == "running"


def test_a_lapsed_attempt_is_tried_again_with_backoff_and_then_fails_for_good(any_yard):
    task_id = queue_diagnosis(any_yard).task_id
    for _ in range(3):
        claim_attempt(any_yard, session_of(any_yard, task_id).attempts[-1].id)
        reconcile(any_yard)
        assert session_of(any_yard, task_id).state == "running"
        lapse(any_yard)
        with ThreadPoolExecutor(4) as replicas:
            list(replicas.map(reconcile, [any_yard] * 4))
    session = session_of(any_yard, task_id)
    assert (session.state, session.reason, len(session.attempts)) == ("failed", "lost", 3)
    with any_yard.store.read() as conn:
        first, second, third = conn.execute(attempts.select().order_by(attempts.c.id))
    assert (second.due_at - first.ended_at, third.due_at - second.ended_at) == pytest.approx((5, 10))


def test_a_stopped_attempt_is_not_tried_again(yard):
    started = queue_diagnosis(yard)
    claim = claim_attempt(yard, started.attempt_id)
    stop_task(yard, SYSTEM, started.task_id)
    assert exchange(yard, claim, Update()).control.stop
    lapse(yard)
    reconcile(yard)
    assert [attempt.state for attempt in session_of(yard, started.task_id).attempts] == ["stopped"]
