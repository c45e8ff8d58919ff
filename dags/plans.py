"""A DAG for each plan. It submits the batches, which each get a `regression` run, and waits for them."""

from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import DAG, CronTriggerTimetable

from testyard.core.settings import load_settings
from testyard.suites.files import configured_plans
from testyard_airflow.operators import AwaitSubmissionOperator, SubmitPlanOperator, WithdrawSubmissionOperator

for plan in configured_plans(load_settings()).items.values():
    with DAG(
        f"plan_{plan.name}",
        description=f"Runs {', '.join(plan.suites)}",
        schedule=CronTriggerTimetable(plan.schedule, timezone=plan.timezone) if plan.schedule else None,
        tags={"testyard", "plan"},
        is_paused_upon_creation=False,
    ):
        submit = SubmitPlanOperator(task_id="submit", plan=plan.name)
        wait = AwaitSubmissionOperator(task_id="await_batches", subject=submit.output)
        withdraw = WithdrawSubmissionOperator(task_id="withdraw_if_stopped", subject=submit.output)

        submit >> wait >> withdraw.as_teardown(setups=submit, on_failure_fail_dagrun=True)
        wait >> EmptyOperator(task_id="passed")  # a run takes its colour from its last tasks
