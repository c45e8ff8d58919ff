"""RUBRIC: a weighted tree of what a good answer says. Leaves are scored, and scores roll up by weight."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from pydantic import Field, field_validator

from testyard.core.fields import Section


class Rubric(Section):
    requirement: str = Field(min_length=1, description="With children, the name of a category")
    weight: float = Field(1, allow_inf_nan=False, le=1e9)
    children: list[Rubric] = []

    @field_validator("weight")
    @classmethod
    def _counts(cls, weight: float) -> float:
        if weight <= 0:
            raise ValueError(f"a weight must be above zero, not {weight:g}; remove what should not count")
        return weight


@dataclass(frozen=True)
class Leaf:
    id: str  # its place in the tree, such as 2.1
    requirement: str
    weight: float
    under: list[str]  # its categories, the outermost first


def leaves(rubrics: Sequence[Rubric], prefix: str = "", under: Sequence[str] = ()) -> Iterator[Leaf]:
    for number, node in enumerate(rubrics, 1):
        if node.children:
            yield from leaves(node.children, f"{prefix}{number}.", [*under, node.requirement])
        else:
            yield Leaf(f"{prefix}{number}", node.requirement, node.weight, list(under))


def roll_up(rubrics: Sequence[Rubric], scores: Mapping[str, float], prefix: str = "") -> float | None:
    """A leaf that has no score is left out with its weight, and so is a category that has only such."""
    weighed = [
        (node.weight, score)
        for number, node in enumerate(rubrics, 1)
        if (score := _score(node, scores, f"{prefix}{number}")) is not None
    ]
    return sum(w * score for w, score in weighed) / sum(w for w, _ in weighed) if weighed else None


def rubric_metrics(rubrics: Sequence[Rubric], scores: Mapping[str, float]) -> dict[str, float]:
    metrics = {
        "rubric_score": roll_up(rubrics, scores),
        "rubric_leaf_mean": sum(scores.values()) / len(scores) if scores else None,
        "rubric_coverage": len(scores) / len(list(leaves(rubrics))),
    }
    for number, node in enumerate(rubrics, 1):
        if node.children:
            metrics[f"rubric: {node.requirement}"] = _score(node, scores, str(number))
    return {name: value for name, value in metrics.items() if value is not None}


def _score(node: Rubric, scores: Mapping[str, float], place: str) -> float | None:
    return roll_up(node.children, scores, f"{place}.") if node.children else scores.get(place)
