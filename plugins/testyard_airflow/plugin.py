"""Shows the workbench as a view inside Airflow."""

from airflow.plugins_manager import AirflowPlugin

# Tasks and DAG parsers fork from processes that load plugins, and so are spared these imports each time.
import failure_analysis.rules.by_rules  # noqa: F401
import machine_pool.drivers.ssh.shell  # noqa: F401
import testyard_airflow.operators  # noqa: F401
from testyard.core.settings import load_settings


class TestyardPlugin(AirflowPlugin):
    name = "testyard"
    external_views = [
        {
            "name": "Testyard",
            "href": load_settings().workbench_url,
            "destination": "nav",
            "url_route": "testyard",
        }
    ]
