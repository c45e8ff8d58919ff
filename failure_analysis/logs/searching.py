"""Search a log with ripgrep, whose time is linear whatever the pattern."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import NamedTemporaryFile

from failure_analysis.logs.lines import LINE_WIDTH, Line, clean, split
from testyard_base.errors import BadInput
from testyard_base.ripgrep import ripgrep
from testyard_base.text_files import blocks, chunks, has_cr_lines, is_gzipped, with_plain_spaces


@dataclass(frozen=True)
class Matches:
    lines: list[Line]
    truncated: bool  # more lines match than were asked for


def search(
    path: Path, pattern: str, *, regex: bool = False, limit: int = 100, timeout: float = 30
) -> Matches:
    """The first `limit` lines that hold `pattern`, in any case."""
    if "\0" in pattern or "\n" in pattern:
        raise BadInput("A search pattern is one line of text")
    arguments = ["--text", "--ignore-case", "--line-number", "--no-filename", "--no-mmap"]
    arguments += [f"--max-count={limit + 1}", f"--max-columns={4 * LINE_WIDTH}", "--max-columns-preview"]
    if not regex:  # a no-break space is shown as a plain one
        pattern = "[ \N{NO-BREAK SPACE}]".join(map(re.escape, pattern.split(" ")))
    with _searchable(path) as source:
        arguments += ["--pre=zcat"] * is_gzipped(source)
        arguments += [f"--regexp={pattern}", "--", str(source.absolute())]
        try:
            output = b"".join(ripgrep(source.parent, arguments, timeout))
        except BadInput as error:
            if str(error).startswith("regex parse error"):
                fault = str(error).rpartition("error: ")[2].partition("\n")[0]
                raise BadInput(f"That is not a regular expression: {fault}") from None
            raise BadInput(f"{path.name}: {str(error).replace(f'{source.absolute()}: ', '')}") from None
    found = [row.partition(b":") for row in split(with_plain_spaces(output)) if row]
    return Matches([Line(int(number), clean(raw)) for number, _, raw in found[:limit]], len(found) > limit)


@contextmanager
def _searchable(path: Path) -> Iterator[Path]:
    """The log or, as ripgrep ends lines at line feeds only, a copy that has them."""
    if not has_cr_lines(next(chunks(path), b"")):
        yield path
        return
    with NamedTemporaryFile() as copy:
        copy.writelines(block for _, block in blocks(path))
        copy.flush()
        yield Path(copy.name)
