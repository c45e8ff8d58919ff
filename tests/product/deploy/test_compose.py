import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

DOCKER = Path(__file__).parents[3] / "docker"
PREFIX = Path("/var/tmp") / f"testyard-compose-{os.getuid()}"


def compose_config(variables):
    if not (PREFIX / "bin/docker-compose").exists() and shutil.which("micromamba"):
        subprocess.run(["micromamba", "create", "-qy", "-p", PREFIX, "-c", "conda-forge", "docker-compose"])
    program = shutil.which("docker-compose", path=f"{PREFIX / 'bin'}{os.pathsep}{os.environ['PATH']}")
    program = program or pytest.skip("no docker-compose on the PATH, and no micromamba to install one")
    command = [program, "-f", DOCKER / "compose.yaml", "--env-file", os.devnull, "config", "--format=json"]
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
