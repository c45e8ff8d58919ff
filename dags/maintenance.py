"""Removes archived files and cached copies that are past their retention."""

from airflow.sdk import DAG

from testyard_airflow.operators import ExpireFilesOperator

with DAG(
    "testyard_maintenance",
    doc_md=__doc__,
    schedule="@daily",
    tags={"testyard"},
    is_paused_upon_creation=False,
):
    ExpireFilesOperator(task_id="expire_files")
