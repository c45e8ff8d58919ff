"""The operator that starts a code task from a run's parameters."""

from typing import Any

from airflow.sdk import Context

from testyard.code_tasks.start import CodeTask, start_code_task
from testyard_airflow.operators import _Operator
from testyard_airflow.yard import actor, yard


class StartCodeTaskOperator(_Operator):
    kind = "task"

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs | {"retries": 0})  # a second try would start a second task

    def work(self, context: Context) -> int:
        params = context["params"]
        chosen = {
            name: params[name] or None for name in ("repository", "project", "target", "check", "suite")
        }
        task = CodeTask(params["request"] or "", fix=params["fix"], **chosen)  # type: ignore[arg-type]
        self.subject = start_code_task(yard(), actor(context), task).task_id
        self.log.info("Task %s: %s", self.subject, self.workbench_link)
        return int(self.subject)
