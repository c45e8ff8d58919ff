"""Answers the agent's questions about logs. A log is found by name in a fixed list, never by path."""

import re
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice, zip_longest
from operator import eq
from pathlib import Path, PurePosixPath
from typing import Any

from diagnosis_agent.diagnose.case import CheckCitations, Checked, CompareLog, ReadLog, SearchLogs
from diagnosis_agent.diagnose.terse import Likeness, folded, nearly_the_same, shortened
from failure_analysis.diagnosis import Citation
from failure_analysis.logs import reading
from failure_analysis.logs.evidence import Excerpt, excerpts
from failure_analysis.logs.lines import Line, numbered, without_stamp
from failure_analysis.logs.scoring import study
from failure_analysis.logs.searching import search
from testyard_base.errors import BadInput
from testyard_base.masking import Masker

MOST_MATCHES = 100
MOST_LINES = 1000
SEARCH_SECONDS = 29  # just inside a call's limit, so that the model hears which log was too slow
WIDEST_CITATION = 200
RANKED_LOGS = 4
EVIDENCE_BYTES = 4500
EVIDENCE_BYTES_BESIDE_CODE = 2500
EVIDENCE_LINES = 30
EVIDENCE_WIDTH = 280


@dataclass(frozen=True)
class Logs:
    files: Mapping[str, Path]
    baselines: Mapping[str, Path] = field(default_factory=dict)  # the last passing run's, by the same names
    masker: Masker = field(default_factory=Masker)
    focus: Sequence[str] = ()  # this failure's error and tests
    elsewhere: Sequence[str] = ()  # those of the batch's other failures

    def answer(self, name: str, /, **arguments: Any) -> Any:
        match name:
            case "search_logs":
                return self._search(SearchLogs(**arguments))
            case "read_log":
                return self._read(ReadLog(**arguments))
            case "compare_with_last_pass":
                return self._compare(CompareLog(**arguments))
            case "check_citations":
                return self.check(CheckCitations(**arguments).citations).model_dump()
        raise BadInput(f"There is no question {name!r}.")

    def evidence(self, room: int = EVIDENCE_BYTES) -> str:
        """The first logs' best excerpts in turn, in a fixed number of bytes whatever the logs' size."""
        ranked = [
            [(name, found) for found in self._telling(name, EVIDENCE_LINES)]
            for name in islice(self.files, RANKED_LOGS)
        ]
        rows: list[str] = []
        for name, excerpt in filter(None, chain.from_iterable(zip_longest(*ranked))):
            for row in self._shown(name, excerpt.lines, nearly_the_same).split("\n"):
                rows.append(shortened(row, EVIDENCE_WIDTH))
                if (room := room - len(rows[-1].encode()) - 1) < 0:
                    return "\n".join([*rows[:-1], "[truncated: read or search the logs for more]"])
        return "\n".join(rows)

    def _telling(self, name: str, lines: int) -> list[Excerpt]:
        """A log's excerpts, with those of the batch's other failures last."""
        if not (studied := study(self.files[name], self.baselines.get(name), self.focus)):
            return []
        found = excerpts(studied, lines)
        rows = sum(len(list(folded(_timeless(excerpt.lines), nearly_the_same))) for excerpt in found)
        if (spare := sum(len(excerpt.lines) for excerpt in found) - rows) > lines // 3:
            found = excerpts(studied, lines + spare)  # repeats took the place of other lines
        return sorted(found, key=lambda e: _mentions(e, self.elsewhere) and not _mentions(e, self.focus))

    def check(self, citations: Iterable[Citation]) -> Checked:
        checked = Checked()
        for citation in citations:
            try:
                checked.true.append(self._verified(citation))
            except BadInput as error:
                checked.faults.append(f"{citation.file[:200]}:{citation.first}-{citation.last}: {error}")
        return checked

    def _verified(self, citation: Citation) -> Citation:
        name = self._name(citation.file)
        if citation.last - citation.first >= WIDEST_CITATION:
            raise BadInput(f"Cite the lines that matter, at most {WIDEST_CITATION} at a time.")
        lines = reading.read_range(self.files[name], citation.first, citation.last)
        if not lines or lines[-1].number < citation.last:
            raise BadInput(f"The file has only {reading.count_lines(self.files[name])} lines.")
        if not any(line.text.strip() for line in lines):
            raise BadInput("Those lines are blank.")
        return citation.model_copy(update={"file": name})

    def _search(self, question: SearchLogs) -> str:
        names = [self._name(question.file)] if question.file else list(self.files)
        deadline, share = time.monotonic() + SEARCH_SECONDS, max(MOST_MATCHES // max(len(names), 1), 10)
        parts = []
        for name in names:
            seconds = max(deadline - time.monotonic(), 0.01)
            found = search(
                self.files[name], question.pattern, regex=question.regex, limit=share, timeout=seconds
            )
            if found.lines:
                parts.append(self._shown(name, found.lines))
            if found.truncated:
                parts.append(f"[truncated: only the first {share} matches; narrow the pattern]")
        return "\n".join(parts) or f"No line of {len(names)} file(s) matches."

    def _read(self, question: ReadLog) -> str:
        name = self._name(question.file)
        path, first = self.files[name], 1 if question.part == "head" else question.first
        wanted = question.last - first + 1 if question.last and question.part == "range" else question.lines
        count = min(wanted, MOST_LINES)
        if question.part == "tail":
            lines = reading.tail(path, count)
        else:
            lines = reading.read_range(path, first, first + count - 1)
        if not lines:
            return f"Nothing is there: {name} has {reading.count_lines(path)} lines."
        cut = f"\n[truncated: {MOST_LINES} lines a call]" if wanted > len(lines) == MOST_LINES else ""
        return self._shown(name, lines, times=question.times) + cut

    def _compare(self, question: CompareLog) -> str:
        name = self._name(question.file)
        if name not in self.baselines:
            return f"No passing run has a log like {name}. These have one: {', '.join(self.baselines)}."
        new = sorted(self._telling(name, 60), key=lambda excerpt: not _mentions(excerpt, self.focus))
        ending = self.masker.mask(numbered(_timeless(reading.tail(self.baselines[name], 15))))
        return "\n".join(
            [
                "What most stands out against the last passing run (not every difference):",
                *(self._shown(name, excerpt.lines, nearly_the_same) for excerpt in new),
                f"How the passing run ended (not citable):\n{ending}",
            ]
        )

    def _name(self, asked: str) -> str:
        """Models often drop a name's folders, which is harmless while only one log fits."""
        fitting = [name for name in self.files if PurePosixPath(name).name == asked]
        if asked in self.files:
            return asked
        if len(fitting) == 1:
            return fitting[0]
        raise BadInput(f"There is no such file. The files are: {', '.join(islice(self.files, 40))}.")

    def _shown(self, name: str, lines: Sequence[Line], alike: Likeness = eq, times: bool = False) -> str:
        """Every line follows its number, so no line of a log can pass for a part of the prompt."""
        # Masked together and before numbering, as a private key is known by the lines around it.
        texts = self.masker.mask("\n".join(line.text for line in lines)).split("\n")
        masked = [Line(line.number, text) for line, text in zip(lines, texts, strict=False)]
        return "\n".join([f"== {name}", *folded(masked if times else _timeless(masked), alike)])


def _timeless(lines: Sequence[Line]) -> list[Line]:
    return [Line(line.number, without_stamp(line.text)) for line in lines]


def _mentions(excerpt: Excerpt, names: Sequence[str]) -> bool:
    """Where a name is not the start of a longer one, as test_add is of test_add_many."""
    text = "\n".join(line.text for line in excerpt.lines)
    return any(name and name in text and re.search(rf"{re.escape(name)}(?!\w)", text) for name in names)
