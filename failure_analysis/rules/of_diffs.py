"""What the rules make of differences from a test's expected output. The cause is on the actual side."""

import re
from collections.abc import Iterator

from failure_analysis.logs.scoring import Study
from failure_analysis.logs.signatures import Sign
from failure_analysis.reports.diffs import diffs_by_test, what_differs
from failure_analysis.rules.findings import Finding, cite
from failure_analysis.stacks.tracebacks import Error

_EXPECTED = re.compile(r"--- \S*(?:expected|golden|\.(?:out|result|exp|ref)\b)")
_WEIGHT, _MOST = 5, 20


def in_text(text: str) -> Finding | None:
    if "\n+++ " in text and any(map(_EXPECTED.match, text.split("\n"))) and (line := what_differs(text)):
        return Finding(Sign.OUTPUT, line, _WEIGHT, Error())
    return None


def in_log(name: str, found: Study) -> Iterator[Finding]:
    texts = found.page.texts
    starts = [at for at, text in enumerate(texts) if text.startswith("--- ") and _EXPECTED.match(text)]
    for start, end in list(zip(starts, [*starts[1:], len(texts)], strict=False))[:_MOST]:
        for test, diff in list(diffs_by_test(texts[start:end]))[:1]:
            line = what_differs(diff)
            shown = line.removeprefix("unexpected output: ")
            added = (at for at in range(start + 2, end) if texts[at].startswith("+"))
            at = next((at for at in added if " ".join(texts[at][1:].split()) == shown), start)
            citation = cite(name, found, at, at, Sign.OUTPUT.value)
            yield Finding(Sign.OUTPUT, line, _WEIGHT, Error(), test, citation=citation)
