import pytest

from tests.support.nights import add_batch
from tests.support.outbox import stored_events
from testyard.batches.states import Step
from testyard.batches.submit import submit_plan
from testyard.batches.tables import submissions
from testyard.core.actor import SYSTEM
from testyard.pipeline.advance import advance
from testyard.pipeline.deadlines import warn_of_late_plans

HOUR = 3600


@pytest.fixture
def yard(make_yard, store_url, home):
    for path, text in {
        "suites/unit.yaml": "{name: unit, command: make, reports: r.xml, machines: 4, timeout: 3h}",
        "plans/nightly.yaml": "{name: nightly, suites: unit, deadline: 2h}",
        "plans/other.yaml": "{name: other, suites: unit}",
    }.items():
        (home / path).parent.mkdir(exist_ok=True)
        (home / path).write_text(text)
    return make_yard(store=store_url, notifications={"recipients": {"lab": "env:LAB"}, "maintainers": "lab"})


def queue(yard, plan):
    [batch_id] = submit_plan(yard, SYSTEM, plan).batch_ids
    advance(yard, batch_id, Step.ADMIT)


def warnings(yard):
    warn_of_late_plans(yard)
    return [event.payload["text"] for event in stored_events(yard) if event.destination == "alert:lab#1"]


@pytest.mark.parametrize(("usual_hours", "expected"), [(1.5, 0), (2.5, 1)])
def test_a_run_that_usually_takes_too_long_is_reported_once_at_its_start(yard, usual_hours, expected):
    add_batch(yard, outcome="passed", started_at=HOUR, finished_at=HOUR + usual_hours * HOUR)
    queue(yard, "nightly")
    assert len(warnings(yard)) == len(warnings(yard)) == expected


def test_the_wait_for_machines_counts(yard):
    queue(yard, "other")
    queue(yard, "nightly")
    [text] = warnings(yard)
    assert "batch 2, unit, which has not started" in text


def test_a_run_with_no_history_is_reported_when_its_deadline_passes(yard):
    queue(yard, "nightly")
    assert warnings(yard) == []
    with yard.store.write() as conn:
        conn.execute(submissions.update().values(deadline=submissions.c.deadline - 3 * HOUR))
    assert len(warnings(yard)) == 1
