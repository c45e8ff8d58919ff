"""Maps the names in a report to the ids that the suite's runner takes."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence

from testyard.suites.runners import RUNNERS
from testyard.suites.runners.pytest_plugin import scopes
from testyard.suites.runners.runner import Named

EXIT_STATUS = "[exit status]"
_FIELD = re.compile(r"\{(\w*)\}")


def check_pattern(pattern: str) -> str:
    fields = set(_FIELD.findall(pattern))
    if pattern not in RUNNERS and not (fields and fields <= {"classname", "name", "file"}):
        raise ValueError(
            "write a runner's name, such as pytest, or a pattern made of {classname}, {name} and {file}"
        )
    return pattern


def runner_id(pattern: str, case: Named) -> str:
    if case.name.endswith(EXIT_STATUS):
        return EXIT_STATUS
    if runner := RUNNERS.get(pattern):
        return runner.test_id(case)
    return _FIELD.sub(lambda field: getattr(case, field[1]) or "", pattern).removeprefix("::")


def is_stand_in(test: str) -> bool:
    """Whether the id is of a result that no test gave, so that only the whole suite can give it again."""
    return test in (EXIT_STATUS, "[build failed]", "[setup failed]", "[package failed]")


def without_result(pattern: str, requested: Iterable[str], cases: Iterable[Named]) -> list[str]:
    """The requested ids (of tests, classes or files) that no case answers."""
    spell = _spelling(pattern)
    answered: set[str] = set()
    for case in cases:
        answered |= scopes(spell(runner_id(pattern, case)))
        answered.add(spell(case.file or ""))
    return [test for test in requested if spell(test) not in answered and not is_stand_in(test)]


def unasked[Each: Named](pattern: str, requested: Iterable[str], cases: Iterable[Each]) -> list[Each]:
    """The cases that no requested id covers."""
    spell = _spelling(pattern)
    wanted = set(map(spell, requested))
    return [
        case
        for case in cases
        if wanted.isdisjoint({*scopes(spell(runner_id(pattern, case))), spell(case.file or "")})
    ]


def unreported(
    pattern: str, listed: list[str], requested: list[str] | None, cases: Sequence[Named]
) -> list[str]:
    """The listed tests that were to run and have no result. An id that two packages share needs two."""
    spell = _spelling(pattern)
    wanted = set(map(spell, requested or ()))
    due = [test for test in listed if not wanted or not wanted.isdisjoint(scopes(spell(test)))]
    if pattern not in RUNNERS:
        return without_result(pattern, dict.fromkeys(due), cases)
    answers = Counter(
        test for test, _ in {(spell(runner_id(pattern, case)), case.classname) for case in cases}
    )
    counts = Counter(due)
    return [test for test in counts if answers[spell(test)] < counts[test]]


def _spelling(pattern: str) -> Callable[[str], str]:
    return RUNNERS[pattern].spelled if pattern in RUNNERS else str
