"""Starts a code task. Its link leads to the workbench; each of its attempts gets a run of the agent's DAG."""

from airflow.sdk import DAG, Param

from testyard_airflow.code_tasks import StartCodeTaskOperator

OPTIONAL = ["null", "string"]

with DAG(
    "code_task",
    doc_md=__doc__,
    tags={"testyard"},
    is_paused_upon_creation=False,
    params={
        "request": Param(None, type=OPTIONAL, format="multiline", title="What to change"),
        "repository": Param(None, type=OPTIONAL, title="Repository", description="By default, the suite's"),
        "project": Param(None, type=OPTIONAL, title="Project"),
        "target": Param(None, type=OPTIONAL, title="Branch to merge into"),
        "check": Param(None, type=OPTIONAL, title="A command that must pass", section="Proof"),
        "suite": Param(None, type=OPTIONAL, title="A suite that must pass", section="Proof"),
        "fix": Param(False, type="boolean", title="It must fail before the patch", section="Proof"),
    },
):
    StartCodeTaskOperator(task_id="start")
