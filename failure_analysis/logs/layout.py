"""The lines of a log under study, and how they group into paragraphs and steps."""

import re
from collections.abc import Container, Sequence
from functools import cached_property

import numpy as np

from failure_analysis.logs import line_traits
from failure_analysis.logs.columns import Column, group_max, shifted
from failure_analysis.logs.lines import clean, without_stamp
from failure_analysis.logs.signatures import GRAVE, Sign, scanner, signs

WIDTH = 240
_RED = re.compile(rb"\[(?:\d+;)*(?:31|91|41)(?:;\d+)*m")
_TAG = re.compile(r"\[\w+\] ?|#1 1\.[01] ")
_EXPECTED_FILE = re.compile(r"--- \S*(?:expected/\S+|\.(?:result|expected|golden))(?:\s|$)")
_FAMILIES = {"grave": GRAVE, "checked": {Sign.COMPILER, Sign.ASSERTION, Sign.LINT}}


def gist(raw: bytes) -> str:
    """The start of a line as it is shown, without its time stamp. Of a very long line, the telling part."""
    text = without_stamp(clean(raw, len(raw))).rstrip()
    if len(text) > WIDTH and (found := scanner().scan(data := text.encode(), 1)) and found[0][1] > WIDTH:
        return data[found[0][1] - WIDTH // 2 :][:WIDTH].decode(errors="ignore")
    return text[:WIDTH]


class Page:
    def __init__(self, raws: Sequence[bytes], usual: Container[str] = ()) -> None:
        """`usual` holds the templates of lines that a passing run prints too."""
        self.raws = raws
        self.size = len(raws)
        self.texts = [gist(raw) for raw in raws]
        # Logs repeat themselves, so the costly work is done once for each kind of line.
        kinds: dict[str, int] = {}
        self.kind = np.array(
            [kinds.setdefault(line_traits.template(text), len(kinds)) for text in self.texts]
        )
        self.templates = list(kinds)
        self.words = [line_traits.words(template) for template in kinds]
        bits = [
            line_traits.cues(template.strip(), words)
            for template, words in zip(kinds, self.words, strict=True)
        ]
        spread = np.array(bits, np.uint64)[self.kind]
        self.cue = {
            name: (spread >> np.uint64(bit) & 1).astype(bool) for bit, name in enumerate(line_traits.NAMES)
        }
        self.cue["red"] = np.array([bool(_RED.search(raw, 0, 1000)) for raw in raws])
        self.cue["green"] = np.array([b"32m" in raw for raw in raws])
        self.usual = self.by_kind([template in usual for template in kinds])
        self.signs = [signs(text.encode()) for text in self.texts]
        self.cue["sign"] = np.array([bool(shown) for shown in self.signs])
        for name, family in _FAMILIES.items():
            self.cue[name] = np.array([not family.isdisjoint(shown) for shown in self.signs])
        self.repeats = np.bincount(self.kind)[self.kind]

    def any_of(self, names: str) -> Column:
        return np.asarray(np.any([self.cue[name] for name in names.split()], axis=0))

    def by_kind(self, values: Sequence[float]) -> Column:
        return np.take(values, self.kind)

    @cached_property
    def indent(self) -> Column:
        bodies = [text[tag.end() :] if (tag := _TAG.match(text)) else text for text in self.templates]
        return self.by_kind([len(text.expandtabs(4)) - len(text.expandtabs(4).lstrip()) for text in bodies])

    @cached_property
    def excused(self) -> Column:
        """Lines whose words of trouble name no cause."""
        return (
            self.any_of("stop step step_passed service wrapper tick none_failed") | self.usual | self.expected
        )

    @cached_property
    def expected(self) -> Column:
        """In a diff from a test's expected output, the lines that the test was meant to print."""
        expected, inside = np.zeros(self.size, bool), False
        for at, text in enumerate(self.texts):
            inside = bool(_EXPECTED_FILE.match(text)) or (inside and text[:1] in "-+ @\\")
            expected[at] = inside and not text.startswith("+")
        return expected

    @cached_property
    def alarm(self) -> Column:
        """A rough measure of how much a line sounds like a failure."""
        loud = [
            "loud_start",
            "error_label",
            "shouted",
            "fatal",
            "red",
            "annotation",
            "verdict",
            "grave",
            "checked",
        ]
        soft = ["error", "fail", "failure", "exception", "unable", "wrong", "assertion", "problem", "timeout"]
        level = sum(2.0 * self.cue[name] for name in loud) + sum(1.0 * self.cue[name] for name in soft)
        return np.asarray(np.where(self.excused, 0, level / (1 + self.cue["warning"] + self.cue["code"])))

    @cached_property
    def stops(self) -> Column:
        """Where a failed step ends: at the CI service's notice, or else where the log does."""
        stops: Column = self.cue["stop"].copy()
        stops[-1] |= not stops.any()
        return stops

    @cached_property
    def in_passed_step(self) -> Column:
        return group_max(self.cue["step_passed"], self.step) > 0

    @cached_property
    def paragraph(self) -> Column:
        breaks = self.any_of("blank stop step step_passed service")
        return np.cumsum(breaks | shifted(breaks, 1))

    @cached_property
    def step(self) -> Column:
        return np.cumsum(self.cue["step"] | shifted(self.any_of("stop step_passed"), 1))

    @cached_property
    def outline(self) -> Column:
        """Numbers each unindented line together with the indented ones below it."""
        return np.cumsum((self.indent == 0) & ~self.cue["blank"])

    @cached_property
    def run(self) -> Column:
        """Numbers each run of lines that start alike."""
        starts = self.by_kind([hash(template.lstrip()[:4]) for template in self.templates])
        return np.cumsum(starts != shifted(starts, 1))
