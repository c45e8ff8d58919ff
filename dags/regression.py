"""One batch, from the queue to the release of its machines.

Trigger it to run a configured suite. A suite with a matrix or shards makes several batches: this run takes
the first, the others get runs of their own, and this run is green only if they all pass.
"""

from typing import Any

from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import DAG, Param, get_parsing_context

from testyard.batches.states import Step
from testyard.core.settings import load_settings
from testyard.suites.files import configured_suites
from testyard_airflow.operators import (
    AdvanceBatchOperator,
    ReleaseBatchOperator,
    TakeBatchOperator,
    VerdictOperator,
)

# Each task reads this file again, and has no use for the form's list of suites.
choices: dict[str, Any] = {}
if not get_parsing_context().task_id:
    choices["enum"] = ["", *sorted(configured_suites(load_settings()).items)]

with DAG(
    "regression",
    doc_md=__doc__,
    tags={"testyard"},
    is_paused_upon_creation=False,
    max_active_runs=10_000,  # the pool decides who runs; a waiting run costs Airflow no slot
    max_active_tasks=10_000,
    default_args={"weight_rule": "upstream"},  # when slots are scarce, batches that hold machines go first
    params={
        "suite": Param("", values_display={"": "Choose one"}, title="Suite", **choices),
        "branch": Param(
            None, type=["null", "string"], title="Branch", description="By default, the suite's own"
        ),
        "commit": Param(
            None, type=["null", "string"], title="Commit", description="By default, the branch's tip"
        ),
        "tests": Param(None, type=["null", "array"], items={"type": "string"}, title="Only these tests"),
        "parameters": Param(
            None,
            type=["null", "array"],
            items={"type": "string"},
            title="Parameters",
            description="NAME=VALUE on each line, for those that the suite declares",
        ),
        "priority": Param(None, type=["null", "integer"], minimum=-1000, maximum=1000, title="Priority"),
        "batch_id": Param(None, type=["null", "integer"], title="Batch", section="Or run a batch again"),
    },
):
    ticket = TakeBatchOperator(task_id="ticket")
    reserve = AdvanceBatchOperator(task_id="reserve_machines", subject=ticket.output, until=Step.LAUNCH)
    test = AdvanceBatchOperator(task_id="run_tests", subject=ticket.output, until=Step.COLLECT)
    verdict = VerdictOperator(task_id="triage_and_diagnose", subject=ticket.output)
    release = ReleaseBatchOperator(task_id="preserve_or_release", subject=ticket.output)

    # The ticket is the setup task because a teardown never runs for a setup that is stopped while it waits.
    ticket >> reserve >> test >> verdict >> release.as_teardown(setups=ticket, on_failure_fail_dagrun=True)
    verdict >> EmptyOperator(task_id="passed")  # a run takes its colour from its last tasks
