"""The crashes and hangs that a run's logs report."""

from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache

from failure_analysis.crashes.crash import Crash
from failure_analysis.crashes.notices import may_hold_notice
from failure_analysis.crashes.reading import find_crashes
from failure_analysis.crashes.samples import SAMPLED, gravity, sampled_hang
from failure_analysis.crashes.timeouts import find_timeouts
from failure_analysis.logs.layout import WIDTH, Page
from failure_analysis.logs.lines import clean, without_stamp
from failure_analysis.logs.scoring import Study

_LACKING = "testyard: for backtraces, "


def crashes_in(studies: Mapping[str, Study]) -> list[Crash]:
    """Every report that says what or where, log by log. Last comes where the run itself was stuck."""
    found = [replace(crash, log=log) for log, one in studies.items() for crash in _on(one.page)]
    stuck = [crash for crash in found if crash.is_hang and crash.stack]
    return [crash for crash in found if crash not in stuck] + sorted(stuck, key=gravity, reverse=True)[:1]


@lru_cache(maxsize=8)  # each cluster of a batch asks about the same logs
def _on(page: Page) -> list[Crash]:
    lines = _lines(page)
    if any(line.startswith(SAMPLED) for line in lines[:5]):
        return list(filter(None, [sampled_hang(lines)]))
    among = page.by_kind([may_hold_notice(each) for each in page.templates]) | page.cue["grave"]
    told = find_crashes(lines, (among & ~page.in_passed_step).nonzero()[0].tolist())
    told = [each for each in told if each.site or each.detail or each.pid or each.test]
    told = [each for each in told if not any("DeathTest" in frame.function for frame in each.stack)]
    told += [each for each in find_timeouts(lines) if each.test and not each.stack]
    return sorted(told, key=lambda each: each.first)


def lacking(studies: Mapping[str, Study]) -> list[str]:
    """What a machine said must be installed or set there, to get backtraces."""
    said = (text for found in studies.values() for text in found.page.texts[:30] if text.startswith(_LACKING))
    return list(dict.fromkeys(f"A backtrace: {text.removeprefix(_LACKING)}" for text in said))


def _lines(page: Page) -> list[str]:
    """At full width, since a frame of C++ gives its place last."""
    return [
        text if len(raw) < WIDTH else without_stamp(clean(raw, len(raw))).rstrip()
        for text, raw in zip(page.texts, page.raws, strict=True)
    ]
