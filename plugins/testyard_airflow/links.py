"""The button that leads from a task to its batch or submission in the workbench."""

from typing import Any

from airflow.sdk import BaseOperatorLink


class WorkbenchLink(BaseOperatorLink):
    name = "Testyard workbench"

    def get_link(self, operator: Any, *, ti_key: Any) -> str:
        """Asked in the task's own process when it ends or defers, so the operator knows its subject."""
        return str(getattr(operator, "workbench_link", ""))
