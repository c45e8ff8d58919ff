"""Give each crash that a batch's logs and cores show to the test that it ended, and to its victims."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, groupby, pairwise, permutations

from failure_analysis.attribution.of_tests import crash_of, name_of_test, with_crash
from failure_analysis.crashes.crash import DEATH, HANG, Crash
from failure_analysis.crashes.reading import can_be_same, is_same, joined
from failure_analysis.reports.cases import Case, Status
from failure_analysis.stacks.tracebacks import read_errors

_DEAD_SERVER = re.compile(
    r"(?i)connection (?:was )?(?:refused|reset|closed|lost|aborted|terminated)|ECONN(?:REFUSED|RESET)|EPIPE"
    r"|broken pipe|(?:closed|lost) (?:the )?connection|connection to (?:the )?server.{0,200} (?:lost|failed)"
    r"|(?:can't|cannot|could not|couldn't|failed to|unable to) connect|I/O error reading|unexpected EOF"
    r"|has gone away|socket hang up|in recovery mode|crash of another server|not yet accepting connections"
    r"|Connection(?:Refused|Reset)?Error|ConnectException|RemoteDisconnected|got: undef\b|empty reply"
)
_REFUSED = re.compile(r"(?i)refused|(?:not|n't|to) connect")
_FLOOD, _PERMUTED = 8, 6
_MOST = 2000  # failures that are looked at one by one


@dataclass
class _Failed:
    index: int
    case: Case
    own: Crash | None  # as its text tells it
    found: Crash | None = None
    victim: bool = False

    @property
    def crash(self) -> Crash | None:
        return self.found or self.own


def attribute(
    cases: Sequence[Case], found: Sequence[Crash] = (), *, timed_out: bool = False
) -> tuple[list[Case], list[Crash]]:
    """The cases with the crashes noted in their texts, and the crashes that belong to none of them."""
    failed = [_Failed(at, case, crash_of(case)) for at, case in enumerate(cases) if case.red]
    if not found and not any(each.own for each in failed):
        return list(cases), []
    if timed_out or any(crash.is_hang and crash.site for crash in found):
        for each in [each for each in failed if each.own and each.own.kind == DEATH][-1:]:
            each.found = each.own and replace(each.own, kind=HANG)  # it did not die, but was stopped
    passed = {name for case in cases if not case.red for name in _names(case)} if found else set()
    passed.difference_update(*(_names(each.case) for each in failed))
    loose = [crash for crash in found if not _claim(failed[:_MOST], crash)]
    loose = distinct(_in_order(failed, [crash for crash in loose if crash.test not in passed]))
    loose = _find_victims(failed, loose, cases)
    _gather_floods(failed)
    noted = list(cases)
    for each in failed:
        if each.found and each.found != each.own:
            noted[each.index] = with_crash(each.case, each.found, victim=each.victim)
    return noted, [crash for crash in loose if crash.identity or crash.is_hang]


def distinct(crashes: Iterable[Crash]) -> list[Crash]:
    """Each fault once, with the best that its reports give together."""
    kept: list[Crash] = []
    for crash in crashes:
        for at, other in enumerate(kept):
            if _is_one(other, crash) or _is_one(crash, other):
                kept[at] = joined(other, crash) if _is_one(other, crash) else joined(crash, other)
                break
        else:
            kept.append(crash)
    return kept


def _is_one(told: Crash, other: Crash) -> bool:
    same_process = told.pid and told.pid == other.pid and not (told.site and other.site)
    return is_same(told, other) or bool(same_process and can_be_same(told, other))


def _claim(failed: list[_Failed], crash: Crash) -> bool:
    """Gives the crash to the tests whose output tells of it or, failing that, to the one that it names."""
    takers = [each for each in failed if each.crash and _is_one(each.crash, crash)]
    takers += [
        each for each in failed if not (each.crash and each.crash.site) and _is_named(each.case, crash)
    ]
    for each in takers:
        _give(each, crash)
    return bool(takers)


def _give(failed: _Failed, crash: Crash) -> None:
    told = failed.crash
    if told and not crash.is_hang and can_be_same(told, crash):
        failed.found = joined(told, crash)
    else:  # a harness aborts a stuck program to learn where it was
        kind = HANG if told and told.is_hang and not crash.is_hang else crash.kind
        failed.found = replace(crash, kind=kind, test=told.test if told else name_of_test(failed.case))


def _names(case: Case) -> set[str]:
    return {case.name, f"{case.classname}.{case.name}"}


def _is_named(case: Case, crash: Crash) -> bool:
    """By the heading above it, its command line, or a function that a framework named after the test."""
    names = _names(case)
    words = {word.rpartition("=")[2].rpartition("/")[2] for word in crash.command.split()}
    if crash.test in names or not names.isdisjoint(words):
        return True
    spellings = {re.sub(r"\W", "_", re.sub(r"^\w+/|/\d+", "", name)) for name in names}
    functions = (frame.function.removesuffix("_Test::TestBody").rpartition("::")[2] for frame in crash.frames)
    return any(
        name in spellings or ("test_" in name and name.partition("test_")[2] in spellings)
        for name, frame in zip(functions, crash.frames, strict=True)
        if "test" in f"{frame.function} {frame.path}".lower()
    )


def _in_order(failed: list[_Failed], loose: list[Crash]) -> list[Crash]:
    """Pairs the tests that died unexplained with the crashes that are left over, where that is safe."""
    unplaced = [(each, each.crash) for each in failed if each.crash and not each.crash.site]
    placed = [crash for crash in loose if crash.site]
    # Only the last was still stuck when the stacks were taken.
    stuck = [each for each, told in unplaced if told.is_hang][-1:]
    pairs = list(zip(stuck, [crash for crash in placed if crash.is_hang], strict=False))
    dead = [(each, told) for each, told in unplaced if not told.is_hang]
    cores = [crash for crash in placed if not crash.is_hang]
    if len(dead) != len(cores) and len(distinct(cores)) == 1 and len(dead) < 2 * len(cores):
        cores = cores[:1] * len(dead)  # a few were overwritten, or told twice, and all the rest are alike
    matches = list(zip(dead, _aligned([each.case for each, _ in dead], cores), strict=False))
    if len(dead) == len(cores) and all(can_be_same(told, core) for (_, told), core in matches):
        pairs += [(each, core) for (each, _), core in matches]
    for each, crash in pairs:
        _give(each, crash)
    given = {crash.identity for _, crash in pairs}
    return [crash for crash in loose if crash.identity not in given]


def _aligned(cases: Sequence[Case], crashes: Sequence[Crash]) -> Sequence[Crash]:
    """The crashes in order of time, unless names show that the reports list the tests in another order."""
    if not 1 < len(cases) == len(crashes) <= _PERMUTED:
        return crashes
    tests = [_words(case.id) for case in cases]
    code = [
        _words(" ".join(f"{frame.file} {frame.function}" for frame in each.frames[:3])) for each in crashes
    ]
    common = set.intersection(*code)
    orders = permutations(range(len(crashes)))
    best = max(
        orders, key=lambda order: sum(bool(tests[at] & code[one] - common) for at, one in enumerate(order))
    )
    return [crashes[one] for one in best]


def _words(text: str) -> set[str]:
    return {word.lower()[:6] for word in re.findall(r"[A-Z]?[a-z]{3,}|[A-Z]{4,}", text)} - {"test", "tests"}


def _gather_floods(failed: list[_Failed]) -> None:
    """When many tests die alike and too fast to keep their cores, a cluster for each would help nobody."""
    kinds = defaultdict(list)
    for each in failed:
        if each.crash and not (each.crash.identity or each.victim):
            kinds[each.crash.kind].append((each, each.crash))
    for dead in kinds.values():
        for each, crash in dead if len(dead) >= _FLOOD else ():
            each.found = replace(crash, test=f"{dead[0][1].test} and many other tests")


def _find_victims(failed: list[_Failed], loose: list[Crash], cases: Sequence[Case]) -> list[Crash]:
    """A test that met a dead server belongs to the nearest crash of a server. Returns those still loose."""
    victims = [each for each in failed if not each.crash and met_dead_server(_first_error(each.case))]
    holders = [
        each
        for each in failed
        if each.crash and not each.crash.is_hang and _DEAD_SERVER.search(each.case.message + each.case.text)
    ]
    crashes = [crash for crash in loose if not crash.is_hang]
    crashes = [crash for crash in crashes if crash.identity] or crashes[:1]
    orphans = []
    for each in victims:
        kin = [holder for holder in holders if holder.case.classname == each.case.classname]
        earlier = [holder for holder in holders if holder.index < each.index and not crashes]
        if holder := min(kin or earlier, key=lambda one: abs(one.index - each.index), default=None):
            each.found, each.victim = holder.crash, True
        else:
            orphans.append(each)
    outages = next((each for each in _outages(orphans, cases) if len(each) == len(crashes)), [])
    for outage, crash in zip(outages, _aligned([each[0].case for each in outages], crashes), strict=False):
        for each in outage:
            each.found, each.victim = replace(crash, test=crash.test or name_of_test(outage[0].case)), True
    return [crash for crash in loose if not (outages and crash in crashes)]


def _outages(victims: list[_Failed], cases: Sequence[Case]) -> Iterator[list[list[_Failed]]]:
    """The victims split wherever the server must have been up again, and then wherever it may have been."""
    refused = [bool(_REFUSED.search(_first_error(each.case))) for each in victims]
    reconnected = list(accumulate(before and not now for before, now in pairwise([False, *refused])))
    passes = list(accumulate(case.status is Status.PASSED for case in cases)) if victims else []
    classes = [each.case.classname for each in victims]
    for hint in ([0] * len(victims), classes, [passes[each.index] for each in victims]):
        runs = groupby(zip(reconnected, hint, victims, strict=True), key=lambda each: each[:2])
        yield [[victim for *_, victim in run] for _, run in runs]


def met_dead_server(error: str) -> bool:
    return bool(_DEAD_SERVER.search(error))


def _first_error(case: Case) -> str:
    """A test that got a wrong result before the server died is no mere victim."""
    error = read_errors(case.message, case.text)[0]
    opening = [] if len(error.frames) > 1 else case.text[:400].split("\n")[:3]
    return " ".join([str(error), *error.detail[:2], *opening])
