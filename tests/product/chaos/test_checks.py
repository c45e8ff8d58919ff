"""Each check can fail: a sound little history is spoilt in one way at a time."""

import pytest

from tests.product.chaos.checks import CHECKS, violations
from tests.product.chaos.evidence import Evidence
from tests.product.chaos.faults import Blow
from tests.product.chaos.workload import Order

pytestmark = pytest.mark.chaos


def event(at, state, holder=1, machine="lab-1"):
    return {"machine": machine, "at": at, "state": state, "holder": holder}


def mark(what, at=3):
    return {"what": what, "batch": 1, "machine": "lab-1", "job": "test", "at": at}


def order(design):
    return Order(design, "db", 0, None, False)


def news(state, outcome):
    return {"key": "k", "kind": "batch.finished", "data": {"id": 1, "state": state, "outcome": outcome}}


def one_green_batch():
    batch = {"id": 1, "submission_id": 1, "project": "db", "is_build": False, "reason": ""}
    batch |= {"origin": "manual", "cancelled_by": None, "dag_run_id": "batch_1_0"}
    batch |= {"state": "done", "step": "finished", "outcome": "passed", "retry_of": None, "retried_by": None}
    life = [event(1, "reserved"), event(2, "busy"), event(5, "dirty"), event(6, "cleaning")]
    return Evidence(
        batches=[batch | {"started_at": 2, "finished_at": 5}],
        audit=[{"action": "batch.done", "subject": "batch:1"}],
        events=[*life, event(7, "free", None)],
        machines=[{"name": "lab-1", "state": "free", "holder": None}],
        reservations=[{"id": 1, "state": "released"}],
        units=[],
        attempts=[{"id": 1, "state": "succeeded", "reason": "finished"}],
        tasks=[{"id": 1, "state": "succeeded"}],
        results=[{"batch_id": 1, "status": "passed", "duration": 1} for _ in "ab"],
        files=[{"batch_id": 1, "name": "lab-1/test.log", "key": "log", "size": 9}],
        outbox=[{"event_key": "k"}],
        runs={"batch_1_0": "success"},
        quota=1,
        orders={1: order("green")},
        cancels={},
        blows=[Blow("drop_host_briefly", "lab-1", 3, 4), Blow("reboot_host", "lab-2", 3, 4)],
        marks=[mark("start"), mark("reported")],
        archived={"log": 9},
        received=[news("done", "passed")],
        processes=[],
        pods=[],
        folders=[],
    )


def share_a_device(seen):
    seen.events[2:2] = [event(3, "reserved", 2, "lab-2"), event(3, "busy", 2, "lab-2")]
    seen.batches.append(seen.batches[0] | {"id": 2})
    seen.marks += [mark("unit-switch-1"), mark("unit-switch-1", 4) | {"batch": 2, "machine": "lab-2"}]


SPOILERS = {
    "one_user": {
        "two at once": share_a_device,
        "more than there are": lambda seen: seen.marks.append(mark("unit-licence-3")),
    },
    "loans_kept": {
        "never held": lambda seen: seen.batches[0].update(origin="loan"),
        "ran tests": lambda seen: seen.marks.append(mark("tested")),
    },
    "one_owner": {
        "given out while busy": lambda seen: seen.events.insert(2, event(3, "reserved")),
        "freed without cleaning": lambda seen: seen.events.pop(3),
        "another's process was alive": lambda seen: seen.marks.append(mark("clash")),
        "ran after release": lambda seen: seen.marks[1].update(at=8),
    },
    "quota_kept": {"a second machine": lambda seen: seen.events.insert(1, event(1, "reserved", 1, "lab-2"))},
    "nothing_leaked": {
        "reservation": lambda seen: seen.reservations[0].update(state="active"),
        "unit": lambda seen: seen.units.append({"resource": "switch", "number": 1, "holder": 1}),
        "machine": lambda seen: seen.machines[0].update(state="dirty"),
        "process": lambda seen: seen.processes.append("sleep 3000"),
        "pod": lambda seen: seen.pods.append("testyard-attempt-1"),
        "folder": lambda seen: seen.folders.append("work"),
    },
    "nothing_stuck": {
        "batch": lambda seen: seen.batches[0].update(step="clean"),
        "attempt": lambda seen: seen.attempts[0].update(state="running"),
        "ended twice": lambda seen: seen.audit.extend(list(seen.audit)),
    },
    "nothing_run_twice": {
        "launched again": lambda seen: seen.marks.append(mark("start")),
        "submitted again": lambda seen: seen.batches.append(seen.batches[0] | {"id": 2, "submission_id": 2}),
        "given up in a blip": lambda seen: seen.batches[0].update(
            outcome="infrastructure_error", retried_by=2
        ),
    },
    "true_outcomes": {
        "red passed": lambda seen: seen.orders.update({1: order("corrupt")}),
        "passed without running": lambda seen: seen.marks.clear(),
        "green failed": lambda seen: seen.batches[0].update(outcome="failed"),
        "cancelled unasked": lambda seen: seen.batches[0].update(state="cancelled"),
        "cancellation ignored": lambda seen: seen.cancels.update({1: True}),
    },
    "no_result_lost": {
        "result": lambda seen: seen.results.pop(),
        "another's result": lambda seen: seen.results[0].update(duration=2),
        "diagnosis": lambda seen: seen.attempts[0].update(reason="crashed"),
        "log": lambda seen: seen.files.clear(),
        "torn file": lambda seen: seen.archived.update(log=4),
    },
    "no_notification_lost": {
        "never sent": lambda seen: (seen.received.clear(), seen.outbox.clear()),
        "contradicted": lambda seen: seen.received.append(news("done", "failed")),
        "left in the outbox": lambda seen: seen.outbox.append({"event_key": "other"}),
        "silent hold": lambda seen: seen.audit.append({"action": "hold.began", "subject": "batch:1"}),
    },
    "airflow_agrees": {
        "a run hangs": lambda seen: seen.runs.update({"attempt-1-0": "running"}),
        "wrong colour": lambda seen: seen.runs.update(batch_1_0="failed"),
    },
}


def test_a_sound_history_passes():
    assert violations(one_green_batch()) == {}


@pytest.mark.parametrize(
    ("check", "harm"), [(check.__name__, harm) for check in CHECKS for harm in SPOILERS[check.__name__]]
)
def test_a_spoilt_history_fails(check, harm):
    seen = one_green_batch()
    SPOILERS[check][harm](seen)
    assert check in violations(seen)
