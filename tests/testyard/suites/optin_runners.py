"""The runners that cost too much to install or start for CI. Each needs its program on the PATH.

Run with: make test ARGS=tests/testyard/suites/optin_runners.py
"""

import os
from dataclasses import replace

import pytest

from tests.support import tiny_projects as tiny
from tests.testyard.suites.test_runners import check, need

NEXTEST = replace(tiny.CARGO, command="cargo nextest run --offline", results=tiny.USUAL | {"dies": "red"})


@pytest.mark.parametrize(
    ("runner", "program", "project"),
    [
        ("cargo", "cargo-nextest", NEXTEST),
        ("go", "go", tiny.GO),
        ("jest", "jest", tiny.JEST),
        ("vitest", "vitest", tiny.VITEST),
        ("maven", "mvn", tiny.MAVEN),
        ("gradle", "gradle", tiny.GRADLE),
    ],
    ids=["nextest", "go", "jest", "vitest", "maven", "gradle"],
)
def test_runner(yard, tmp_path, runner, program, project):
    need(program)
    check(yard, tmp_path, runner, project, env={"PATH": os.environ["PATH"]}, timeout="20m")
