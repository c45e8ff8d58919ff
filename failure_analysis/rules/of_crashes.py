"""What the rules make of a crash or a hang: its finding, the lines to cite, and the words for it."""

from collections.abc import Mapping, Sequence
from itertools import takewhile

from failure_analysis.attribution.of_batches import distinct
from failure_analysis.crashes.crash import DEADLOCK, PANIC, Crash, is_test_frame, name_of
from failure_analysis.crashes.reading import is_same
from failure_analysis.diagnosis import Citation
from failure_analysis.grouping.signatures import crash_key
from failure_analysis.logs.scoring import Study
from failure_analysis.logs.signatures import Sign
from failure_analysis.rules.findings import Finding, cite
from failure_analysis.stacks.tracebacks import Error

_WEIGHT = 12  # more than any single line's


def finding_of(crash: Crash, cited: Sequence[Citation], sign: Sign | None = None) -> Finding:
    error = Error(crash.kind, crash.detail, crash.frames)
    citation = cited[0] if cited else None
    return Finding(
        sign or _sign(crash), crash.title, _WEIGHT, error, crash.test, citation=citation, crash=crash
    )


def in_logs(studies: Mapping[str, Study], reports: Sequence[Crash]) -> list[Finding]:
    found = []
    for crash in (each for each in distinct(reports) if each.site or each.detail or each.is_hang):
        # A sanitizer's or a database's report keeps the sign that its line has.
        shown = studies[crash.log].page.signs[crash.first]
        sign = next((sign for sign in shown if sign in (Sign.SANITIZER, Sign.DATABASE)), None)
        found.append(finding_of(crash, citations(studies, reports, crash), sign))
    return found


def with_key(found: Sequence[Finding], key: str) -> Finding | None:
    return next((each for each in found if each.crash and crash_key(each.crash) == key), None)


def citations(studies: Mapping[str, Study], reports: Sequence[Crash], crash: Crash) -> list[Citation]:
    """Each log's first report of the crash. One with source lines comes first."""
    same = {each.log: each for each in reversed(reports) if _tells_of(each, crash)}
    best = sorted(same.values(), key=lambda each: (each.frames[:2] != crash.frames[:2], each.log))
    return [cite(each.log, studies[each.log], each.first, each.last, crash.title) for each in best[:3]]


def _tells_of(report: Crash, crash: Crash) -> bool:
    same_test = bool(report.test) and crash.test.replace("::", ".").endswith(report.test.replace("::", "."))
    if report.is_hang and crash.is_hang:
        return report.site == crash.site if report.site else same_test
    alike = (report.kind, report.detail) == (crash.kind, crash.detail)
    return (
        is_same(crash, report)
        or is_same(report, crash)
        or (alike and not report.site and (same_test or not report.test))
    )


def _sign(crash: Crash) -> Sign:
    if crash.is_hang:
        return Sign.DEADLOCK if crash.kind == DEADLOCK else Sign.TIMEOUT
    if crash.is_check:
        return Sign.ASSERTION
    return Sign.DATABASE if crash.kind == PANIC and not crash.stack else Sign.CRASH


def told(crash: Crash) -> str:
    """The title, then who called and what else is known."""
    sentences = [f"{crash.title.rstrip('.')}."]
    if crash.detail not in crash.title:
        sentences.append(f"It says: {crash.detail}")
    own = name_of(crash.frames[0]) if crash.frames else ""
    product = takewhile(lambda frame: not is_test_frame(frame), crash.frames)
    callers = [name for name in dict.fromkeys(map(name_of, product)) if name not in ("", own)]
    if callers:
        sentences.append(f"It was called from {', from '.join(callers[:2])}.")
    return " ".join([*sentences, *crash.notes])
