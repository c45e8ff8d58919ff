"""The identity of Airflow's runs."""

from testyard.core.actor import AIRFLOW, SERVICE_PREFIX, Actor, Role
from testyard.core.settings import Settings
from testyard.suites.files import configured_suites


def airflow_actor(settings: Settings) -> Actor:
    """Whoever can trigger a DAG acts as this, so it reaches no further than its projects."""
    projects = settings.access.airflow_projects
    if projects is None:
        projects = [suite.project for suite in configured_suites(settings).items.values()]
    return Actor(SERVICE_PREFIX + AIRFLOW, dict.fromkeys(projects, Role.MAINTAINER))
