"""Arithmetic on columns, which hold one value for each line of a log."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Column = NDArray[Any]

FAR = 2000


def shifted(values: Column, by: int) -> Column:
    """Each line gets the value of the line `by` above it."""
    return np.pad(values, abs(by))[abs(by) - by :][: len(values)]


def since(marks: Column) -> Column:
    """The distance up to the nearest marked line."""
    index = np.arange(len(marks))
    return np.minimum(index - np.maximum.accumulate(np.where(marks, index, -FAR)), FAR)


def until(marks: Column) -> Column:
    return since(marks[::-1])[::-1]


def above(values: Column, reach: int) -> Column:
    """The sum over the `reach` lines above."""
    total = np.cumsum(values, dtype=float)
    return np.asarray(shifted(total, 1) - shifted(total, reach + 1)).round(5)


def below(values: Column, reach: int) -> Column:
    return above(values[::-1], reach)[::-1]


def group_max(values: Column, groups: Column) -> Column:
    top = np.zeros(groups.max() + 1)
    np.maximum.at(top, groups, values.astype(float))
    return top[groups]


def group_sum(values: Column, groups: Column) -> Column:
    return np.bincount(groups, values)[groups]
