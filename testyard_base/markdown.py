"""Untrusted text in Markdown, and in what a forge reads."""

import re

_LIVE = re.compile(
    r"(?<![a-z0-9])@(?=\w)"
    r"|\b(?:clos|fix|resolv|implement)(?=[a-z]{0,3}:?\s+(?:issues?\s+)?\S{0,300}?[#/-]\d)"
    r"|\[(?=(?:skip|no|ci|actions)[ _-](?:ci|skip|actions)\])|^skip(?=-checks:)",
    re.IGNORECASE | re.MULTILINE,
)


def fenced(text: str, language: str = "") -> str:
    """A code block that nothing in the text can close."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text.rstrip()}\n{fence}"


def defused(text: str) -> str:
    """For a title or commit message, which has no fences: it mentions nobody, closes nothing, skips no CI."""
    return _LIVE.sub("\\g<0>\N{ZERO WIDTH SPACE}", text)
