"""Tell a finding in one sentence."""

import re

from failure_analysis.logs.signatures import Sign
from failure_analysis.rules.findings import Finding
from failure_analysis.stacks.frames import deepest, place

_WIDTH = 320
_ADDRESSES = re.compile(r" (?:on (?:unknown )?address|at pc|\(pc) 0x.*")
_HAPPEN_AT_A_PLACE = (Sign.ASSERTION, Sign.EXCEPTION, Sign.CRASH, Sign.SANITIZER)


def describe(finding: Finding) -> str:
    """What went wrong, in which function of the product, and in the tool's own words."""
    sign, error = finding.sign, finding.error
    if finding.hang:
        return f"It {'deadlocked' if sign is Sign.DEADLOCK else 'ran out of time'}, {finding.hang}."
    what, words = sign.value.capitalize(), _ADDRESSES.sub("", finding.text)
    if sign in (Sign.ASSERTION, Sign.EXCEPTION) and error.frames:
        words = error.message or ("" if error.kind else words)
        if sign is Sign.EXCEPTION:
            what = f"{error.kind or 'An error'} was raised"
    frame = deepest(error.frames)
    where = f" {place(frame)}" if frame and frame.file not in words else ""
    if sign in _HAPPEN_AT_A_PLACE:
        return closed(f"{what}{where}: {shortened(words)}" if words else what + where)
    return closed(f"{what}: {shortened(words)}".rstrip(".") + f",{where}" * bool(where))


def shortened(text: str) -> str:
    return text if len(text) <= _WIDTH else text[: _WIDTH - 1].rstrip() + "…"


def closed(sentence: str) -> str:
    return sentence if sentence.endswith((".", "!", "?", "…")) else f"{sentence.rstrip(':,+ ')}."
