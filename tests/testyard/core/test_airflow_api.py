import pytest

from tests.support.receivers import HttpReceiver
from testyard.core.airflow_api import Airflow, AirflowUnavailable


def test_a_wrong_password_is_named_and_not_tried_until_fab_shuts_the_address_out():
    """The FAB provider's routes/login.py answers 401, and counts each against `[fab] auth_rate_limit`."""
    with HttpReceiver() as server:
        server.answer = lambda request: 401
        client = Airflow(server.url, "testyard", "wrong")
        for _ in range(6):
            with pytest.raises(AirflowUnavailable, match=r"check airflow\.username and airflow\.password"):
                client.trigger("regression", "run", {})
    assert [request.path for request in server.requests].count("/auth/token") == 1
