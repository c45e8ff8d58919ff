"""Say, in words that can be checked against the failures, why a group's members match."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import partial

from failure_analysis.attribution.of_tests import is_victim
from failure_analysis.crashes.crash import ASSERTION, Crash
from failure_analysis.grouping.signatures import Signature, bare_name, steady, unquoted
from failure_analysis.grouping.templates import templates

JOINED = " Failures of other batches that are much like these have joined it."
_READ = 40


def explain(lead: Signature, members: Sequence[Signature]) -> str:
    if lead.crash:
        return _of_crash(lead.crash, members)
    if lead.of_batch:
        return "The batch failed as a whole. Others that end with the same cause join it."
    where = f" at {lead.place}" if lead.place else ""
    if all(member.key == lead.key for member in members):
        return f"Members have the same primary error{where}, numbers and addresses aside."
    sample = members[:: math.ceil(len(members) / _READ)]
    error = partial(_error, shapes=templates(steady(member.line) for member in sample))
    traits: list[Callable[[Signature], Iterable[str]]] = [_place, error, _stack, _test, _class]
    facts = []
    for trait in traits:
        for fact, count in Counter(fact for member in sample for fact in trait(member)).most_common(1):
            if count > 1 and count * 3 >= len(sample):
                most = "most" if count * 2 > len(sample) else "several"
                facts.append(f"{'all' if count == len(members) else most} {fact}")
    shared = "; ".join(facts[:3]) or "their names, messages or calls are related"
    return f"Members are judged alike by their primary errors: {shared}."


def _of_crash(crash: Crash, members: Sequence[Signature]) -> str:
    if not crash.identity:
        return "No stack shows where it happened, so it is known by its test alone."
    if crash.is_hang:
        return "Members are the same test, stuck in the same function."
    victims = any(is_victim(member.case.text) for member in members)
    same = "fail the same assertion" if crash.kind == ASSERTION else "end in the same kind of crash"
    frames = crash.identity[1:] if crash.kind != ASSERTION and crash.site else ()
    where = f" in {', called from '.join(frames)}" if frames else ""
    return f"Members {same}{where}{', or only met the process that it killed' * victims}."


def _place(failure: Signature) -> list[str]:
    return [f"fail at {failure.place}"] if failure.place else []


def _error(failure: Signature, shapes: dict[str, str]) -> list[str]:
    shape = re.sub(r"\b0\b", "N", unquoted(shapes[steady(failure.line)])).replace("''", "…")
    return [f"say “{shape[:80]}”"]


def _stack(failure: Signature) -> list[str]:
    frames = [
        frame for frame in failure.error.frames if frame.function and not (frame.in_library or frame.in_test)
    ]
    return list(dict.fromkeys(f"pass through {frame.function} in {frame.file}" for frame in frames))


def _test(failure: Signature) -> list[str]:
    return [f"are cases of {bare_name(failure.case)[:80]}"]


def _class(failure: Signature) -> list[str]:
    return [f"are in {failure.case.classname[:80]}"] if failure.case.classname else []
