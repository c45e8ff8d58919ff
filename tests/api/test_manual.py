"""The manual's examples, run as written against the real command."""

import os
import re
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import httpx
import pytest

from tests.support.waiting import free_port, wait_for
from testyard.access.actor import SYSTEM
from testyard.batches.queries import list_batches
from testyard.settings import Settings
from testyard.yaml_files import parse_yaml

DOCS = Path(__file__).parents[2] / "docs"


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)


def is_up(url):
    with suppress(httpx.TransportError):
        return httpx.get(f"{url}/readyz").is_success


@pytest.mark.parametrize("page", ["access.md", "notifications.md"])
def test_the_configurations_are_valid(page):
    settings = [Settings(**parse_yaml(block, page)) for block in blocks(page, "yaml")]
    assert settings and Settings() not in settings


def test_the_api_s_examples_run(yard, home, tmp_path):
    (home / "suites").mkdir()
    (home / "suites/unit.yaml").write_text("{name: unit, project: db, command: make, reports: r.xml}")
    (tmp_path / "build/reports").mkdir(parents=True)
    for name in ("junit.xml", "build/reports/junit.xml", "build.log"):
        (tmp_path / name).write_text('<testsuite><testcase classname="a" name="b"/></testsuite>')
    port = free_port()
    script = 'curl() { command curl --fail-with-body "$@"; }\n' + "".join(blocks("api.md", "sh"))
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    with subprocess.Popen([sys.executable, "-m", "testyard", "api", "--port", str(port)]) as server:
        try:
            wait_for(lambda: is_up(f"http://127.0.0.1:{port}"))
            env = {**os.environ, "PATH": path, "SHA": "0" * 40, "JOB": "7"}
            subprocess.run(
                ["bash", "-ec", script.replace("8470", str(port))], cwd=tmp_path, env=env, check=True
            )
        finally:
            server.terminate()
    assert [batch.status for batch in list_batches(yard, SYSTEM).items] == ["passed", "passed", "waiting"]
