"""Read a failure's text and logs for signs of a cause, and settle which sign to believe."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from diagnosis_agent.frames import in_test_code
from diagnosis_agent.logs.evidence import excerpts, headline
from diagnosis_agent.logs.page import Page
from diagnosis_agent.logs.signatures import CRASHES, GRAVE, MACHINE_FAULTS, Sign
from diagnosis_agent.logs.study import Study, study
from diagnosis_agent.report import Citation

_CITED_LINES, _CITED_RANGES = 30, 4
_CREDIBLE = 0.12  # a line's score, as a share of the best in its log
_NEARBY = 40  # lines
_CODE_FAULTS = frozenset({Sign.COMPILER, Sign.ASSERTION, Sign.LINT, Sign.FIXTURE})
# How much a sign says, against the 2 of most. Nearly every failure ends in some exception.
_SAYS = {Sign.EXCEPTION: 0.3, Sign.ASSERTION: 1.2, Sign.TIMEOUT: 1.5, Sign.COMPILER: 3, Sign.FIXTURE: 4}

_ECHOED_SOURCE = re.compile(r">  +\w|\s*[\w.\[\]]+ = \S|\s+[\w.]+\(.*\)$|\s*(?:raise|throw|except|with|def) ")
_COMPARES = re.compile(r"(?i)expect| [=!]= | in ['\"]")
_SHRUGGED_OFF = re.compile(
    r"(?i)^\W*warn|\bWARN|retrying|will retry|\(ignored\)|ignoring|falling back|simulat|inject"
)
_THIS_HOST = re.compile(r"localhost|127\.0\.0\.1|\[::1\]")
_PASSED = re.compile(
    r"\d (?:passed|passing)\b|BUILD SUCCESS|^OK\b|^ok\s|^PASS$|test result: ok|(?i:all (?:\d+ )?tests passed)"
    r"|100% tests passed|exited with 0|Job succeeded|Finished: SUCCESS|\b0 failures|\[  PASSED  \]"
)


@dataclass(frozen=True)
class Finding:
    sign: Sign
    text: str
    weight: float
    in_test_code: bool | None  # None when no source file is named
    in_setup: bool
    citation: Citation | None  # None for a line of the failure's text that no log holds


@dataclass(frozen=True)
class Reading:
    cause: Finding | None
    rival: Finding | None  # as believable as the cause, but it blames someone else
    citations: list[Citation]
    headline: str  # the likeliest line, for when there is no cause to name
    quiet: bool  # no log shows that anything failed


def read_failure(
    logs: Mapping[str, Path], baselines: Mapping[str, Path], tests: Sequence[str], failure_text: str
) -> Reading:
    focus = [*tests[:3], failure_text]
    studies = {name: one for name, path in logs.items() if (one := study(path, baselines.get(name), focus))}
    failed = {name: one for name, one in studies.items() if _shows_failure(one.page)}
    found = [finding for name, one in failed.items() for finding in _in_log(name, one)]
    cause, rival = _of_one_test(failure_text, found) if failure_text.strip() else _settle(found)
    cited = failed or studies
    citations = [
        Citation(file=name, first=excerpt.first, last=excerpt.last)
        for name, one in cited.items()
        for excerpt in excerpts(one, _CITED_LINES)[: max(_CITED_RANGES // len(cited), 1)]
    ]
    likeliest = next((line.text for one in failed.values() if (line := headline(one))), "")
    return Reading(cause, rival, citations, likeliest, quiet=not failed)


def _shows_failure(page: Page) -> bool:
    """Errors on the way to a passing summary were expected, or were overcome."""
    if page.cue["stop"].any() or (page.any_of("verdict some_failed") & ~page.excused).any():
        return True
    ending = range(max(page.size - 15, 0), page.size)
    summary = max((index for index in ending if _PASSED.search(page.texts[index])), default=-1)
    trouble = (page.alarm >= 1) | ((page.cue["sign"] | page.cue["wrapper"]) & ~page.cue["tick"] & ~page.usual)
    unsafe = any(Sign.SANITIZER in shown for shown in page.signs)
    return unsafe or bool(trouble[summary + 1 :].any())


def _in_log(name: str, found: Study) -> Iterator[Finding]:
    for index, finding in _findings(found.page):
        # A test's captured output, where a network error shows, follows its assertion and scores less.
        reach = _NEARBY if finding.sign is Sign.NETWORK else 2
        score = float(found.scores[max(index - reach, 0) : index + 3].max() + found.scores[index]) / 2
        if score >= _CREDIBLE or (finding.sign is Sign.TIMEOUT and found.page.cue["stop"][index]):
            number = int(found.numbers[index])
            citation = Citation(file=name, first=number, last=number, note=finding.sign.value)
            yield replace(
                finding,
                weight=finding.weight * max(score, 0.5 * found.page.cue["stop"][index]),
                citation=citation,
            )


def _findings(page: Page) -> Iterator[tuple[int, Finding]]:
    mute = page.any_of("tick gutter") | page.usual | page.in_passed_step | page.any_of("step step_passed")
    for index in np.flatnonzero(page.cue["sign"] & ~mute).tolist():
        if sign := _sign(page.texts[index], page.signs[index], bool(page.cue["comparison"][index])):
            yield index, _finding(page, index, sign)


def _finding(page: Page, index: int, sign: Sign) -> Finding:
    placed = sign in (Sign.COMPILER, Sign.IMPORT, Sign.EXCEPTION)
    in_test, in_setup = in_test_code(page.texts, index) if placed else (None, False)
    weight = _SAYS.get(sign, 2) * (1.5 if in_test is not None else 1)
    return Finding(sign, page.texts[index].strip(), weight, in_test, in_setup, None)


def _sign(text: str, shown: list[Sign], compared: bool) -> Sign | None:
    """What the line reports, as opposed to what it only quotes."""
    if Sign.ASSERTION in shown and (_COMPARES.search(text) or Sign.TIMEOUT in shown):
        return Sign.ASSERTION
    if compared or _ECHOED_SOURCE.match(text):
        return None
    if Sign.SANITIZER not in shown and Sign.COMPILER not in shown and _SHRUGGED_OFF.search(text):
        return None
    if Sign.TIMEOUT in shown and shown[0] is Sign.CRASH:
        return Sign.TIMEOUT  # Go and Python end a hung test with a deliberate crash
    remote = Sign.NETWORK in shown or "Max retries exceeded" in text
    if remote and shown[0] in (Sign.LOCAL_SERVICE, Sign.NETWORK, Sign.EXCEPTION):
        return Sign.LOCAL_SERVICE if _THIS_HOST.search(text) else Sign.NETWORK
    return shown[0]


def _settle(found: list[Finding]) -> tuple[Finding | None, Finding | None]:
    """The cause and its rival. A fault of the machine explains a crash, and a crash explains the rest."""
    found = sorted(found, key=lambda finding: -finding.weight)
    order = list(Sign)
    grave = sorted((f for f in found if f.sign in GRAVE), key=lambda finding: order.index(finding.sign))
    cause = next(iter(grave or found), None)
    if cause is None:
        return None, None
    if cause.sign in CRASHES and (hang := _first(found, {Sign.TIMEOUT})) and "SIGABRT" in cause.text:
        return hang, None
    if cause.sign in (Sign.DISK_FULL, Sign.NETWORK, Sign.COMMAND):
        # Tests provoke these on purpose, and scripts survive them.
        other = _first(found, _CODE_FAULTS)
        if other and other.weight > 0.25 * cause.weight and not _follows_closely(other, cause):
            return cause, other
    if cause.sign is Sign.ASSERTION and (other := _first(found, {Sign.NETWORK})):
        return cause, other if other.weight > 0.5 * cause.weight else None
    return cause, None


def _first(found: list[Finding], signs: frozenset[Sign] | set[Sign]) -> Finding | None:
    return next((finding for finding in found if finding.sign in signs), None)


def _follows_closely(effect: Finding, cause: Finding) -> bool:
    if not (effect.citation and cause.citation):
        return True  # both are in the text of one failure
    apart = abs(effect.citation.first - cause.citation.first)
    return cause.sign is Sign.DISK_FULL and effect.citation.file == cause.citation.file and apart <= _NEARBY


def _of_one_test(failure_text: str, in_logs: list[Finding]) -> tuple[Finding | None, Finding | None]:
    """A test's own text decides where it can: the logs tell of the batch's other failures too."""
    page = Page(failure_text.encode(errors="replace").split(b"\n")[-2000:])
    # Of equal findings the last is taken, as the end of a chain of exceptions.
    own, _ = _settle([finding for _, finding in _findings(page)][::-1])
    grave, _ = _settle([finding for finding in in_logs if finding.sign in GRAVE])
    if own is None:
        return grave or _settle(in_logs)[0], None
    if grave and own.sign in (Sign.LOCAL_SERVICE, Sign.KILLED, Sign.TIMEOUT, Sign.EXHAUSTED):
        return grave, None
    message = own.text.removeprefix("E ").strip()
    own = replace(own, citation=next((f.citation for f in in_logs if message in f.text), None))
    doubtful = own.sign in (Sign.ASSERTION, Sign.EXCEPTION, Sign.CRASH)
    return own, grave if grave and doubtful and grave.sign in MACHINE_FAULTS else None
