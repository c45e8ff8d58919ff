"""The yard as tasks see it. Nothing here runs while a DAG file is parsed."""

from functools import cache

from airflow.sdk import Context

from testyard.core.actor import Actor
from testyard.core.yard import Yard
from testyard.installation import open_yard
from testyard.pipeline.dispatch import acting_for


@cache
def yard() -> Yard:
    return open_yard()


def actor(context: Context | None = None) -> Actor:
    """With a task's context, in the name of whoever triggered its run."""
    return acting_for(yard(), context["dag_run"].triggering_user_name if context else None)
