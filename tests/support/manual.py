"""Runs the commands that the docs give, so that they cannot drift from the product."""

import os
import re
import subprocess
from pathlib import Path

DOCS = Path(__file__).parents[2] / "docs"


def commands(page, heading):
    """The first shell block under a heading."""
    _, section = re.split(rf"^#+ {re.escape(heading)}$", (DOCS / page).read_text(), flags=re.MULTILINE)
    return re.search(r"^```sh\n(.*?)^```", section, flags=re.MULTILINE | re.DOTALL)[1]


def follow(page, heading, folder, **variables):
    """Runs that block in `folder`, and returns what it printed."""
    done = subprocess.run(
        ["bash", "-euo", "pipefail", "-c", commands(page, heading)],
        cwd=folder,
        env=os.environ | {name: str(value) for name, value in variables.items()},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, f"{page}, {heading}:\n{done.stdout}{done.stderr}"
    return done.stdout
