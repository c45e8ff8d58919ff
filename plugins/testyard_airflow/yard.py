"""The yard as tasks see it. Nothing here runs while a DAG file is parsed."""

from functools import cache

from testyard.batches.submit import airflow_actor
from testyard.core.actor import Actor
from testyard.core.yard import Yard
from testyard.installation import open_yard


@cache
def yard() -> Yard:
    return open_yard()


def actor() -> Actor:
    return airflow_actor(yard().settings)
