"""The demo once more, installed from a git URL. `make test-more` runs it."""

import pytest

from tests.product.test_demo import Demo, check_findings, source  # noqa: F401
from tests.support.waiting import wait_for

pytestmark = [pytest.mark.airflow, pytest.mark.timeout(1800)]


def test_an_install_from_a_git_url_runs_the_demo(source, tmp_path):  # noqa: F811
    demo = Demo(tmp_path, f"git+{source.as_uri()}")
    demo.env |= {f"TESTYARD_PORTS__{name}": "0" for name in ("WORKBENCH", "API", "AIRFLOW")}

    demo.start("--once")
    try:
        assert demo.process.wait(1200) == 0, demo.said()
    finally:
        demo.stop()

    check_findings(demo.said())
    wait_for(lambda: not demo.processes(), seconds=20)
