"""Learn which words of a message vary, from the other messages that have the same origin."""

import re
from collections import defaultdict
from collections.abc import Iterable

_WORD = re.compile(r"""(?<!\w)(?:'[^']*+'|"[^"]*+"|`[^`]*+`)|[\w/.@-]++|\S""")
_VALUES = 8  # that a word must take to count as a value, as opposed to a choice between wordings
_LONGEST = 40  # words that are looked at


def templates(messages: Iterable[str]) -> dict[str, str]:
    """Each message with its varying words blanked. A message is left whole if too little would remain."""
    by_length: dict[int, list[tuple[str, list[str]]]] = defaultdict(list)
    for message in dict.fromkeys(messages):
        words = _WORD.findall(message)[:_LONGEST]
        by_length[len(words)].append((message, words))
    found: dict[str, str] = {}
    waiting = list(by_length.values())
    while waiting:
        alike = waiting.pop()
        counts = [len(set(column)) for column in zip(*(words for _, words in alike), strict=True)]
        choices = [(count, at) for at, count in enumerate(counts) if 1 < count < _VALUES]
        fixed = counts.count(1) * 2 >= len(counts)
        if len(alike) >= _VALUES and (choices or not fixed):
            waiting += _split(alike, min(choices or [(n, at) for at, n in enumerate(counts) if n > 1])[1])
        elif len(alike) >= _VALUES:
            shape = _blanked(alike[0][0], counts)
            found |= {message: shape for message, _ in alike}
        else:
            found |= {message: message for message, _ in alike}
    return found


def _blanked(message: str, counts: list[int]) -> str:
    left = iter(counts)
    return _WORD.sub(lambda word: word[0] if next(left, 0) == 1 else "…", message)


def _split(alike: list[tuple[str, list[str]]], at: int) -> Iterable[list[tuple[str, list[str]]]]:
    parts = defaultdict(list)
    for each in alike:
        parts[each[1][at]].append(each)
    return parts.values()
