"""A codemap in the making. Each edit is checked and saved, so that a run cut short still leaves a map."""

import re
from pathlib import Path

from pydantic import BaseModel

from diagnosis_agent import run_folder
from diagnosis_agent.code.contract import Briefing
from diagnosis_agent.code.reading import relative
from diagnosis_agent.codemap.codemap import Codemap, CodeTrace, Guide, Id, Link, Location, Place, Prose, Title
from diagnosis_agent.locate.ranking import locate
from diagnosis_agent.tools import Refusal
from testyard_base.tree_search import count_lines, read_lines, regular_file

MAX_TRACES, MAX_LOCATIONS, MAX_SPAN = 12, 100, 200
_SHOWN_LINES = 12
_CITATION = re.compile(r"(?<![\w\]`])\[(\d+[a-z])\]")


class PutTrace(Guide):
    id: Id
    title: Title


class PutLocation(Place):
    trace: Id


class Remove(BaseModel):
    id: Id


class Conclude(BaseModel):
    title: Title
    summary: Prose


class Draft:
    def __init__(self, tree: Path, run: run_folder.RunFolder, briefing: Briefing) -> None:
        self._tree, self._file = tree.resolve(), run.ending.with_name("codemap.json")
        title = briefing.request.strip().partition("\n")[0][:200]
        self.map = Codemap(question=briefing.request, commit=briefing.commit, title=title)

    def put_trace(self, edit: PutTrace) -> str:
        guide = Guide(motivation=edit.motivation, details=edit.details)
        if trace := self._trace(edit.id):
            trace.title, trace.guide = edit.title, guide
        elif len(self.map.traces) >= MAX_TRACES:
            raise Refusal(f"A map has at most {MAX_TRACES} traces.")
        else:
            self.map.traces.append(CodeTrace(id=edit.id, title=edit.title, guide=guide))
        return self._saved()

    def put_location(self, edit: PutLocation) -> str:
        if (trace := self._trace(edit.trace)) is None:
            raise Refusal(f"There is no trace {edit.trace}. Add it first.")
        location = self._checked(edit)
        ids = [other.id for other in trace.locations]
        if edit.id in ids:
            trace.locations[ids.index(edit.id)] = location
        elif edit.id in self._ids():
            raise Refusal(f"{edit.id} belongs to another trace. Choose another id.")
        elif len(self._ids()) >= MAX_LOCATIONS:
            raise Refusal(f"A map has at most {MAX_LOCATIONS} locations.")
        else:
            trace.locations.append(location)
        return f"{self._saved()} It begins:\n{location.code}"

    def link(self, edit: Link) -> str:
        if missing := {edit.source, edit.target} - self._ids():
            raise Refusal(f"There is no location {min(missing)}.")
        others = [k for k in self.map.links if (k.source, k.target) != (edit.source, edit.target)]
        self.map.links = [*others, edit]
        return self._saved()

    def remove(self, edit: Remove) -> str:
        if edit.id not in self._ids() and not self._trace(edit.id):
            raise Refusal(f"There is no trace or location {edit.id}.")
        self.map.traces = [trace for trace in self.map.traces if trace.id != edit.id]
        for trace in self.map.traces:
            trace.locations = [location for location in trace.locations if location.id != edit.id]
        self.map.links = [link for link in self.map.links if {link.source, link.target} <= self._ids()]
        return self._saved()

    def conclude(self, edit: Conclude) -> None:
        traces = self.map.traces
        if not traces or not all(t.locations and t.guide.motivation and t.guide.details for t in traces):
            raise Refusal("A map needs a trace, and each trace a location, a motivation and details.")
        prose = " ".join([edit.summary, *(f"{t.guide.motivation} {t.guide.details}" for t in traces)])
        if unknown := set(_CITATION.findall(prose)) - self._ids():
            raise Refusal(f"The text cites [{min(unknown)}], which is no location.")
        self.map.title, self.map.summary, self.map.complete = edit.title, edit.summary, True
        self._saved()

    def fill_from_locate(self) -> None:
        """The map that can be made without a model: likely places, and no account of them."""
        self.put_trace(PutTrace(id="1", title="Likely places"))
        for letter, at in zip("abcdefghij", locate(self._tree, self.map.question), strict=False):
            title = (at.name or at.path)[-200:]
            self.put_location(
                PutLocation(trace="1", id=f"1{letter}", path=at.path, start=at.start, end=at.end, title=title)
            )
        self.map.summary = "No model explored the code. These places are ranked by their words and names."
        self.map.complete = True

    def _checked(self, place: Place) -> Location:
        path = regular_file(self._tree, relative(place.path)).relative_to(self._tree).as_posix()
        if path.startswith(".git/"):
            raise Refusal(f"{path} is no part of the commit.")
        if not place.start <= place.end <= (length := count_lines(self._tree, path)):
            raise Refusal(f"{path} has {length} lines, so {place.start}-{place.end} is not in it.")
        if place.end - place.start >= MAX_SPAN:
            raise Refusal(f"Point at no more than {MAX_SPAN} lines.")
        lines = read_lines(
            self._tree, path, place.start, min(place.end, place.start + _SHOWN_LINES - 1)
        ).lines
        return Location(**place.model_dump() | {"path": path}, code="\n".join(line.text for line in lines))

    def _trace(self, trace_id: str) -> CodeTrace | None:
        return next((trace for trace in self.map.traces if trace.id == trace_id), None)

    def _ids(self) -> set[str]:
        return {location.id for location in self.map.locations()}

    def _saved(self) -> str:
        run_folder.replace(self._file, self.map)
        return f"Saved. The map has {len(self.map.traces)} traces and {len(self._ids())} locations."
