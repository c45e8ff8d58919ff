"""Pairs of failures that stay apart however alike they look.

The network learned from planted bugs in small suites. These rules hold where it has seen nothing: outages,
error codes, failures with no stack, and suites whose tests all look the same.
"""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from failure_analysis.grouping.features import Matrix
from failure_analysis.grouping.signatures import Signature, error_codes

Pairs = NDArray[np.bool_]

_MANY = 8


def apart(failures: Sequence[Signature], sizes: Sequence[int], features: dict[str, Matrix]) -> Pairs:
    same_shape = (features["same error shape"] + features["same check shape"]) > 0
    rules = [
        different_codes(failures),
        _too_little_to_go_on(failures, features, same_shape),
        _different_errors(failures, features, same_shape),
        _different_outbreaks(failures, sizes, features, same_shape),
    ]
    found: Pairs = np.logical_or.reduce(rules)
    return found


def _too_little_to_go_on(
    failures: Sequence[Signature], features: dict[str, Matrix], same_shape: Pairs
) -> Pairs:
    stackless = _either(not each.site for each in failures)
    silent = _either(not each.site and (not each.error.message or each.is_vague) for each in failures)
    other_test = features["same test"] == 0
    found: Pairs = other_test & (silent | (stackless & ~same_shape))
    return found


def different_codes(failures: Sequence[Signature]) -> Pairs:
    codes = np.array(
        ["" if each.is_check else " ".join(error_codes(each.error.message)) for each in failures]
    )
    found: Pairs = ~_either(codes == "") & (codes[:, None] != codes)
    return found


def _different_errors(failures: Sequence[Signature], features: dict[str, Matrix], same_shape: Pairs) -> Pairs:
    errors = (features["no checks"] > 0) & ~same_shape
    other_words = errors & (features["same kind"] > 0) & (features["message"] < 0.05)
    strangers = errors & (features["stack"] + features["same file"] == 0) & (features["message"] < 0.3)
    untyped = errors & _either(not each.error.kind for each in failures) & (features["same line"] == 0)
    one_error = (features["same error"] > 0) & ~_either(not each.error.message for each in failures)
    elsewhere = (features["other crash"] > 0) & (features["same function"] == 0) & ~one_error
    found: Pairs = other_words | strangers | untyped | elsewhere
    return found


def _different_outbreaks(
    failures: Sequence[Signature], sizes: Sequence[int], features: dict[str, Matrix], same_shape: Pairs
) -> Pairs:
    """Two errors that each fail many tests, and share neither words nor code, are two causes."""
    many = same_shape @ np.array(sizes) >= _MANY
    worded = np.array([not each.error.message.startswith(("assert ", "DID NOT RAISE")) for each in failures])
    unrelated = (features["message"] < 0.5) & (features["stack top"] == 0)
    found: Pairs = np.outer(many, many) & _either(worded) & ~same_shape & unrelated
    return found


def _either(flags: Iterable[bool]) -> Pairs:
    column = np.array(list(flags))
    either: Pairs = np.logical_or.outer(column, column)
    return either
