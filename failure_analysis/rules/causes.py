"""Read a failure's text and logs, settle which finding to believe, and choose the lines to cite."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from failure_analysis.attribution.of_batches import met_dead_server
from failure_analysis.attribution.of_tests import crash_in
from failure_analysis.crashes.crash import Crash
from failure_analysis.diagnosis import Citation
from failure_analysis.logs.crashes import crashes_in, lacking
from failure_analysis.logs.evidence import excerpts
from failure_analysis.logs.scoring import Study, study
from failure_analysis.logs.signatures import CRASHES, GRAVE, MACHINE_FAULTS, Sign
from failure_analysis.rules import findings, of_crashes, of_diffs
from failure_analysis.rules.findings import CITED_LINES, NEARBY, Finding
from failure_analysis.rules.summaries import shows_failure
from failure_analysis.stacks.tracebacks import read_errors

_CITED_RANGES, _OTHERS = 4, 3
_CODE_FAULTS = frozenset({Sign.COMPILER, Sign.ASSERTION, Sign.LINT, Sign.FIXTURE})
# Tests provoke these on purpose, and scripts survive them.
_SURVIVABLE = (Sign.DISK_FULL, Sign.NETWORK, Sign.COMMAND, Sign.ACCESS, Sign.DEPENDENCY)
_SYMPTOMS = (Sign.LOCAL_SERVICE, Sign.KILLED, Sign.TIMEOUT, Sign.EXHAUSTED)
_VAGUE = re.compile(r"(?i)exit|status|^\W*(?:test )?(?:fail|error)\w*\W*$")

_Believed = tuple[Finding | None, Finding | None]  # the cause and its rival


@dataclass(frozen=True)
class Reading:
    cause: Finding | None
    rival: Finding | None  # as believable as the cause, but it blames someone else
    citations: list[Citation]  # the deciding lines first
    headline: str  # the likeliest line, for when there is no cause to name
    quiet: bool  # no log shows that anything failed
    others: Sequence[Finding] = ()  # failures of other tests, which the cause does not explain
    lacking: Sequence[str] = ()  # what would give a backtrace


def read_failure(
    logs: Mapping[str, Path],
    baselines: Mapping[str, Path],
    tests: Sequence[str],
    failure_text: str,
    signature: str = "",
) -> Reading:
    focus = [*tests[:3], failure_text] if tests else []
    studies = {name: one for name, path in logs.items() if (one := study(path, baselines.get(name), focus))}
    failed = {name: one for name, one in studies.items() if shows_failure(one.page)}
    found = [finding for name, one in failed.items() for finding in findings.in_log(name, one)]
    reports = crashes_in(studies if signature else failed)
    crashes = of_crashes.in_logs(studies, reports)
    crashed = of_crashes.with_key(crashes, signature)
    if crash := crash_in(failure_text) or (crashed and crashed.crash):
        crash = replace(crash, test=crash.test or "".join(tests[:1]))
        cited = of_crashes.citations(studies, reports, crash) or _mentions(studies, _bare(tests))
        cause, rival = _weigh_crash(of_crashes.finding_of(crash, cited), found)
        return Reading(cause, rival, _cited([rival], cited), crash.title, False, lacking=lacking(studies))
    # Of equal findings the last is taken, as the end of a chain of exceptions.
    own = of_diffs.in_text(failure_text) or _settle(findings.in_text(failure_text)[::-1])[0]
    if tests:
        if crashes:  # Each has been given to the tests that it ended, and these are not among them.
            found = [each for each in found if each.sign not in CRASHES or _is_about(each, _bare(tests))]
        return _of_tests(studies, found, own, tests, failure_text)
    reading = _of_run(studies if crashes else failed or studies, found, own, crashes, reports)
    # Each of a batch's other crashes is a cluster of its own.
    others = () if signature else reading.others
    return replace(reading, others=others, quiet=not failed, lacking=lacking(studies))


def _of_run(
    studies: Mapping[str, Study],
    found: list[Finding],
    own: Finding | None,
    crashes: list[Finding],
    reports: list[Crash],
) -> Reading:
    """With no tests to go by, all that the logs show is weighed."""
    hang = next((finding for finding in found if finding.hang), None)
    if hang:  # a dump in the job's own log is told in its own way
        crashes = [each for each in crashes if each.sign is not Sign.TIMEOUT or each.error.frames]
    diffs = [finding for name, one in studies.items() for finding in of_diffs.in_log(name, one)]
    found = crashes + diffs + [each for each in found if not _is_within(each, crashes)]
    cause, rival = _weigh(own, found) if own and not (hang or crashes) else _settle(found)
    if cause and cause.crash:  # the rest of its report is registers and settings
        others, passages = _others(cause, found), of_crashes.citations(studies, reports, cause.crash)
    elif cause in diffs:
        others, passages = [each for each in diffs if each is not cause][:_OTHERS], []
    else:
        most = _CITED_RANGES // max(len(studies), 1)
        others, passages = [], [cite for name, one in studies.items() for cite in _passages(name, one, most)]
    if cause and cause.hang and cause.citation:  # the rest of a dump is idle threads and the test runner
        passages = [cite for cite in passages if cite.file != cause.citation.file]
    lines = ((one.page, findings.likeliest_line(one)) for one in studies.values() if shows_failure(one.page))
    likeliest = next((findings.quote(page, index) for page, index in lines if index is not None), "")
    return Reading(cause, rival, _cited([cause, rival, *others], passages), likeliest, False, others)


def _weigh_crash(crash: Finding, found: list[Finding]) -> _Believed:
    """A fault of the machine explains a hang or a death without a stack. It casts doubt on any other."""
    fault = _first(found, MACHINE_FAULTS)
    return (fault, None) if fault and not crash.error.frames else (crash, fault)


def _is_within(finding: Finding, crashes: list[Finding]) -> bool:
    """Whether it is a line of a crash's report, which says all that the line does."""
    cite = finding.citation
    spans = (each.citation for each in crashes if each.citation)
    return finding.sign not in MACHINE_FAULTS and bool(cite and any(_overlap(cite, span) for span in spans))


def _others(cause: Finding, found: list[Finding]) -> list[Finding]:
    """The other crashes and hangs, and the checks that had failed before any of them."""
    crashes = [each for each in found if each.crash and each is not cause]
    start = min((each.citation.first for each in (cause, *crashes) if each.citation), default=0)
    checks: dict[str, Finding] = {}
    for each in found:
        earlier = each.citation and each.citation.last < start and not met_dead_server(each.text)
        if earlier and each.sign is Sign.ASSERTION and each.test and not each.crash:
            checks.setdefault(each.test, each)
    return [*crashes[:_OTHERS], *list(checks.values())[:_OTHERS]]


def _bare(tests: Sequence[str]) -> set[str]:
    return {re.split(r"::|#", test)[-1] for test in tests[:50]}


def _of_tests(
    studies: Mapping[str, Study], found: list[Finding], own: Finding | None, tests: Sequence[str], text: str
) -> Reading:
    """The tests' own text decides where it can, since the logs tell of the batch's other failures too."""
    names = _bare(tests)
    theirs = [finding for finding in found if _is_about(finding, names)]
    said = str(read_errors("", text)[0])
    if own and not own.hang and own.sign is Sign.TIMEOUT:
        own = next((finding for finding in theirs if finding.hang), own)
    if own and not own.citation:
        own = replace(own, citation=_locate(studies, own, names))
    grave = [finding for finding in found if finding.sign in GRAVE]
    # A crash under another test's heading is that test's.
    grave = [f for f in grave if not f.test or f in theirs or f.sign in MACHINE_FAULTS]
    if not own and said and not _VAGUE.search(said):  # a failure in its own words is no victim of a crash
        grave = [f for f in grave if f in theirs or f.sign in MACHINE_FAULTS]
    cause, rival = _weigh(own, grave) if own else _settle(theirs + grave)
    passages = [own.citation] if own and own.citation else _mentions(studies, names)
    if own and own.sign in _SYMPTOMS:  # the other side of the story is in a server's log
        others = studies.keys() - {cite.file for cite in [*passages, *_mentions(studies, names)]}
        passages += [cite for name in sorted(others)[:3] for cite in _passages(name, studies[name], 1)]
    return Reading(cause, rival, _cited([cause, rival], passages), said, quiet=False)


def _is_about(finding: Finding, names: Collection[str]) -> bool:
    places = [finding.test, finding.text, *(frame.function for frame in finding.error.frames)]
    return any(_names(place, name) for name in names for place in places)


def _names(text: str, name: str) -> bool:
    return name in text and bool(re.search(rf"(?<!\w){re.escape(name)}(?!\w)", text))


def _locate(studies: Mapping[str, Study], own: Finding, names: Collection[str]) -> Citation | None:
    """Where the logs print the same error: under one of its tests, and with its trace, if anywhere."""
    message = (own.hang.heading if own.hang else own.error.message or own.text)[:50]
    copies = []
    for name, one in studies.items():
        lines = [at for at, text in enumerate(one.page.texts) if message in " ".join(text.split())]
        copies += [findings.at_line(name, one, at, own.sign) for at in lines[:100]]
    place = [(frame.file, frame.line) for frame in own.error.frames[:1]]

    def likeness(copy: Finding) -> tuple[bool, bool, float]:
        same_place = [(frame.file, frame.line) for frame in copy.error.frames[:1]] == place
        return same_place, _is_about(copy, names), copy.weight

    best = max(
        (copy for copy in copies if not copy.test or any(likeness(copy)[:2])), key=likeness, default=None
    )
    return best.citation if best else None


def _mentions(studies: Mapping[str, Study], names: Collection[str]) -> list[Citation]:
    """In each log, the first complaint that names one of the tests."""
    cited = []
    for log, one in studies.items():
        texts, loud = one.page.texts, (one.page.alarm > 0) | one.page.cue["banner"]
        named = (at for at in loud.nonzero()[0].tolist() if any(_names(texts[at], name) for name in names))
        if (first := next(named, None)) is not None:
            under = (one.page.outline == one.page.outline[first]) & ~one.page.cue["blank"]
            cited.append(findings.cite(log, one, first, min(int(under.nonzero()[0][-1]), first + 10)))
    return cited[:_CITED_RANGES]


def _passages(name: str, found: Study, most: int) -> list[Citation]:
    best = excerpts(found, CITED_LINES)[: max(most, 1)]
    return [Citation(file=name, first=excerpt.first, last=excerpt.last) for excerpt in best]


def _cited(deciding: Sequence[Finding | None], passages: list[Citation]) -> list[Citation]:
    """The deciding lines first. A lone line is shown within its passage, and no line twice."""
    cited: list[Citation] = []
    for cite in (finding.citation for finding in deciding if finding and finding.citation):
        around = next((one for one in passages if cite.first == cite.last and _overlap(one, cite)), cite)
        cited.append(around.model_copy(update={"note": cite.note}))
    kept: list[Citation] = []
    for cite in cited + passages:
        if not any(_overlap(cite, other) for other in kept):
            kept.append(cite)
    return kept


def _overlap(one: Citation, other: Citation) -> bool:
    return one.file == other.file and one.first <= other.last and other.first <= one.last


def _settle(found: list[Finding]) -> _Believed:
    """A fault of the machine explains a crash, and a crash explains the rest."""
    found = sorted(found, key=lambda finding: -finding.weight)
    order = list(Sign)
    grave = sorted((f for f in found if f.sign in GRAVE), key=lambda finding: order.index(finding.sign))
    cause = next(iter(grave or found), None)
    if cause is None:
        return None, None
    aborted = re.search("SIGABRT|Aborted", cause.text)  # to get a hung process's stacks
    if cause.sign in CRASHES and aborted and (hang := _first(found, {Sign.TIMEOUT})):
        return hang, None
    if cause.sign in _SURVIVABLE:
        other = _first(found, _CODE_FAULTS)
        if other and other.weight > 0.25 * cause.weight and not _follows_from(other, cause):
            return cause, other
    if cause.sign is Sign.ASSERTION and (other := _first(found, {Sign.NETWORK})):
        if cause.test and other.test == cause.test:
            return other, None
        return cause, other if other.weight > 0.5 * cause.weight else None
    return cause, None


def _first(found: list[Finding], signs: Collection[Sign]) -> Finding | None:
    return next((finding for finding in found if finding.sign in signs), None)


def _follows_from(effect: Finding, cause: Finding) -> bool:
    if not (effect.citation and cause.citation) or (cause.test and cause.test == effect.test):
        return True  # both are in the text of one failure
    apart = abs(effect.citation.first - cause.citation.first)
    return cause.sign is Sign.DISK_FULL and effect.citation.file == cause.citation.file and apart <= NEARBY


def _weigh(own: Finding, in_logs: list[Finding]) -> _Believed:
    """A failure's own finding stands, unless it is a symptom of something grave in the logs."""
    grave, _ = _settle([finding for finding in in_logs if finding.sign in GRAVE])
    if grave and own.sign in _SYMPTOMS:
        return grave, None
    if not own.citation:
        own = replace(own, citation=next((f.citation for f in in_logs if own.text in f.text), None))
    doubtful = own.sign in (Sign.ASSERTION, Sign.EXCEPTION, Sign.CRASH)
    return own, grave if grave and doubtful and grave.sign in MACHINE_FAULTS else None
