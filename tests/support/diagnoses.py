"""Diagnosis tasks on made-up nights, and looking at what became of them."""

from tests.support.model_server import call
from tests.support.nights import crashed, night
from tests.support.waiting import wait_for
from testyard.agent_tasks.creation import NewTask, create_task
from testyard.agent_tasks.queries import get_task, list_traces
from testyard.agent_tasks.states import UNFINISHED
from testyard.core.actor import SYSTEM
from testyard.diagnoses.snapshots import diagnosis_task

LOG = "collected 1 item\nERROR: page 7 is missing\n1 failed\n"


def report(file="m1/test.log", line=2, verdict="product_bug", **more):
    evidence = [{"file": file, "first": line, "last": line}]
    return call("submit_diagnosis", verdict=verdict, summary="A page is missing.", evidence=evidence, **more)


def queue_diagnosis(yard, actor=SYSTEM, **changes):
    """A pending diagnosis of a new failing batch."""
    (cluster,) = night(yard, crashed("test_read"), log=LOG)
    with yard.store.write() as conn:
        task = diagnosis_task(yard, conn, cluster.id)
        return create_task(conn, actor, NewTask(**vars(task) | changes))


def session_of(yard, task_id):
    return get_task(yard, SYSTEM, task_id).sessions[-1]


def ended(yard, task_id, seconds=240):
    wait_for(lambda: session_of(yard, task_id).state not in UNFINISHED, seconds, every=0.2)
    return session_of(yard, task_id)


def tool_outputs(yard, task_id):
    return [trace.body for trace in list_traces(yard, SYSTEM, task_id).items if trace.kind == "tool"]
