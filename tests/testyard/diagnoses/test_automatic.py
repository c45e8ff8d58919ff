from concurrent.futures import ThreadPoolExecutor

import pytest

from diagnosis_agent.protocol import Context, Ending, Reason, Update, Usage
from tests.support.diagnoses import LOG, session_of
from tests.support.nights import add_batch, crashed, night, overflowed, passed
from testyard.agent_tasks.creation import diagnosing
from testyard.agent_tasks.leases import claim_attempt, exchange
from testyard.agent_tasks.local import run_here
from testyard.agent_tasks.queries import list_tasks
from testyard.core.actor import SYSTEM
from testyard.diagnoses.requesting import list_diagnosis_links, request_diagnoses
from testyard.triage.clusters import change, load_cluster
from testyard.triage.intake import take_in


@pytest.fixture(autouse=True)
def a_model_is_named(home, monkeypatch):
    monkeypatch.setenv("TESTYARD_MODEL", "never-called")


def taken_in(yard, cases, **columns):
    batch_id = add_batch(yard, log=LOG, **columns)
    take_in(yard, batch_id, cases)
    return batch_id


def fail(yard, *cases, **columns):
    """A failing batch that asks for its diagnoses."""
    batch_id = taken_in(yard, cases or [crashed("test_read")], **columns)
    request_diagnoses(yard, batch_id)
    return list_diagnosis_links(yard, SYSTEM, batch_id)


def conclude(yard, link, verdict=None, tokens=10):
    claim = claim_attempt(yard, session_of(yard, link.task_id).attempts[-1].id)
    result = {"diagnosis": {"verdict": verdict, "summary": "So it is.", "model": "m"}}
    ending = Ending(reason=Reason.FINISHED, result=result) if verdict else Ending(reason=Reason.NO_MODEL)
    exchange(yard, claim, Update(context=Context(usage=Usage(input_tokens=tokens)), ending=ending))


def cluster_of(yard, link):
    with yard.store.read() as conn:
        return load_cluster(conn, link.cluster_id)


CAUSES = [
    ("KeyError: 'page'", "db/pager.py:40: in fetch\n    return self.pages[key]"),
    ("OverflowError: year is out of range", "db/dates.py:9: in parse\n    date(year, 1, 1)"),
    ("ZeroDivisionError: division by zero", "db/stats.py:3: in mean\n    return total / count"),
    ("ConnectionRefusedError: [Errno 111] refused", "db/net.py:71: in dial\n    sock.connect(peer)"),
    ("TypeError: unhashable type: 'list'", "db/index.py:18: in add\n    self.keys.add(key)"),
]


def test_300_failures_from_5_causes_in_batches_that_end_together_start_5_runs(any_yard):
    batch_ids = []
    for shard in range(10):
        cases = [crashed(f"test_{shard}_{n}", *CAUSES[n % 5]) for n in range(30)]
        batch_ids.append(taken_in(any_yard, cases, shard=shard + 1))
    with ThreadPoolExecutor(10) as threads:
        list(threads.map(lambda batch_id: request_diagnoses(any_yard, batch_id), batch_ids * 2))
    runs = {task.id for task in list_tasks(any_yard, SYSTEM).items}
    assert len(runs) == 5
    for batch_id in batch_ids:
        assert {link.task_id for link in list_diagnosis_links(any_yard, SYSTEM, batch_id)} == runs
    with any_yard.store.read() as conn:
        assert sum(diagnosing(conn, batch_id) for batch_id in batch_ids) == 1


def test_a_conclusive_diagnosis_skips_a_run_until_the_cluster_returns(yard):
    (first,) = fail(yard, commit="c1")
    conclude(yard, first, "product_bug")
    (second,) = fail(yard, commit="c2")
    assert (second.started, second.task_id) == (False, first.task_id)
    night(yard, passed("test_read"), commit="c3")
    assert fail(yard, commit="c4")[0].started


@pytest.mark.parametrize("verdict", ["inconclusive", None])
def test_a_failed_or_inconclusive_diagnosis_gets_another_run(yard, verdict):
    conclude(yard, fail(yard)[0], verdict)
    assert fail(yard)[0].started


def test_a_known_issue_needs_no_run(yard):
    (cluster,) = night(yard, crashed("test_read"))
    with yard.store.write() as conn:
        change(conn, cluster.id, known_issue_id=1)
    assert fail(yard)[0].note == "it is a known issue"
    assert list_tasks(yard, SYSTEM).items == []


def test_past_the_nights_runs_the_rules_stand_and_the_skipped_cluster_gets_its_run_later(make_yard):
    yard = make_yard(agent={"diagnosis": {"nightly_runs": 1}})
    cases = [overflowed("test_year"), crashed("test_read"), crashed("test_write")]
    skipped, started = sorted(fail(yard, *cases), key=lambda link: link.started)
    assert "KeyError" in cluster_of(yard, started).title
    assert skipped.task_id is None and "budget" in cluster_of(yard, skipped).summary
    assert fail(make_yard(agent={"diagnosis": {"nightly_runs": 2}}), cases[0])[0].started


def test_past_the_nights_tokens_even_a_queued_run_does_not_start(make_yard):
    yard = make_yard(agent={"diagnosis": {"nightly_tokens": 100}})
    dear, queued = fail(yard, crashed("test_read"), overflowed("test_year"))
    conclude(yard, dear, tokens=100)
    run_here(yard, session_of(yard, queued.task_id).attempts[0].id)
    assert session_of(yard, queued.task_id).reason == "refused"
    assert "budget" in cluster_of(yard, queued).summary
    assert not fail(yard)[0].started
