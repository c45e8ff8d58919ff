"""Search a log with ripgrep, whose time is linear whatever the pattern."""

import shutil
import subprocess
import sysconfig
from dataclasses import dataclass
from pathlib import Path

from diagnosis_agent.errors import AgentError
from diagnosis_agent.logs.files import is_gzipped, open_log
from diagnosis_agent.logs.lines import LINE_WIDTH, Line, clean, split


@dataclass(frozen=True)
class Matches:
    lines: list[Line]
    truncated: bool  # more lines match than were asked for


def ripgrep() -> str:
    """The program that the `ripgrep` wheel installed, whether or not its environment is activated."""
    return shutil.which("rg", path=sysconfig.get_path("scripts")) or "rg"


def search(
    path: Path,
    pattern: str,
    *,
    regex: bool = False,
    ignore_case: bool = True,
    limit: int = 100,
    timeout: float = 30,
) -> Matches:
    """The first `limit` lines that hold `pattern`."""
    if "\0" in pattern or "\n" in pattern:
        raise AgentError("A search pattern is one line of text")
    command = [ripgrep(), "--no-config", "--text", "--line-number", "--no-filename", "--no-mmap"]
    command += [f"--max-count={limit + 1}", f"--max-columns={4 * LINE_WIDTH}", "--max-columns-preview"]
    command += ["--ignore-case"] * ignore_case + ["--fixed-strings"] * (not regex)
    with open_log(path):
        command += ["--pre=zcat"] * is_gzipped(path)
    try:
        done = subprocess.run(
            [*command, f"--regexp={pattern}", "--", path.absolute()], capture_output=True, timeout=timeout
        )
    except subprocess.TimeoutExpired as error:
        raise AgentError(f"{path.name}: the search was stopped after {timeout:g} s") from error
    if done.returncode > 1:
        raise AgentError(f"{path.name}: {done.stderr.decode(errors='replace').strip()}")
    found = [row.partition(b":") for row in split(done.stdout) if row]
    return Matches([Line(int(number), clean(raw)) for number, _, raw in found[:limit]], len(found) > limit)
