"""Shows the workbench as a view inside Airflow."""

from airflow.plugins_manager import AirflowPlugin

from testyard.settings import load_settings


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
