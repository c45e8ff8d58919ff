"""Runs the commands that the docs give, so that they cannot drift from the product."""

import os
import re
import subprocess
from pathlib import Path
from textwrap import dedent
from typing import NamedTuple

ROOT = Path(__file__).parents[2]
PAGES = {path.name: path for path in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])}
_HEADING_OR_BLOCK = re.compile(r"^#+ ([^\n]*)|^ *```(\w*)\n(.*?)^ *```", re.MULTILINE | re.DOTALL)


class Block(NamedTuple):
    heading: str
    language: str
    text: str


def blocks(page):
    heading = ""
    for title, language, text in _HEADING_OR_BLOCK.findall(PAGES[page].read_text()):
        heading = title or heading
        if not title:
            yield Block(heading, language, dedent(text))


def shell_blocks(page):
    """Of a `console` block, the lines that are typed."""
    for block in blocks(page):
        if block.language in ("sh", "bash", "shell"):
            yield block
        elif block.language == "console":
            yield block._replace(text="".join(re.findall(r"(?m)^\$ (.*\n)", block.text)))


def run_script(script, folder, **variables):
    """Stops at the first command that fails. Returns what was printed on standard output."""
    done = subprocess.run(
        ["bash", "-euo", "pipefail", "-c", f"trap 'echo \"Failed: $BASH_COMMAND\" >&2' ERR\n{script}"],
        cwd=folder,
        env=os.environ | {name: str(value) for name, value in variables.items()},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, f"{script}\n{done.stdout}{done.stderr}"
    return done.stdout


def follow(page, heading, folder, **variables):
    """Runs the one shell block under a heading."""
    [script] = [block.text for block in shell_blocks(page) if block.heading == heading]
    return run_script(script, folder, **variables)
