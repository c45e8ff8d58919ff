"""The lines of a log, or of a failure's text, that report a cause."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from failure_analysis.crashes.crash import Crash
from failure_analysis.diagnosis import Citation
from failure_analysis.logs.columns import Column
from failure_analysis.logs.evidence import headline
from failure_analysis.logs.hangs import find_hang
from failure_analysis.logs.layout import WIDTH, Page
from failure_analysis.logs.scoring import GAP, Study
from failure_analysis.logs.signatures import Sign
from failure_analysis.stacks.frames import Trace, ends_trace, heading_at, own_frames, trace_at
from failure_analysis.stacks.threads import Thread, crashed_thread
from failure_analysis.stacks.tracebacks import Error, googletest_check, read_errors

CITED_LINES = 30
NEARBY = 40  # lines
_CREDIBLE, _CREDIBLE_HINT = 0.12, 0.25  # a line's score, as a share of the best in its log
# How much a sign says, against the 2 of most. Nearly every failure ends in some exception.
_SAYS = {Sign.EXCEPTION: 0.3, Sign.ASSERTION: 1.2, Sign.TIMEOUT: 1.5, Sign.COMPILER: 3, Sign.FIXTURE: 4}

_ECHOED_SOURCE = re.compile(r">  +\w|\s*[\w.\[\]]+ = \S|\s+[\w.]+\(.*\)$|\s*(?:raise|throw|except|with|def) ")
_COMPARES = re.compile(r"(?i)expect| [=!]= | in ['\"]")
_SHRUGGED_OFF = re.compile(
    r"(?i)^\W*warn|\bWARN|retrying|will retry|\(ignored\)|ignoring|falling back|simulat|inject"
    r"|\.\.\. (?:ignored|skipped)|(?:^|: |\s\s)(?:note|warning): "
)
_FAILED_CHECK = re.compile(
    r"(?im)^[\s#]*(?:failed test\b|(?:got|expected|actual|wanted)\b.{0,12}:)"
    r"|\b(?:check|require|assert)\w*\(.*fail"
)
_COMPILED_TESTS = (".c", ".cc", ".cpp", ".cxx")  # whose failed checks print a place and any words
_THIS_HOST = re.compile(r"localhost|127\.0\.0\.1|\[::1\]")
_WHAT_WENT_WRONG = "* What went wrong:"
_ANNOUNCES = re.compile(r"(?:[:!]| for| of)$|^Execution failed for task")
_FILE = re.compile(r"[\s*-]*(?:\[warn\] )?((?:[\w.@-]*/)+[\w.@-]+\.\w+)$")
_LABEL = re.compile(r"^(?:\s+|E  |##\[error\]|\[(?:info|error|ERROR)\]|==\d+== ?(?:ERROR: )?|> )+")


_LAST_WORDS = 200  # lines
_UNMET = re.compile(
    r"No match for argument: |nothing provides \S|No matching package to install|No Package found for "
    r"|Unable to find a match: | is needed by \S|No provider of '|Unmet build dependencies: "
    r"|Depends: .* but it is not (?:installable|going to be installed)|\(no such package\)|target not found: "
)
_HINTS = {
    Sign.NETWORK: r"(?i:connect(?:ion)? timeout|read timed out|could not (?:create|open) (?:a )?connection"
    r"|could not transfer artifact|failed to fetch https?:|unable to connect to \w+\.[a-z]"
    r"|certificate (?:verify failed|has expired))|HTTP (?:[Ee]rror )?50[234]\b|keyserver receive failed",
    Sign.ACCESS: r"HTTP (?:[Ee]rror )?40[13]\b|40[13]:? \(?(?:Forbidden|Unauthorized)|returned error: 40[13]"
    r"|Permission to \S+ denied|Permission denied \(publickey|Authentication failed for|Bad credentials"
    r"|could not read Username|dubious ownership|pull access denied|access to the resource is denied"
    r"|npm (?:ERR!|error) code E(?:401|403|NEEDAUTH)|Host key verification failed",
    Sign.CHECKOUT: r"Remote branch \S+ not found|(?i:couldn't find remote ref)|reference is not a tree"
    r"|not our ref|[Rr]epository (?:'\S+' )?not found",
    Sign.DEPENDENCY: r"No matching distribution|Could not find a version that|ResolutionImpossible"
    r"|Unable to locate package|has no installation candidate|unmet dependencies"
    r"|Could not resolve (?:all \w+|dependenc)|Could not find (?:artifact|gem|compatible versions)"
    r"|Could NOT find \w|No matching version found|ERESOLVE|is not in (?:the npm|this) registry"
    r"|requirements could not be resolved|failed to select a version|no matching package named"
    r"|unresolved dependency|version solving failed|manifest (?:unknown|for \S+ not found)"
    r"|required but not available|No package '\S+' found|cannot find package \"|unknown revision"
    rf"|{_UNMET.pattern}",
    Sign.COMMAND: r"is (?:currently )?not installed|env: \S+ No such file|^make\S* \S+ Command not found",
    Sign.COMPILER: r"\(CompileError\)|(?:PHP )?Parse error: |(?i:syntax error)\b|Invalid CSS after"
    r"|Error: Undefined (?:variable|mixin)|\.swift:\d+:\d+: \w"
    r"|cannot find symbol|ld: cannot find|multiple definition of|Module not found: ",
    Sign.ASSERTION: r"_test\.go:\d+: \S|(?i:snapshots? (?:failed|mismatch|does not match))|Failure/Error: "
    r"|(?i:expected.* (?:to (?:be|have|match|include|contain)|but) )|(?:did not|was not) equal",
    Sign.LINT: r"\.\w+:\d+(?::\d+)?:? \[?(?:[A-Z]+\d{3,4}\b|[CWEF]: )|^Diff in \S+|\(Severity: \d\)"
    r"|(?i:not (?:properly |correctly )?formatted|incorrectly sorted)|files were modified by this hook",
    Sign.EXCEPTION: r"\*\* \((?:throw|exit)\)|Fatal error: +Uncaught",
}
_COMPILED = {sign: re.compile(pattern) for sign, pattern in _HINTS.items()}
_CHECKER = re.compile(
    r"(?i)(?<!s)(?<!sp)lint(?:er|ing)?\b|prettier|flake8|\bruff\b|rubocop|clippy|checkstyle|spotless|phpcs"
    r"|(?:go|rust|cargo |scala)fmt|clang-format|perlcritic|check[-_:]?format|format[-_:]?check"
)


def hinted(text: str) -> Sign | None:
    return next((sign for sign, pattern in _COMPILED.items() if pattern.search(text)), None)


def runs_a_checker(command: str) -> bool:
    """Whether a failed command is a linter or a formatter and nothing else, so its failure is a finding."""
    return bool(_CHECKER.search(command)) and not re.search(r"install|\btests?\b|&&|;", command)


@dataclass(frozen=True)
class Finding:
    sign: Sign
    text: str
    weight: float
    error: Error  # what the stack trace around the line says
    test: str = ""  # under whose heading it stands
    in_setup: bool = False
    hang: Thread | None = None
    citation: Citation | None = None  # None for a line of the failure's text that no log holds
    crash: Crash | None = None

    @property
    def in_test_code(self) -> bool | None:
        """Whether the innermost frame outside libraries is a test's. None when there is no such frame."""
        return next((frame.in_test for frame in own_frames(self.error.frames)), None)


def in_log(name: str, found: Study) -> Iterator[Finding]:
    """The findings that the evidence points at, weighted by how strongly it does."""
    page, scores, likeliest = found.page, found.scores.copy(), likeliest_line(found)
    if likeliest is not None:
        scores[likeliest] = max(scores[likeliest], _CREDIBLE_HINT)
    if (index := _unmet_dependency(page)) is not None:
        scores[index] = max(scores[index], _CREDIBLE_HINT)
    for index, sign, trust in _signs(page, scores >= _CREDIBLE, scores >= _CREDIBLE_HINT):
        # A test's captured output, where a network error shows, follows its assertion and scores less.
        reach = NEARBY if sign is Sign.NETWORK else 2
        score = float(scores[max(index - reach, 0) : index + 3].max() + scores[index]) / 2
        score = max(score, 0.5 * (sign is Sign.TIMEOUT and page.cue["stop"][index]))
        if score >= _CREDIBLE:
            finding = at_line(name, found, index, sign)
            # Inside a test, a refusal or a missing package may be the very thing under test.
            if not (finding.test and sign in (Sign.ACCESS, Sign.CHECKOUT, Sign.DEPENDENCY)):
                yield replace(finding, weight=finding.weight * score * trust)
    if hang := find_hang(page):
        yield replace(_hung(page, hang), citation=cite(name, found, hang.first, hang.last, str(hang)))
    if likeliest is not None and _checker_failed(page, likeliest):
        yield replace(at_line(name, found, likeliest, Sign.LINT), weight=0.1)


def _unmet_dependency(page: Page) -> int | None:
    """A package manager's last refusal, which scores low: it says no "error", and retries repeat it."""
    return next(
        (at for at in range(page.size - 1, -1, -1)[:_LAST_WORDS] if _UNMET.search(page.texts[at])), None
    )


def in_text(failure_text: str) -> list[Finding]:
    if check := googletest_check(failure_text):
        return [Finding(Sign.ASSERTION, check.message, 1, check)]
    page = Page(failure_text.encode(errors="replace").split(b"\n")[-2000:])
    everywhere = np.ones(page.size, bool)
    found = [_finding(page, index, sign)[0] for index, sign, _ in _signs(page, everywhere, ~everywhere)]
    if hang := find_hang(page):
        return [*found, _hung(page, hang)]
    error = read_errors("", failure_text)[0]
    if not (found or error.kind) and _FAILED_CHECK.search(failure_text[:2000]):
        return [Finding(Sign.ASSERTION, " ".join([str(error), *_compared(error)]), 1, Error())]
    if not found and error.frames:  # any class may be thrown, and Go has only messages
        checks = hinted(f"{error.frames[0].file}:1: {error}") is Sign.ASSERTION
        checks |= (
            not error.kind and error.frames[0].in_test and error.frames[0].file.endswith(_COMPILED_TESTS)
        )
        if checks or error.kind:
            return [Finding(Sign.ASSERTION if checks else Sign.EXCEPTION, str(error), 1, error)]
    return found


def _compared(error: Error) -> list[str]:
    return [" ".join(line.split()) for line in error.detail if _FAILED_CHECK.match(line)][:2]


def at_line(name: str, found: Study, index: int, sign: Sign) -> Finding:
    finding, first, last = _finding(found.page, index, sign)
    first = max(first, min(last, index + 5) - CITED_LINES + 1)
    return replace(finding, citation=cite(name, found, first, last, sign.value))


def cite(name: str, found: Study, first: int, last: int, note: str = "") -> Citation:
    numbers = found.numbers[first : last + 1]
    numbers = numbers[numbers != GAP]
    numbers = numbers[numbers > numbers[-1] - 10 * CITED_LINES]  # not across what a large log left out
    start = int(numbers[0])
    return Citation(file=name, first=start, last=min(int(numbers[-1]), start + CITED_LINES - 1), note=note)


def likeliest_line(found: Study) -> int | None:
    page = found.page
    if line := headline(found):
        index = int(np.argmax(found.numbers == line.number))
        gradle = (at + 1 for at in range(index, page.size - 1)[:NEARBY] if page.texts[at] == _WHAT_WENT_WRONG)
        return next(gradle, index) if page.cue["verdict"][index] else index
    scores = found.scores * ~(page.excused | page.cue["blank"])
    return int(scores.argmax()) if page.cue["stop"].any() and scores.max() >= _CREDIBLE else None


def quote(page: Page, index: int) -> str:
    """The line without its label and, if it only announces something, with what follows."""
    text = _LABEL.sub("", page.texts[index]) + "…" * (len(page.texts[index]) >= WIDTH)
    if _ANNOUNCES.search(text) or len(text) < 20:
        rest = (at for at in range(index + 1, min(index + 4, page.size)) if not page.cue["blank"][at])
        if (following := next(rest, None)) and not (page.excused | page.cue["frame"])[following]:
            text += " " + _LABEL.sub("", page.texts[following])
    return " ".join(text.split())


def _signs(page: Page, traced: Column, pointed: Column) -> Iterator[tuple[int, Sign, float]]:
    """Each line's sign, and how far to trust it. Bare exceptions and hints count only in the given lines."""
    mute = page.any_of("tick gutter step step_passed") | page.usual | page.in_passed_step
    for index in np.flatnonzero((page.cue["sign"] | traced) & ~mute).tolist():
        text, shown, trust = page.texts[index], page.signs[index], 1.0
        if shown in ([], [Sign.EXCEPTION]) and pointed[index] and (hint := _hint(text)):
            shown, trust = [hint], 0.6
        elif not shown and ends_trace(page.texts, index):
            shown = [Sign.EXCEPTION]
        if shown and (sign := _reported(text, shown, bool(page.cue["comparison"][index]))):
            yield index, sign, trust


def _hint(text: str) -> Sign | None:
    return None if _SHRUGGED_OFF.search(text) else hinted(text)


def _reported(text: str, shown: list[Sign], compared: bool) -> Sign | None:
    """What the line reports, as opposed to what it only quotes."""
    if Sign.ASSERTION in shown and (_COMPARES.search(text) or Sign.TIMEOUT in shown):
        return Sign.ASSERTION
    if compared or _ECHOED_SOURCE.match(text):
        return None
    if Sign.SANITIZER not in shown and Sign.COMPILER not in shown and _SHRUGGED_OFF.search(text):
        return None
    if Sign.TIMEOUT in shown and shown[0] is Sign.CRASH:
        return Sign.TIMEOUT  # Go and Python end a hung test with a deliberate crash
    remote = Sign.NETWORK in shown or "Max retries exceeded" in text
    if remote and shown[0] in (Sign.LOCAL_SERVICE, Sign.NETWORK, Sign.EXCEPTION):
        return Sign.LOCAL_SERVICE if _THIS_HOST.search(text) else Sign.NETWORK
    return shown[0]


def _finding(page: Page, index: int, sign: Sign) -> tuple[Finding, int, int]:
    """With the first and last line of its trace."""
    trace = trace_at(page.texts, index)
    if sign is Sign.CRASH and (thread := crashed_thread(page.texts, index)):
        trace = Trace(index, thread.last, Error(frames=thread.own))
    # A trace says more than the one-line summary that repeats it.
    weight = _SAYS.get(sign, 2) * (1.5 if trace.error.frames and trace.last > trace.first else 1)
    weight *= 0.5 if "\\n" in page.texts[index] and not trace.error.frames else 1  # an escaped copy
    test = heading_at(page.texts, index)
    text = quote(page, index)
    if sign is Sign.LINT and (files := _files_checked(page, index)):
        text = f"{text.rstrip('.')} ({files})"
    finding = Finding(sign, text, weight, trace.error, test, trace.in_setup)
    return finding, trace.first, trace.last


def _files_checked(page: Page, index: int) -> str:
    """Linters and formatters name a file on a line of its own, above or below the complaint."""
    if re.search(r"\.\w+:\d", page.texts[index]):
        return ""
    listed = page.texts[index].startswith(" ") and page.texts[index].lstrip()[:1].isdigit()
    near = range(index, max(index - NEARBY, -1), -1) if listed else range(max(index - 3, 0), index + 12)
    files = [match[1] for at in near if at < page.size and (match := _FILE.match(page.texts[at]))]
    files = [file for file in files[: 1 if listed else 3] if file not in quote(page, index)]
    return ", ".join(file.rpartition("/")[2] for file in files)


def _hung(page: Page, hang: Thread) -> Finding:
    sign = Sign.DEADLOCK if any(Sign.DEADLOCK in shown for shown in page.signs) else Sign.TIMEOUT
    return Finding(sign, str(hang), 10, Error(frames=hang.own), hang=hang)


def _checker_failed(page: Page, index: int) -> bool:
    in_step = page.step == page.step[index]
    commands = np.flatnonzero(in_step & page.any_of("step stop"))
    return bool(page.cue["stop"][in_step].any()) and any(runs_a_checker(page.texts[at]) for at in commands)
