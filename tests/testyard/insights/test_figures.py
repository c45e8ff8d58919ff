import csv
import io
from datetime import UTC, datetime

import pandas as pd
import pytest

from failure_analysis.diagnosis import Verdict
from machine_pool.tables import events
from tests.support.nights import add_batch, crashed, night, overflowed, passed
from testyard.agent_tasks.creation import NewTask, create_task
from testyard.agent_tasks.tables import attempts, sessions
from testyard.code_tasks.tables import changes, patches
from testyard.core.actor import SYSTEM, Actor, Role
from testyard.diagnoses.actions import diagnose_again
from testyard.insights import period
from testyard.insights.agents import CodeTaskFigures, Spend, code_task_figures, model_spend
from testyard.insights.exports import to_csv
from testyard.insights.period import Period
from testyard.insights.runs import (
    MachineHours,
    PassRate,
    Waits,
    pass_rates,
    queue_waits,
    recent_selection_checks,
    review_figures,
    utilisation,
)
from testyard.machines.overview import list_pools
from testyard.selection.tables import selection_checks
from testyard.triage.details import show_cluster
from testyard.triage.verdicts import give_verdict
from testyard_base.errors import BadInput

HOUR = 3600
NOON = datetime(2026, 3, 30, 12, tzinfo=UTC).timestamp()  # Paris changed its clocks the day before
OUTSIDER = Actor("outsider", {"web": Role.MAINTAINER})


@pytest.fixture
def at_noon(monkeypatch):
    monkeypatch.setattr(period, "clock", lambda _: NOON)


def test_the_pass_rate_counts_each_result_on_a_branch_once(any_yard):
    night(any_yard, passed("a"), passed("b"), crashed("c"))
    night(any_yard, crashed("c"), origin="merge_request")
    night(any_yard, crashed("c"), retried_by=1)
    rates = pass_rates(any_yard, SYSTEM)
    assert (rates.whole, len(rates.days)) == (PassRate(1, 2, 1), 14)
    assert pass_rates(any_yard, OUTSIDER).whole == PassRate(0, 0, 0)


def test_waits_fall_on_the_days_of_the_readers_calendar(any_yard, at_noon):
    for hours_ago, wait in ((1, 10), (2, 20), (13, 90), (100, 5000)):
        end = NOON - hours_ago * HOUR
        add_batch(any_yard, first_wait=end - 60 - wait, started_at=end - 60, finished_at=end)
    add_batch(any_yard, first_wait=NOON - 99, finished_at=NOON)  # cancelled while it waited
    waits = queue_waits(any_yard, SYSTEM, period=Period(2))
    assert waits.days == {"2026-03-29": Waits(1, 90, 90), "2026-03-30": Waits(2, 15, 20)}
    assert queue_waits(any_yard, SYSTEM, period=Period(2, "Europe/Paris")).days["2026-03-30"] == Waits(
        3, 20, 90
    )
    assert queue_waits(any_yard, OUTSIDER).whole.batches == 0


def test_a_machines_hours_are_divided_at_midnight(any_yard, at_noon):
    list_pools(any_yard, SYSTEM)
    with any_yard.store.write() as conn:
        conn.execute(events.delete())
        for hours_ago, state in ((99, "free"), (16, "busy"), (10, "preserved")):
            conn.execute(
                events.insert(),
                {
                    "pool": "local",
                    "machine": "local-1",
                    "at": NOON - hours_ago * HOUR,
                    "state": state,
                    "reason": "",
                },
            )
    hours = utilisation(any_yard, SYSTEM, period=Period(2, "Europe/Paris"))
    assert list(hours.days.values()) == [
        MachineHours(working=2, free=21),
        MachineHours(working=4, preserved=10),
    ]
    assert hours.whole == MachineHours(working=6, preserved=10, free=21)


def test_agreement_counts_only_the_first_verdict_on_a_diagnosis(any_yard):
    first, second = night(any_yard, crashed("a"), overflowed("b"))
    for cluster, verdict in ((first, None), (second, Verdict.FLAKY), (second, Verdict.TEST_BUG)):
        give_verdict(
            any_yard, SYSTEM, cluster.id, show_cluster(any_yard, SYSTEM, cluster.id).cluster.version, verdict
        )
    whole = review_figures(any_yard, SYSTEM).whole
    assert (whole.verdicts, whole.rules_confirmed, whole.rules_corrected, whole.agent_confirmed) == (
        3,
        1,
        1,
        0,
    )
    assert whole.median_seconds > 0
    assert review_figures(any_yard, OUTSIDER).whole.verdicts == 0


def code_task(yard, state, reason, stage=None, check=None, proof=None, cost=None, **change):
    with yard.store.write() as conn:
        started = create_task(conn, SYSTEM, NewTask("code", "db", "Mend", "Mend"))
        result = {"after": None if check is None else {"status": check, "output": ""}}
        conn.execute(
            sessions.update()
            .filter_by(id=started.session_id)
            .values(state=state, reason=reason, result=result)
        )
        used = {
            "requests": 1,
            "input_tokens": 100,
            "cached_tokens": 40,
            "output_tokens": 10,
            "cost_usd": cost,
        }
        conn.execute(attempts.update().filter_by(id=started.attempt_id).values(used))
        conn.execute(changes.insert(), {"task_id": started.task_id, "start": "a", **change})
        if stage:
            conn.execute(
                patches.insert(),
                {**vars(started), "stage": stage, "start": "a", "suite_after": proof, "created_at": 0},
            )
    return started.task_id


def test_code_tasks_are_summed_up(any_yard):
    pull = {"pull_number": 1, "opened_at": any_yard.store.now() + 10 * HOUR}
    green, red = (add_batch(any_yard, outcome=outcome) for outcome in ("passed", "failed"))
    code_task(any_yard, "succeeded", "finished", "published", 0, green, cost=0.5, pull_state="merged", **pull)
    again = code_task(
        any_yard, "succeeded", "finished", "published", 0, cost=0.25, changed_by_others=True, **pull
    )
    code_task(any_yard, "failed", "not published", "rejected", 0, red)
    code_task(any_yard, "failed", "step limit", "draft", 1)
    code_task(any_yard, "stopped", "stopped")
    code_task(any_yard, "succeeded", "finished", "proving", 0, green)
    with any_yard.store.write() as conn:
        conn.execute(
            sessions.insert(),
            {
                "task_id": again,
                "number": 2,
                "request": "More",
                "started_by": "dev",
                "state": "running",
                "created_at": 0,
            },
        )

    assert code_task_figures(any_yard, SYSTEM) == CodeTaskFigures(
        tasks=6,
        ended=5,
        first_pass=1,
        follow_ups=1,
        patches_tested=4,
        patches_passed=2,
        pulls_opened=2,
        pulls_merged=1,
        pulls_changed_by_reviewers=1,
        median_seconds_to_pull=pytest.approx(10 * HOUR, rel=0.1),
        failed={"not published": 1, "step limit": 1},
        stopped={"stopped": 1},
    )
    assert model_spend(any_yard, SYSTEM).whole == Spend(6, 600, 240, 60, 0.75, 4)
    assert code_task_figures(any_yard, OUTSIDER).tasks == model_spend(any_yard, OUTSIDER).whole.tasks == 0


def test_diagnoses_count_as_spend_and_evaluations_do_not(make_yard, monkeypatch):
    monkeypatch.setenv("TESTYARD_MODEL", "never-called")
    yard = make_yard()
    [cluster] = night(yard, crashed("a"))
    diagnose_again(yard, SYSTEM, cluster.id)
    with yard.store.write() as conn:
        create_task(conn, SYSTEM, NewTask("eval-codemap", "db", "A case", "A case"))
        conn.execute(attempts.update().values(requests=1, input_tokens=7))
    assert model_spend(yard, SYSTEM).whole.input_tokens == 7


def test_selection_checks_are_those_of_the_period(yard, at_noon):
    same = {"project": "db", "suite": "unit", "branch": "main", "last_test_id": 1, "commit": "b", "base": "a"}
    with yard.store.write() as conn:
        conn.execute(
            selection_checks.insert(),
            [{**same, "submission_id": n, "at": NOON - n * HOUR} for n in range(500, 0, -1)],
        )
    assert len(recent_selection_checks(yard, SYSTEM, period=Period(10))) == 9 * 24 + 12


@pytest.mark.parametrize("wrong", [Period(0), Period(367), Period(timezone="Mars/Base"), Period(timezone="")])
def test_a_period_that_cannot_be_is_refused(yard, wrong):
    with pytest.raises(BadInput, match=r"days|timezone"):
        pass_rates(yard, SYSTEM, period=wrong)


def test_an_export_runs_no_formula_and_keeps_numbers():
    texts = ["=1+1", "+1", "-1", "@SUM(A1)", " =1", "\t1", "\uff1d1"]
    exported = to_csv(pd.DataFrame({"text": [*texts, "a;=b, é"], "number": -1.5}))
    _, *rows = csv.reader(io.StringIO(exported.decode("utf-8-sig")), quoting=csv.QUOTE_NONNUMERIC)
    assert rows == [[text, -1.5] for text in [*(f"'{text}" for text in texts), "a;=b, é"]]
