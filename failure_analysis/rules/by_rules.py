"""Diagnose a failure from its logs and a few facts, with no model."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from failure_analysis.attribution.of_tests import report_of
from failure_analysis.crashes.crash import ASSERTION, DEADLOCK, HANG, PANIC, SPIN, Crash
from failure_analysis.diagnosis import Diagnosis, MachineAdvice, Verdict
from failure_analysis.logs.signatures import CRASHES, MACHINE_FAULTS, Sign
from failure_analysis.rules import of_crashes
from failure_analysis.rules.causes import Reading, read_failure
from failure_analysis.rules.findings import Finding
from failure_analysis.stacks.frames import deepest, place
from failure_analysis.stacks.threads import waits_outside
from testyard_base.masking import Masker


@dataclass(frozen=True)
class Facts:
    """What is known beside the logs. Every default means "not known"."""

    tests: tuple[str, ...] = ()
    failure_text: str = ""  # the message and stack trace of a failed test
    signature: str = ""  # the key of the failure, which picks its crash from among several in the logs
    victims: tuple[str, ...] = ()  # those of the tests that only met a process that had crashed
    outcome: str = ""  # the batch's, such as "failed", "build_failed" or "timed_out"
    passed_on_rerun: bool = False  # on the same commit and configuration
    failed_on_rerun: bool = False
    known_flaky: bool = False
    machine_problems: tuple[str, ...] = ()  # what health checks found on the batch's machines
    follows_machine: str = ""  # the one machine on which it fails, while it passes on others
    drift: str = ""  # which dependency changed, if no code did
    last_good_commit: str = ""
    first_bad_commit: str = ""
    baselines: Mapping[str, Path] = field(default_factory=dict)  # last passing logs, by the logs' names


@dataclass(frozen=True)
class _Ruling:
    verdict: Verdict
    confidence: float
    advice: str  # the next step or, for an inconclusive verdict, the missing evidence
    reason: str = ""  # given when facts decide; otherwise the finding speaks


_PRODUCT, _TEST, _INFRASTRUCTURE = Verdict.PRODUCT_BUG, Verdict.TEST_BUG, Verdict.INFRASTRUCTURE
_OPEN = Verdict.INCONCLUSIVE
_RERUN = "A rerun on the same commit, on another machine"

_BY_SIGN = {
    Sign.DISK_FULL: _Ruling(_INFRASTRUCTURE, 0.9, "Find what filled the disk, free it and rerun"),
    Sign.OOM_KILL: _Ruling(
        _INFRASTRUCTURE, 0.75, "Compare memory use with the last passing run and the limit"
    ),
    Sign.HARDWARE: _Ruling(_INFRASTRUCTURE, 0.85, "Take the machine out of service and check it"),
    Sign.KERNEL: _Ruling(_INFRASTRUCTURE, 0.6, "Read the kernel's call trace: is the code under test in it?"),
    Sign.MACHINE_LOST: _Ruling(_INFRASTRUCTURE, 0.8, "Check the machine and rerun"),
    Sign.SANITIZER: _Ruling(_PRODUCT, 0.9, "Start at the first frame of the report that is in your code"),
    Sign.DEADLOCK: _Ruling(_PRODUCT, 0.8, "Read the stack dump for the order in which locks are taken"),
    Sign.CRASH: _Ruling(_PRODUCT, 0.8, "Take a backtrace from the log or the core file"),
    Sign.DATABASE: _Ruling(
        _PRODUCT, 0.55, "Read the server's log up to the failure, and keep its data files"
    ),
    Sign.FIXTURE: _Ruling(_TEST, 0.75, "Repair the test's set-up"),
    Sign.LOCAL_SERVICE: _Ruling(
        _OPEN, 0, "The service's own log, to tell a crash from a fault of the machine"
    ),
    Sign.NETWORK: _Ruling(_INFRASTRUCTURE, 0.75, "Check the network and the remote service, then rerun"),
    Sign.EXHAUSTED: _Ruling(_OPEN, 0, "Resource use in a passing run, to tell a leak from a low limit"),
    Sign.KILLED: _Ruling(_OPEN, 0, "The kernel log, which would show a kill for lack of memory"),
    Sign.TIMEOUT: _Ruling(
        _OPEN, 0, "The machine's load and the stuck process's stacks, to tell slow from hung"
    ),
    Sign.ACCESS: _Ruling(_INFRASTRUCTURE, 0.7, "Check the job's credentials and what they may do"),
    Sign.CHECKOUT: _Ruling(_INFRASTRUCTURE, 0.7, "Check that the branch or commit still exists, and rerun"),
    Sign.DEPENDENCY: _Ruling(
        _INFRASTRUCTURE, 0.55, "Check that the package can still be had, and whether its version was changed"
    ),
    Sign.COMMAND: _Ruling(_INFRASTRUCTURE, 0.55, "Install the command on the machine, or correct its name"),
    Sign.IMPORT: _Ruling(_OPEN, 0, "Whether the module belongs to the project or should have been installed"),
    Sign.COMPILER: _Ruling(_PRODUCT, 0.85, "Fix the first error; later ones often follow from it"),
    Sign.ASSERTION: _Ruling(_PRODUCT, 0.55, "Check whether the behaviour or the expectation is wrong"),
    Sign.OUTPUT: _Ruling(_PRODUCT, 0.55, "Check whether the behaviour or the expected output is wrong"),
    Sign.LINT: _Ruling(_PRODUCT, 0.7, "Run the check locally and fix what it reports"),
    Sign.EXCEPTION: _Ruling(_OPEN, 0, "A stack trace that shows whose code raised the error"),
}
# Errors that a mistake on the very line causes, as opposed to a bad value from somewhere else.
_SLIP = re.compile(r"NameError|UnboundLocalError|ReferenceError|SyntaxError|IndentationError")
_SURROUNDINGS = re.compile(
    r"(?:OS|IO|Permission|FileNotFound|Connection|HTTP|URL|SSL|Process)\w*(?:Error|Exception)|https?://"
)


def diagnose(logs: Mapping[str, Path], facts: Facts | None = None) -> Diagnosis:
    """The verdict that the evidence supports. Citations name each log by its key."""
    facts = facts or Facts()
    reading = read_failure(logs, facts.baselines, facts.tests, facts.failure_text, facts.signature)
    if reading.quiet and replace(facts, baselines={}) == Facts():
        return Diagnosis(
            verdict=_OPEN,
            summary="The log shows no failure." if reading.citations else "There is no output to read.",
            missing_evidence=["The log of a run that failed, or its test report"],
        )
    ruling = _by_facts(facts, reading.cause) or _by_finding(facts, reading)
    return _report(ruling, reading, facts)


def _by_facts(facts: Facts, cause: Finding | None) -> _Ruling | None:
    sign = cause.sign if cause else None
    if sign in MACHINE_FAULTS or sign is Sign.NETWORK:
        return None  # a pass on the next try does not make a full disk a flaky test
    if facts.follows_machine:
        reason = f"It fails on {facts.follows_machine} and passes on other machines"
        return _Ruling(_INFRASTRUCTURE, 0.8, f"Compare {facts.follows_machine} with the others", reason)
    if facts.machine_problems and sign not in (Sign.COMPILER, Sign.LINT, Sign.SANITIZER):
        reason = f"The machine was unhealthy ({'; '.join(facts.machine_problems)})"
        if sign is Sign.ASSERTION and not facts.passed_on_rerun:
            return _Ruling(_OPEN, 0, _RERUN, reason)
        return _Ruling(_INFRASTRUCTURE, 0.75, "Repair the machine, and rerun on another", reason)
    if sign in CRASHES:
        return None  # a crash that comes and goes is still a bug
    advice = "Look for a race, a time limit or shared state; quarantine the test meanwhile"
    if facts.passed_on_rerun:
        return _Ruling(Verdict.FLAKY, 0.9, advice, "It failed and then passed on the same commit")
    if facts.known_flaky and not facts.failed_on_rerun and sign not in (Sign.COMPILER, Sign.IMPORT):
        return _Ruling(Verdict.FLAKY, 0.6, advice, "It has both passed and failed on one commit before")
    if facts.drift:
        advice = "Go back to the last good run's versions, or adapt the code to the new ones"
        return _Ruling(_INFRASTRUCTURE, 0.7, advice, facts.drift.removesuffix("."))
    return None


def _by_finding(facts: Facts, reading: Reading) -> _Ruling:
    cause = reading.cause
    if cause is None:
        if facts.outcome == "timed_out":
            return _Ruling(_OPEN, 0, _BY_SIGN[Sign.TIMEOUT].advice, "The run hit its time limit")
        if facts.outcome == "infrastructure_error":
            return _Ruling(_INFRASTRUCTURE, 0.7, "Check the machines", "The run could not be carried out")
        return _Ruling(_OPEN, 0, _RERUN, "" if reading.headline else "No line names a cause")
    ruling = (_by_crash(cause.crash) if cause.crash else _by_place(cause)) or _BY_SIGN[cause.sign]
    if reading.rival and ruling.verdict is not _OPEN:
        return _Ruling(_OPEN, 0, _RERUN, f"The signs conflict, since {reading.rival.sign.value} too")
    if ruling.verdict in (_PRODUCT, _TEST) and facts.failed_on_rerun:
        return _Ruling(ruling.verdict, (1 + 2 * ruling.confidence) / 3, ruling.advice)
    return ruling


def _by_crash(crash: Crash) -> _Ruling | None:
    if crash.is_check or (crash.kind == PANIC and not crash.site):
        return None
    if crash.is_hang:
        return _by_hang(crash)
    if not crash.site:
        return _Ruling(_PRODUCT, 0.7, "Run the test alone under a debugger, to see where it dies")
    if crash.in_test_code:
        return _Ruling(_PRODUCT, 0.5, "It died in the test's code: check what the product had returned to it")
    if crash.kind == ASSERTION:
        return _Ruling(_PRODUCT, 0.85, "Find how the condition came to be false, or whether it is wrong")
    return _Ruling(_PRODUCT, 0.9, f"Start {crash.where}")


def _by_hang(hang: Crash) -> _Ruling:
    if not hang.site:
        return _Ruling(
            _PRODUCT, 0.5, "Run the test alone, to tell hung from slow and to see where it is stuck"
        )
    if hang.kind == DEADLOCK or (hang.kind == HANG and hang.notes):
        return _Ruling(_PRODUCT, 0.9, "Check in which order the locks are taken, and that each is released")
    if hang.kind == SPIN:
        verdict = _TEST if hang.in_test_code else _PRODUCT
        return _Ruling(verdict, 0.75, "Check the condition that should end the loop, unless it is only slow")
    if waits_outside(hang.stack):
        return _Ruling(_OPEN, 0, "The state of the process or service that it was waiting for")
    if hang.in_test_code:
        return _Ruling(_OPEN, 0, "What the test was waiting for, and why that did not happen")
    return _Ruling(_PRODUCT, 0.6, "Find what that line waits for")


def _by_place(cause: Finding) -> _Ruling | None:
    """Some signs mean one thing in a test's code and another in the product's."""
    in_test, sign = cause.in_test_code, cause.sign
    if in_test is None:
        return None
    if cause.hang and sign is Sign.TIMEOUT:
        if cause.hang.waits_outside:
            return _Ruling(_OPEN, 0, "The state of the process or service that it was waiting for")
        if in_test:
            return _Ruling(_OPEN, 0, "What the test was waiting for, and why that did not happen")
        return _Ruling(_PRODUCT, 0.55, "Find what that line waits for; a second dump tells hung from slow")
    if in_test and sign in (Sign.COMPILER, Sign.IMPORT):
        return _Ruling(_TEST, 0.6, "Update the test, unless the product dropped what it uses by mistake")
    if sign is Sign.IMPORT and "cannot import name" in cause.text:
        return _Ruling(_PRODUCT, 0.7, "Restore the name or update the import")
    if sign is not Sign.EXCEPTION:
        return None
    if _SURROUNDINGS.search(f"{cause.text} {cause.error}"):
        return _Ruling(_OPEN, 0, "Whether the file, command or service is in order on another machine")
    if not in_test:
        return _Ruling(_PRODUCT, 0.65, "Start at the innermost frame of the stack trace")
    if cause.in_setup or _SLIP.search(cause.text):
        return _Ruling(_TEST, 0.8, "Correct the test's code")
    return _Ruling(_OPEN, 0, "Whether the test misuses the product or was given a wrong value by it")


def _report(ruling: _Ruling, reading: Reading, facts: Facts) -> Diagnosis:
    cause, verdict = reading.cause, ruling.verdict
    reason, told = map(Masker().mask, (ruling.reason, _told(reading, facts)))
    crash = cause.crash if cause else None
    unplaced = (cause.sign in (Sign.CRASH, Sign.TIMEOUT) if cause else facts.outcome == "timed_out") and not (
        cause and any(frame.line for frame in cause.error.frames)
    )
    steps = [] if verdict is _OPEN else [ruling.advice]
    if facts.last_good_commit and verdict in (_PRODUCT, _TEST, _OPEN):
        until = f" up to {facts.first_bad_commit[:12]}" if facts.first_bad_commit else ""
        steps.append(f"Review the commits after {facts.last_good_commit[:12]}{until}")
    return Diagnosis(
        verdict=verdict,
        confidence=round(ruling.confidence, 2),
        summary=f"{reason}. {told}".strip() if reason else told,
        root_cause="" if verdict is _OPEN else reason or told,
        evidence=reading.citations,
        missing_evidence=[ruling.advice] * (verdict is _OPEN) + list(reading.lacking if unplaced else ()),
        crash=report_of(_masked(crash), facts.victims) if crash else None,
        next_steps=steps,
        machine=_machine_advice(verdict, cause, facts),
        needs_test_owner=verdict is not _INFRASTRUCTURE,
        needs_maintainer=verdict is _INFRASTRUCTURE or bool(facts.machine_problems or reading.rival),
    )


def _masked(crash: Crash) -> Crash:
    mask = Masker().mask
    return replace(crash, detail=mask(crash.detail), test=mask(crash.test))


def _told(reading: Reading, facts: Facts) -> str:
    if (cause := reading.cause) is None:
        return reading.headline and closed(f"The likeliest cause: {shortened(reading.headline)}")
    sentence = describe(cause)
    unnamed = cause.test and not facts.tests and cause.test not in sentence
    sentence = f"{sentence} The failing test is {cause.test}." if unnamed else sentence
    others = map(_in_short, reading.others)
    return f"{sentence} Apart from that: {'; '.join(others)}." if reading.others else sentence


def _in_short(other: Finding) -> str:
    if other.crash:
        return other.crash.title
    return f"{other.test} failed" + f" with {shortened(other.text)}" * (other.sign is Sign.OUTPUT)


def _machine_advice(verdict: Verdict, cause: Finding | None, facts: Facts) -> MachineAdvice:
    sampled = cause and cause.crash and cause.crash.is_hang and cause.crash.site
    if cause and (cause.hang or sampled) and verdict is not Verdict.FLAKY:
        return MachineAdvice(action="preserve", reason="What it was waiting for may still be on the machine.")
    if cause and verdict is not _OPEN:
        if cause.sign in (Sign.HARDWARE, Sign.KERNEL):
            return MachineAdvice(action="preserve", reason="The fault can be examined only on this machine.")
        unread = "core dumped" in cause.text + facts.failure_text and not (cause.crash and cause.crash.site)
        if cause.sign is Sign.DATABASE or (cause.sign is Sign.CRASH and unread):
            return MachineAdvice(action="preserve", reason="Cleaning would remove the core or data files.")
    return MachineAdvice(reason="Nothing was found that needs the machine.")


_WIDTH = 320
_ADDRESSES = re.compile(r" (?:on (?:unknown )?address|at pc|\(pc) 0x.*")
_HAPPEN_AT_A_PLACE = (Sign.ASSERTION, Sign.EXCEPTION, Sign.CRASH, Sign.SANITIZER)


def describe(finding: Finding) -> str:
    """What went wrong, in which function of the product, and in the tool's own words."""
    sign, error = finding.sign, finding.error
    if finding.crash:
        return of_crashes.told(finding.crash)
    if finding.hang:
        return f"It {'deadlocked' if sign is Sign.DEADLOCK else 'ran out of time'}, {finding.hang}."
    what, words = sign.value.capitalize(), _ADDRESSES.sub("", finding.text)
    if sign in (Sign.ASSERTION, Sign.EXCEPTION) and error.frames:
        words = error.message or ("" if error.kind else words)
        if sign is Sign.EXCEPTION:
            what = f"{error.kind or 'An error'} was raised"
    frame = deepest(error.frames)
    where = f" {place(frame)}" if frame and frame.file not in words else ""
    if sign in _HAPPEN_AT_A_PLACE:
        return closed(f"{what}{where}: {shortened(words)}" if words else what + where)
    return closed(f"{what}: {shortened(words)}".rstrip(".") + f",{where}" * bool(where))


def shortened(text: str) -> str:
    return text if len(text) <= _WIDTH else text[: _WIDTH - 1].rstrip() + "…"


def closed(sentence: str) -> str:
    return sentence if sentence.endswith((".", "!", "?", "…")) else f"{sentence.rstrip(':,+ ')}."
