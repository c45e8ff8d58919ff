"""Whether a log shows that anything failed, going by the summaries of the runs that it holds."""

import re
from itertools import pairwise

from failure_analysis.logs.layout import Page
from failure_analysis.logs.signatures import Sign

_FAILED = re.compile(r"build exited with [1-9]|Finished: (?:FAILURE|UNSTABLE)")
_PASSED = re.compile(
    r"\d (?:passed|passing)\b|BUILD SUCCESS|^OK\b|^ok\s|^PASS$|test result: ok|(?i:all (?:\d+ )?tests passed)"
    r"|100% tests passed|exited with 0|Job succeeded|Finished: SUCCESS|\b0 failures|\[  PASSED  \]"
)
_LISTS_FAILURES = re.compile(r"(?i)following tests? (?:have )?failed|^testyard: (?:stacks of )?process \d")
_STARTS = re.compile(
    r"Running \d+ tests?|test session starts|^running \d+ tests?|^Test project |^TAP version"
)


def shows_failure(page: Page) -> bool:
    """Errors on the way to a passing summary were expected, or were overcome. It excuses no other run's."""
    if page.cue["stop"].any() or (page.any_of("verdict some_failed") & ~page.excused).any():
        return True
    ending = range(max(page.size - 15, 0), page.size)
    if any(_FAILED.search(page.texts[index]) for index in ending):
        return True
    summary = max((index for index in ending if _PASSED.search(page.texts[index])), default=-1)
    trouble = (page.alarm >= 1) | ((page.cue["sign"] | page.cue["wrapper"]) & ~page.cue["tick"] & ~page.usual)
    unsafe = any(Sign.SANITIZER in shown for shown in page.signs)
    return unsafe or bool(trouble[summary + 1 :].any()) or _an_earlier_run_failed(page)


def _an_earlier_run_failed(page: Page) -> bool:
    """A run begins with a runner's greeting, or where the log's own first line comes again."""
    if any(_LISTS_FAILURES.search(text) for text in page.texts):
        return True
    grave = page.cue["grave"] & ~page.excused
    if not grave.any():
        return False
    opening = next(filter(None, page.texts))
    starts = [at for at, text in enumerate(page.texts) if text == opening or _STARTS.search(text)]
    runs = (range(start, end) for start, end in pairwise(starts[1:] if _has_preamble(page) else starts))
    return any(grave[run].any() and not any(_PASSED.search(page.texts[at]) for at in run) for run in runs)


def _has_preamble(page: Page) -> bool:
    """What comes before the first run, such as a build, is not a run."""
    opening = next(filter(None, page.texts))
    return page.texts.count(opening) == 1 and not _STARTS.search(opening)
