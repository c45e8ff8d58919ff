"""The ways in which two failures can be alike, each as a matrix over all pairs."""

import math
import re
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence, Set
from itertools import chain, pairwise

import numpy as np
from numpy.typing import NDArray

from failure_analysis.grouping.signatures import Signature, bare_name, steady, unquoted
from failure_analysis.words import NAME, words

Matrix = NDArray[np.float32]

_CALL = re.compile(r"(?<![\w])[^\W\d]\w*+(?=[(=][^=])|(?<=\.)[^\W\d]\w*")
_QUOTED_NAME = re.compile(r"['\"`]([\w.]+)['\"`]")
_SYMBOL = re.compile(r"\w+|[^\w\s]")
_STOCK = re.compile(
    r"\b(?:expect(?:ed)?|actual|received|got|want(?:ed)?|but|was|is|to|be|values?|strictly|deep(?:ly)?|equal"
    r"|not|to(?:Be|Equal|StrictEqual))\b:?",
    re.IGNORECASE,
)
_CROWD = 60


def pair_features(failures: Sequence[Signature]) -> dict[str, Matrix]:
    wording = _wording(failures)
    return wording | _places(failures) | _kinds(failures) | _neighbours(wording)


def _wording(failures: Sequence[Signature]) -> dict[str, Matrix]:
    own = [[frame for frame in each.error.frames if not frame.in_library] for each in failures]
    product = [[frame for frame in frames if not frame.in_test] for frames in own]
    lines = [next((frame.source for frame in reversed(frames) if frame.in_test), "") for frames in own]
    names = [words(bare_name(each.case)) for each in failures]
    messages = [_news(each, each.error.message) for each in failures]
    details = [words(_news(each, " ".join(each.error.detail)[:600])) for each in failures]
    calls = [set(_CALL.findall(each.error.source)) for each in failures]
    culprits = [
        words(" ".join(f"{frame.file} {frame.function} {frame.source}" for frame in frames[:2]))
        for frames in product
    ]
    subjects = [
        name | words(f"{line} {each.case.classname.rpartition('.')[2]}")
        for name, line, each in zip(names, lines, failures, strict=True)
    ]
    everything = [
        subject | words(f"{message} {' '.join(called)}") | detail | culprit
        for subject, message, called, detail, culprit in zip(
            subjects, messages, calls, details, culprits, strict=True
        )
    ]
    return {
        "test name": _cosine(names),
        "message": _cosine([words(message) for message in messages]),
        "message shape": _cosine([_pairs(unquoted(message)) for message in messages]),
        "message skeleton": _cosine([_pairs(NAME.sub("x", unquoted(message))) for message in messages]),
        "named values": _cosine([set(_QUOTED_NAME.findall(each.error.message)) for each in failures]),
        "detail": _cosine(details),
        "checked calls": _cosine(
            [_checked_calls(each, line) for each, line in zip(failures, lines, strict=True)]
        ),
        "inputs": _cosine([words(f"{each.case.name} {each.error.source[-1200:]}") for each in failures]),
        "failing line": _cosine([_pairs(line) for line in lines]),
        "calls": _cosine(calls),
        "stack": _cosine([{(frame.file, frame.function) for frame in frames} for frames in product]),
        "stack top": _cosine([{(frame.file, frame.line) for frame in frames[:3]} for frames in product]),
        "culprit": _cosine(culprits),
        "subject": _cosine([subject | culprit for subject, culprit in zip(subjects, culprits, strict=True)]),
        "everything": _cosine(everything),
    }


def _places(failures: Sequence[Signature]) -> dict[str, Matrix]:
    # A runner's own files, such as tape's `test.js`, can be named like tests.
    own = [[frame for frame in each.error.frames if not frame.in_library] for each in failures]
    tests = [next((frame for frame in reversed(frames) if frame.in_test), None) for frames in own]
    # Unrelated checks all end in the same helper.
    sites = [
        test if test and each.is_check else each.site for test, each in zip(tests, failures, strict=True)
    ]
    files = [
        test.path if test else each.case.file or each.case.classname
        for test, each in zip(tests, failures, strict=True)
    ]
    same_file, same_test_file = _same(site and site.path for site in sites), _same(files)
    same_line = _same(site and site[:2] for site in sites)
    crashes = np.array([bool(site and not site.in_test) for site in sites], np.float32)
    order = [
        (file, test.line if test else 0, each.case.id)
        for file, test, each in zip(files, tests, failures, strict=True)
    ]
    places = {key: place for place, key in enumerate(sorted(set(order)))}
    return {
        "same line": same_line,
        "same function": _same(site and site.function and (site.path, site.function) for site in sites),
        "same file": same_file,
        "other crash": np.outer(crashes, crashes) * (1 - same_line),
        "near line": same_file * _near([site.line if site else 0 for site in sites], 25),
        "same test": _same((each.case.classname, bare_name(each.case)) for each in failures),
        "same test name": _same(bare_name(each.case) for each in failures),
        "same class": _same(each.case.classname for each in failures),
        "same test file": same_test_file,
        "near test": same_test_file
        * _near([test.line if test else i * 1000 for i, test in enumerate(tests)], 40),
        "next test": same_test_file * _near([places[key] for key in order], 2),
    }


def _kinds(failures: Sequence[Signature]) -> dict[str, Matrix]:
    checks = np.array([each.is_check for each in failures], np.float32)
    crashes = np.array([bool(each.site and not each.site.in_test) for each in failures], np.float32)
    listed = np.array([bool(each.error.source) for each in failures], np.float32)
    kinds = [
        "check" if each.is_check and "Assert" in (each.error.kind or "Assert") else each.error.kind
        for each in failures
    ]
    same_error = _same(steady(str(each.error)) for each in failures)
    same_shape = _same(unquoted(steady(str(each.error))) for each in failures)
    both_checks, both_crashes = np.outer(checks, checks), np.outer(crashes, crashes)
    return {
        "same kind": _same(kinds),
        "same error": same_error * (1 - both_checks),
        "same error shape": same_shape * (1 - both_checks),
        "other name": (same_shape - same_error) * (1 - both_checks),
        "same check": same_error * both_checks,
        "same check shape": same_shape * both_checks,
        "both checks": both_checks,
        "no checks": np.outer(1 - checks, 1 - checks),
        "both crashes": both_crashes,
        "no crashes": np.outer(1 - crashes, 1 - crashes),
        "both listed": np.outer(listed, listed),
    }


def _neighbours(wording: dict[str, Matrix]) -> dict[str, Matrix]:
    """A failure with no close neighbour is likely a cause of its own, and a crowd of them one cause."""
    alike = (wording["everything"] + wording["subject"] + wording["message shape"]) / 3
    np.fill_diagonal(alike, 0)
    nearest = alike.max(axis=1)
    crowd = np.log1p(np.minimum((alike > 0.15).sum(axis=1), _CROWD)).astype(np.float32) / 4
    profile = alike + np.diag(nearest)
    profile /= np.linalg.norm(profile, axis=1, keepdims=True) + 1e-6
    return {
        "shared neighbours": profile @ profile.T,
        "to the nearer": alike / (np.maximum.outer(nearest, nearest) + 0.05),
        "to the farther": alike / (np.minimum.outer(nearest, nearest) + 0.05),
        "lonelier": np.minimum.outer(nearest, nearest),
        "smaller crowd": np.minimum.outer(crowd, crowd),
        "larger crowd": np.maximum.outer(crowd, crowd),
    }


def _news(failure: Signature, text: str) -> str:
    """Without the stock words of assertion libraries. pytest, which lists the source, has none."""
    return steady(_STOCK.sub("", text) if failure.is_check and not failure.error.source else text)


def _checked_calls(failure: Signature, line: str) -> set[str]:
    """What the failing line calls, and what pytest says gave the wrong value."""
    explained = " ".join(each for each in failure.error.detail if " where " in each)
    return set(_CALL.findall(f"{line} {unquoted(explained)}"))


def _pairs(text: str) -> set[tuple[str, str]]:
    return set(pairwise(["", *_SYMBOL.findall(text[:300])]))


def _cosine(bags: Sequence[Set[Hashable]]) -> Matrix:
    """Each term weighs more the fewer failures have it."""
    counts = Counter(chain.from_iterable(bags))
    columns = {
        term: column for column, term in enumerate(term for term, count in counts.items() if count > 1)
    }
    weights = np.log1p(len(bags) / np.array([counts[term] for term in columns], np.float32))
    vectors = np.zeros((len(bags), len(columns) + 1), np.float32)
    rows = np.repeat(np.arange(len(bags)), [len(bag) for bag in bags])
    vectors[rows, [columns.get(term, -1) for bag in bags for term in bag]] = 1
    shared = vectors[:, :-1]
    unshared = np.array([len(bag) for bag in bags], np.float32) - shared.sum(axis=1)
    shared *= weights
    lengths = np.sqrt((shared**2).sum(axis=1) + unshared * math.log1p(len(bags)) ** 2) + 1e-6
    shared /= lengths[:, None]
    return shared @ shared.T


def _same(values: Iterable[Hashable]) -> Matrix:
    """A missing value equals nothing."""
    codes: dict[Hashable, int] = {}
    coded = [codes.setdefault(value, i) if value else -1 - i for i, value in enumerate(values)]
    return np.asarray(np.equal.outer(coded, coded), np.float32)


def _near(positions: Sequence[int], scale: float) -> Matrix:
    points = np.array(positions, np.float32)
    return np.asarray(scale / (scale + np.abs(np.subtract.outer(points, points))), np.float32)
