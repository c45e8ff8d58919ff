"""Describe each line of a log in numbers: its own cues, its neighbours, its paragraph and its step.

The ranker's weights follow the order of these columns, so a change here needs a new training.
"""

import re
from collections import Counter
from collections.abc import Iterator

import numpy as np

from failure_analysis.logs.columns import (
    FAR,
    Column,
    above,
    below,
    group_max,
    group_sum,
    shifted,
    since,
    until,
)
from failure_analysis.logs.layout import Page

Columns = Iterator[tuple[str, Column]]

_FOLD = re.compile(rb"(?:travis_fold:|section_)(?:(start)|end):|##\[(?:(group)|endgroup)\]")
_LIST_OF_FAILURES = re.compile(
    r"(?i)\W*(?:\w+\W+)?(?:failures|errors|fail(?:ed|ing) tests|tests in error|\d+ failing|what went wrong"
    r"|there (?:was|were) \d+ (?:failure|error)s?|compilation error|summary of all failing tests)\W*$"
)
_ONE_FAILURE = re.compile(
    r"\s*(?:\d+\) \S|_{3,} .+ _{3,}$|(?:--- )?(?:FAIL|ERROR):? +\S|● |(?:Failure|Error):$|not ok "
    r"|\[-\] |[✗✘✖] "
    r"|---- \S+ stdout|Traceback \(most|#\s+Failed test)|.*\*\*\* FAILED|.* FAILED$"
)
_IDENTIFIER = re.compile(r"\b(?:\w+_\w+|[A-Za-z][a-z]+[A-Z]\w+|[\w-]+\.[a-z]{1,5})\b")


def matrix(page: Page, rows: Column) -> Column:
    """A row of numbers for each of the given lines, with counts and distances on a log scale."""
    values = np.stack([column[rows] for _, column in describe(page)], axis=1, dtype=np.float32)
    return np.asarray(np.sign(values) * np.log1p(np.abs(values)))


def describe(page: Page) -> Columns:
    yield from page.cue.items()
    yield from _form(page)
    yield from _place(page)
    yield from _neighbours(page)
    yield from _groups(page)
    yield from _rivals(page)
    yield from _reports(page)
    yield from _echoes(page)


def _form(page: Page) -> Columns:
    yield "alarm", page.alarm
    yield "length", page.by_kind([len(template) for template in page.templates])
    yield "words", page.by_kind([len(words) for words in page.words])
    letters = [
        sum(map(len, w)) / (len(t.strip()) + 1) for w, t in zip(page.words, page.templates, strict=True)
    ]
    yield "prose", page.by_kind(letters)
    yield "indent", page.indent
    yield "indent_change", page.indent - shifted(page.indent, 1)
    yield "next_indent_change", shifted(page.indent, -1) - page.indent
    yield "repeats", page.repeats
    openings: dict[tuple[str, ...], int] = {}
    opening = page.by_kind([openings.setdefault(tuple(words[:2]), len(openings)) for words in page.words])
    yield "same_opening", np.bincount(opening)[opening]
    yield "rare_above", above(page.repeats == 1, 10)
    yield "rare_below", below(page.repeats == 1, 10)


def _place(page: Page) -> Columns:
    yield "in_job", np.full(page.size, page.cue["job"].any())
    yield "until_stop", until(page.stops)
    yield "since_stop", since(page.stops)
    yield "stops_above", np.cumsum(page.stops)
    yield "since_step", since(page.cue["step"])
    yield "step_failed", group_max(page.stops, page.step)
    yield "next_verdict", np.sign(until(page.cue["step_passed"]) - until(page.stops))
    folds = [_FOLD.findall(raw, 0, 1000) for raw in page.raws]
    opens = np.array([bool(found and any(found[-1])) for found in folds])
    yield "folded", since(opens) < since(np.array([bool(found) for found in folds]) & ~opens)
    said = ~page.any_of("blank wrapper service frame stop")
    section = np.cumsum(shifted(page.stops, 1))
    for name, marks in {"said": said, "alarms": page.alarm >= 1, "loud": page.alarm >= 3}.items():
        total = np.cumsum(marks)
        yield f"{name}_until_stop", np.minimum(group_max(total, section) - total, FAR)
        yield f"{name}_left_in_step", np.minimum(group_max(total, page.step) - total, FAR)
        yield f"{name}_in_step", np.minimum(group_sum(marks, page.step), FAR)
    yield "alarm_against_step", page.alarm - group_max(page.alarm, page.step)


def _neighbours(page: Page) -> Columns:
    for by in (-2, -1, 1, 2, 3):
        yield f"alarm{by:+}", shifted(page.alarm, by)
    rare_alarm = page.alarm / np.sqrt(page.repeats)
    for reach in (4, 12, 50):
        yield f"alarm_above_{reach}", above(rare_alarm, reach)
        yield f"alarm_below_{reach}", below(rare_alarm, reach)
    landmarks = (
        "blank loud_start error_label assertion location frame numbered some_failed wrapper red heading"
    )
    marked = {name: page.cue[name] for name in landmarks.split()} | {
        "loud": page.alarm >= 3,
        "divider": page.any_of("rule banner"),
        "calm": page.any_of("tick progress success"),
        "source": page.any_of("caret gutter diff"),
        "warning": page.cue["warning"],
        "failure": page.cue["failure"] & ~page.cue["none_failed"],
    }
    for name, marks in marked.items():
        yield f"since_{name}", since(shifted(marks, 1))
        yield f"until_{name}", until(shifted(marks, -1))


def _groups(page: Page) -> Columns:
    index = np.arange(page.size)
    for name, groups in {"paragraph": page.paragraph, "outline": page.outline, "run": page.run}.items():
        first = np.searchsorted(groups, groups)
        size = np.bincount(groups)[groups]
        yield f"{name}_size", np.minimum(size, FAR)
        yield f"{name}_offset", np.minimum(index - first, FAR)
        yield f"{name}_opening_alarm", page.alarm[first]
        yield f"{name}_top_alarm", group_max(page.alarm, groups)
        yield f"{name}_mean_alarm", group_sum(page.alarm, groups) / size
        for cue in ("warning", "assertion", "has_location"):
            yield f"{name}_{cue}", group_sum(page.cue[cue], groups) / size


def _rivals(page: Page) -> Columns:
    """How a line compares with the log's other alarms. A lone one means more than one of a thousand."""
    index = np.arange(page.size)
    order = np.argsort(page.kind, kind="stable")
    occurrence = np.empty(page.size)
    occurrence[order] = index - np.searchsorted(page.kind[order], page.kind[order])
    yield "occurrence", occurrence
    live = (page.alarm > 0) & (group_max(page.stops, page.step) > 0)
    telling = (
        "loud_start error_label shouted fatal red verdict grave checked comparison failure location numbered"
    )
    surprise = sum(
        (page.cue[name] & (page.alarm > 0)) / np.sqrt(1 + np.count_nonzero(page.cue[name] & live))
        for name in telling.split()
    ) + np.zeros(page.size)
    yield "surprise", surprise
    for name, level in {"surprise": surprise, "alarm": page.alarm / np.sqrt(page.repeats)}.items():
        share = level / max(level[live].max(initial=0), 0.1)
        yield f"{name}_share", share
        for reach, by in ((3, 1), (10, 1), (30, 1), (3, -1), (10, -1)):
            near = [shifted(share, by * step) * (1 - step / (2 * reach)) for step in range(1, reach + 1)]
            yield f"{name}_share_within{by * reach:+}", np.max(near, axis=0)
        yield f"{name}_share_in_paragraph", group_max(share, page.paragraph)
        yield f"{name}_leaders_above", np.cumsum(live & (share > 0.6))
        yield f"{name}_leaders_below", np.cumsum((live & (share > 0.6))[::-1])[::-1]
    loud = page.alarm >= 3
    head = np.maximum(index - since(loud), 0)
    yield "head_surprise", surprise[head]
    yield "head_repeats", page.repeats[head]
    yield "head_occurrence", occurrence[head]
    yield "head_indent", page.indent - page.indent[head]
    for name in ("blank", "frame", "tick", "progress"):
        total = np.cumsum(page.cue[name])
        yield f"{name}_since_head", np.minimum(total - total[head], 50)


def _reports(page: Page) -> Columns:
    """Where a line stands in a test runner's list of failures, or in a compiler's message."""
    index = np.arange(page.size)
    closers = page.any_of("stop step step_passed service wrapper tick some_failed none_failed")
    blank = page.cue["blank"]
    lists, failures = (
        page.by_kind([bool(heading.match(template)) for template in page.templates]) & ~page.usual
        for heading in (_LIST_OF_FAILURES, _ONE_FAILURE)
    )
    messages = (page.cue["sign"] | page.cue["error_label"]) & ~page.excused
    for name, heads in {"list": lists, "report": failures, "message": messages}.items():
        head = np.maximum(index - since(heads), 0)
        inside = since(heads) < since(closers & ~heads)
        yield f"in_{name}", inside
        yield f"{name}_nearness", inside * 20 / (10 + since(heads))
        yield f"{name}_opens", heads
        yield f"{name}_is_first", inside & (np.cumsum(heads & ~page.in_passed_step) == 1)
        yield f"{name}_rarity", inside * 3 / np.sqrt(1 + heads.sum())
        outdented = ~blank & ~heads & (page.indent <= page.indent[head])
        yield f"under_{name}", inside & (since(heads) < since(outdented))
        yield f"{name}_unbroken", inside & (since(heads) < since(blank))


def _echoes(page: Page) -> Columns:
    """Whether a line names a test or a file that loud lines elsewhere name too."""
    loud = np.bincount(page.kind, page.alarm >= 2) > 0
    near = np.flatnonzero(np.bincount(page.kind, since(page.alarm >= 2) < 30))
    names = {kind: set(_IDENTIFIER.findall(page.templates[kind])) for kind in near.tolist()}
    everywhere = Counter(name for found in names.values() for name in found)
    aloud = Counter(name for kind, found in names.items() if loud[kind] for name in found)
    echo = np.zeros(len(page.templates))
    for kind, found in names.items():
        echo[kind] = max(((aloud[name] - int(loud[kind])) / everywhere[name] for name in found), default=0)
    yield "echo", 3 * echo[page.kind]
    yield "echo_in_paragraph", 3 * group_max(echo[page.kind], page.paragraph)


def candidates(page: Page, most: int = 2000) -> Column:
    """The indexes of the lines worth ranking: those near an alarm or the end of a failed step."""
    rare_alarm = page.alarm / np.sqrt(page.repeats)
    promise = 4 * rare_alarm + np.sqrt(above(rare_alarm, 25) + below(rare_alarm, 6))
    promise += 200 / (10 + until(page.stops)) + group_max(page.stops, page.step) + 9 * page.cue["job"]
    return np.sort(np.argsort(-promise, kind="stable")[:most])
