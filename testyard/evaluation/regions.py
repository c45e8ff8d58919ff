"""REGION: how well predicted spans of code match the true ones. Lines count from 1, and both ends are in."""

import posixpath
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AfterValidator, AliasChoices, BaseModel, BeforeValidator, Field, model_validator

from testyard.evaluation.files import read_record


def _no_truth_value(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("should be a line number")
    return value


LineNumber = Annotated[int, Field(ge=1), BeforeValidator(_no_truth_value)]
InnerPath = Annotated[
    str, Field(min_length=1), AfterValidator(lambda path: posixpath.normpath(path.replace("\\", "/")))
]


class Region(BaseModel, frozen=True):
    path: InnerPath = Field(validation_alias=AliasChoices("path", "file"))
    start: LineNumber = Field(validation_alias=AliasChoices("start", "start_line"))
    end: LineNumber = Field(validation_alias=AliasChoices("end", "end_line"))

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.end < self.start:
            raise ValueError(f"{self.path}: end ({self.end}) comes before start ({self.start})")
        return self

    def __str__(self) -> str:
        return f"{self.path}:{self.start}-{self.end}"


class GroundTruth(BaseModel, frozen=True):
    core_regions: list[Region] = Field(description="What an answer must point at")
    optional_regions: Annotated[list[Region], BeforeValidator(lambda listed: listed or [])] = []

    @model_validator(mode="before")
    @classmethod
    def _nothing_misspelt(cls, data: Any) -> Any:
        """Other keys are let through, since other tools keep their own beside these."""
        for key in data.keys() - cls.model_fields.keys() if isinstance(data, dict) else ():
            if close := get_close_matches(key.lower(), cls.model_fields, n=1, cutoff=0.85):
                raise ValueError(f"unknown key {key!r}; did you mean {close[0]!r}?")
        return data

    @model_validator(mode="after")
    def _has_a_core(self) -> Self:
        if not self.core_regions:
            raise ValueError("core_regions is empty, so there is nothing to recall; add a region")
        return self


@dataclass(frozen=True)
class RegionScores:
    region_recall: float
    region_precision: float
    line_recall: float
    line_precision: float
    file_recall: float
    file_precision: float
    context_efficiency: float


class Lines:
    """A set of lines, as disjoint spans in order, so that a span's length costs nothing."""

    def __init__(self, regions: Iterable[Region]) -> None:
        spans: dict[str, list[tuple[int, int]]] = defaultdict(list)
        for path, start, end in sorted((region.path, region.start, region.end) for region in regions):
            if spans[path] and start <= spans[path][-1][1]:
                start, before = spans[path].pop()
                end = max(end, before)
            spans[path].append((start, end))
        self.spans = dict(spans)
        self.count = sum(end - start + 1 for listed in spans.values() for start, end in listed)

    def touch(self, region: Region) -> bool:
        return any(self._overlaps(region.path, region.start, region.end))

    def shared_with(self, other: Lines) -> int:
        spans = ((path, *span) for path, listed in other.spans.items() for span in listed)
        return sum(sum(self._overlaps(*span)) for span in spans)

    def _overlaps(self, path: str, start: int, end: int) -> Iterable[int]:
        spans = self.spans.get(path, [])
        for index in range(bisect_left(spans, start, key=lambda span: span[1]), len(spans)):
            first, last = spans[index]
            if first > end:
                return
            yield min(last, end) - max(first, start) + 1


def share(part: float, whole: float) -> float:
    """Predicting nothing earns no precision."""
    return part / whole if whole else 0.0


def score_regions(truth: GroundTruth, predicted: Sequence[Region]) -> RegionScores:
    core, found = Lines(truth.core_regions), Lines(predicted)
    relevant = Lines([*truth.core_regions, *truth.optional_regions])
    lines, files = core.shared_with(found), len(core.spans.keys() & found.spans.keys())
    return RegionScores(
        region_recall=share(sum(map(found.touch, truth.core_regions)), len(truth.core_regions)),
        region_precision=share(sum(map(core.touch, predicted)), len(predicted)),
        line_recall=share(lines, core.count),
        line_precision=share(lines, found.count),
        file_recall=share(files, len(core.spans)),
        file_precision=share(files, len(found.spans)),
        context_efficiency=share(sum(map(relevant.touch, predicted)), len(predicted)),
    )


@dataclass(frozen=True)
class RegionDetails:
    found: list[Region]  # core regions, as are `missed`
    missed: list[Region]
    on_core: list[Region]  # predictions, as are the rest
    on_optional: list[Region]
    astray: list[Region]


def explain_regions(truth: GroundTruth, predicted: Sequence[Region]) -> RegionDetails:
    core, optional, found = Lines(truth.core_regions), Lines(truth.optional_regions), Lines(predicted)
    rest = [region for region in predicted if not core.touch(region)]
    return RegionDetails(
        found=[region for region in truth.core_regions if found.touch(region)],
        missed=[region for region in truth.core_regions if not found.touch(region)],
        on_core=[region for region in predicted if core.touch(region)],
        on_optional=[region for region in rest if optional.touch(region)],
        astray=[region for region in rest if not optional.touch(region)],
    )


class _Labelled(BaseModel):
    ground_truth: GroundTruth


class _Located(BaseModel):
    regions: list[Region]


def score_files(case: Path, regions: Path) -> RegionScores:
    return score_regions(read_record(case, _Labelled).ground_truth, read_record(regions, _Located).regions)
