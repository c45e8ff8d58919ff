"""Say in one sentence, which can be checked against the diff, why a commit is suspected."""

import re
from collections.abc import Collection, Sequence

from failure_analysis.suspects.changes import Changes
from failure_analysis.suspects.clues import Clues
from failure_analysis.suspects.history import Spot
from failure_analysis.suspects.leads import OF_TESTS, Lead
from failure_analysis.suspects.tree import Role
from failure_analysis.words import NAME

# The most telling come first.
_LINKS = {
    "stack line": "{path}:{line}{within}, which the failure's trace names",
    "stack function": "{about}, which the failure's trace passes through",
    "failing line": "{path}:{line}, where a test fails",
    "test": "a failing test in {path}",
    "test data": "{path}, which a failing test or its output names",
    "quoted": "{place}, where it has the failure's words “{about}”",
    "stack file": "{place}, a file that the failure's trace names",
    "called": "{place}, a name that a failing test uses",
    "namesake": "{place}, a file named like {about}, where a test fails",
    "imported": "{place}, a file named in the imports of {about}, where a test fails",
}
_WITH = "with a failing test or its error"
_STRONG = 0.3
_COMMON = re.compile(
    r"..|the|and|for|not|was|but|got|with|from|that|this|self|true|false|none|null|nil|err(or)?|return|const"
    r"|var|let|new|func(tion)?|def|else|expected|actual|assert|test|should|equal|int|void|string|value",
    re.IGNORECASE,
)


class Reasons:
    def __init__(self, changes: Changes, clues: Sequence[Clues], broke_before: Collection[str]) -> None:
        self._changes, self._clues, self._broke_before = changes, clues, broke_before
        leads = [
            lead for each in clues for lead in changes.signals.leads.of(each) if lead.strength >= _STRONG
        ]
        self._leads = sorted(leads, key=lambda lead: ([*_LINKS].index(lead.kind), -lead.strength))
        self._said = {name for each in clues for name in NAME.findall(f"{each.name} {each.error}")}
        self._used = {name for each in clues if each.test for name in NAME.findall(each.test.text)}

    def of(self, spot: Spot) -> tuple[str, int]:
        """The sentence, and the line of the spot that it points at."""
        lead = next((lead for lead in self._leads if spot.number in lead.spots), None)
        shared = self._shared(spot, " ".join(spot.text.values()))
        telling = [lead.about] if lead and lead.kind == "quoted" else shared
        line = (
            lead.line if lead and lead.line else max(spot.text, key=lambda at: _count(telling, spot.text[at]))
        )
        link = _link(lead, spot) if lead else self._weak_link(spot, shared)
        sentence = self._deed(spot, line) + (link or spot.place)
        if besides := self._besides(spot):
            return f"{sentence}{',' * bool(link)} and {besides}.", line
        if link:
            return f"{sentence}.", line
        if named := self._shared(spot, self._changes.commits[spot.commit].message):
            return f"{sentence}, and its message shares {_quoted(named)} {_WITH}.", line
        return f"{sentence}, though nothing in the failure points straight at that.", line

    def _deed(self, spot: Spot, line: int) -> str:
        if self._changes.commits[spot.commit].dropped:
            return "The bad revision no longer has this commit, which changed "
        if spot.path in self._changes.submodules:
            return "It moved the submodule "
        if spot.marks[line].edit.path != spot.path:
            return f"It changed lines of {spot.marks[line].edit.path} that are now part of "
        return "It changed "

    def _weak_link(self, spot: Spot, shared: list[str]) -> str:
        if shared and spot.role is not Role.TEST:
            return f"{spot.place}, in lines that share {_quoted(shared)} {_WITH}"
        calls = self._changes.signals.calls
        for test in (each.test for each in self._clues[:3] if each.test and spot.role is Role.PRODUCT):
            steps, starts = self._changes.signals.calls.reach(test.names)
            if steps[spot.number] > 1:
                return (
                    f"{spot.place}, which a failing test may reach through {calls.names[starts[spot.number]]}"
                )
        return ""

    def _besides(self, spot: Spot) -> str:
        own = {other.number for other in self._changes.by_commit[spot.commit] if other.fresh}
        for lead in self._leads if spot.role is not Role.TEST else ():
            if lead.kind in OF_TESTS and not own.isdisjoint(lead.spots):
                return "it also changed " + (
                    "a failing test's data" if lead.kind == "test data" else "a failing test"
                )
        if spot.path in self._broke_before:
            return "a commit that changed this file has broken these tests before"
        return ""

    def _shared(self, spot: Spot, text: str) -> list[str]:
        """The names in the text that the failure has too, rarest first."""
        index = self._changes.signals.indexes["code"]
        names = {name for name in NAME.findall(text) if not _COMMON.fullmatch(name)}
        found = names & self._said or {name for name in names & self._used if len(name) > 5}
        return sorted(found, key=lambda name: (-index.posting(name.lower())[1], -len(name), name))[:2]


def _link(lead: Lead, spot: Spot) -> str:
    within = f" in {spot.blocks[-1].name}" if spot.blocks else ""
    words = {"path": spot.path, "place": spot.place, "line": lead.line, "about": lead.about, "within": within}
    return _LINKS[lead.kind].format_map(words)


def _count(names: list[str], text: str) -> int:
    return sum(name in text for name in names)


def _quoted(names: list[str]) -> str:
    return " and ".join(f"“{name}”" for name in names)
