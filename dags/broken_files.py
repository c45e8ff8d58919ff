"""Shows broken suites and plans among Airflow's DAG import errors, from a file that holds no DAG to lose."""

from testyard.core.settings import load_settings
from testyard.suites.files import configured_plans, configured_suites
from testyard_base.errors import BadInput

settings = load_settings()
if problems := configured_suites(settings).problems | configured_plans(settings).problems:
    raise BadInput("\n".join(problems.values()))
