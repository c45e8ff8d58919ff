"""Lines of a log in few tokens."""

import re
from collections.abc import Callable, Iterator, Sequence

from failure_analysis.logs.lines import Line

SHORTEST_FOLD = 5  # lines in a row, of which the first two and the last are still shown

Likeness = Callable[[str, str], bool]


def shortened(text: str, width: int) -> str:
    """The middle goes, since a long line tends to end with what went wrong."""
    if len(text) <= width:
        return text
    return f"{text[: width // 2]} [{len(text) - width} characters cut] {text[-(width // 2) :]}"


def nearly_the_same(one: str, other: str) -> bool:
    """They differ only in their numbers and, if they have several words, in one of those."""
    words, others = (re.sub(r"0x[0-9a-f]+|\d+", "0", text).split() for text in (one, other))
    if len(words) != len(others):
        return False
    return sum(a != b for a, b in zip(words, others, strict=True)) <= (len(words) > 3)


def folded(lines: Sequence[Line], alike: Likeness) -> Iterator[str]:
    """Each line after its number, with a note in place of the middle of a run of like lines."""
    runs: list[list[Line]] = []
    for line in lines:
        if runs and alike(runs[-1][0].text, line.text):
            runs[-1].append(line)
        else:
            runs.append([line])
    for run in runs:
        rows = [f"{line.number}: {line.text}" for line in run]
        if len(run) >= SHORTEST_FOLD:
            rows[2:-1] = [f"[{len(run) - 3} more like these, from line {run[2].number} to {run[-2].number}]"]
        yield from rows
