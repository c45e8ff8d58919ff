"""Search a log with ripgrep, whose time is linear whatever the pattern."""

import re
import shutil
import subprocess
import sysconfig
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import NamedTemporaryFile

from failure_analysis.logs.lines import LINE_WIDTH, Line, clean, split
from testyard_base.errors import AgentError
from testyard_base.text_files import blocks, chunks, has_cr_lines, is_gzipped, with_plain_spaces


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
    command += ["--ignore-case"] * ignore_case
    if not regex:  # a no-break space is shown as a plain one
        pattern = "[ \N{NO-BREAK SPACE}]".join(map(re.escape, pattern.split(" ")))
    try:
        with _searchable(path) as source:
            command += ["--pre=zcat"] * is_gzipped(source) + [f"--regexp={pattern}"]
            done = subprocess.run([*command, "--", source.absolute()], capture_output=True, timeout=timeout)
    except subprocess.TimeoutExpired as error:
        raise AgentError(f"{path.name}: the search was stopped after {timeout:g} s") from error
    if done.returncode > 1:
        raise AgentError(f"{path.name}: {done.stderr.decode(errors='replace').strip()}")
    found = [row.partition(b":") for row in split(with_plain_spaces(done.stdout)) if row]
    return Matches([Line(int(number), clean(raw)) for number, _, raw in found[:limit]], len(found) > limit)


@contextmanager
def _searchable(path: Path) -> Iterator[Path]:
    """The log or, as ripgrep ends lines at line feeds only, a copy that has them."""
    if not has_cr_lines(next(chunks(path))):
        yield path
        return
    with NamedTemporaryFile() as copy:
        copy.writelines(block for _, block in blocks(path))
        copy.flush()
        yield Path(copy.name)
