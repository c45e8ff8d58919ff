"""Runs the cases in `evaluation.cases` with the live model, and compares the run with the baseline."""

from airflow.sdk import DAG, CronTriggerTimetable

from testyard.core.settings import load_settings
from testyard_airflow.evaluation import EvaluateOperator

if (settings := load_settings().evaluation).cases:
    with DAG(
        "evaluation",
        doc_md=__doc__,
        schedule=CronTriggerTimetable(settings.schedule, timezone="UTC"),
        max_active_runs=1,
        tags={"testyard"},
        is_paused_upon_creation=False,
    ):
        EvaluateOperator(task_id="evaluate")
