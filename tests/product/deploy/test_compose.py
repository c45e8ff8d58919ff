import json
import os
import subprocess
from pathlib import Path

from tests.support.programs import program

DOCKER = Path(__file__).parents[3] / "docker"


def compose_config(variables):
    compose = program("docker-compose", "docker-compose")
    command = [compose, "-f", DOCKER / "compose.yaml", "--env-file", os.devnull, "config", "--format=json"]
    return subprocess.run(
        command, env={"TESTYARD_SITE": "/srv/site", **variables}, capture_output=True, text=True
    )


def test_compose_opens_only_loopback_and_has_no_default_password():
    lines = subprocess.check_output([DOCKER / "make-passwords.sh"], text=True).splitlines()
    passwords = dict(line.split("=", 1) for line in lines)

    done = compose_config(passwords)

    assert (done.returncode, done.stderr) == (0, "")
    services = json.loads(done.stdout)["services"].values()
    assert {port["host_ip"] for service in services for port in service.get("ports", [])} == {"127.0.0.1"}
    for name in passwords:
        refused = compose_config(passwords | {name: ""})
        assert refused.returncode and name in refused.stderr
