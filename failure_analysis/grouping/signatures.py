"""A failure's identity: its primary error and where it arose, less all that changes from run to run."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache

from failure_analysis.attribution.of_tests import crash_of
from failure_analysis.crashes.crash import ASSERTION, Crash
from failure_analysis.reports.cases import Case, Status
from failure_analysis.stacks.tracebacks import Error, Frame, read_errors

_TITLE = 90
_CODE = (
    r"(?i:\b(?:errno|status|code|http|signal|error|sqlstate)[ :=]{1,2}\d{1,5}\b(?![.:]\d))"
    r"|\b(?:TS|CS|E|ORA-)\d{4,5}\b"
)
_VOLATILE = re.compile(
    rf"({_CODE})|(?:/tmp|/var/folders)/[^\s'\"]*|\b[0-9a-f]{{8}}-[0-9a-f-]{{27}}\b|(?<!\w)[a-zA-Z_]*+\d[\w.]*+"
)
_FOLDERS = re.compile(r"(?<![\w/.-])(?:/[\w.@+-]++){3,}(?=/)")
_QUOTED = re.compile(r"""(?<!\w)(?:'[^']*+'|"[^"]*+"|`[^`]*+`)""")
_PARAMETERS = re.compile(r"[\[(/].*|#\d+$", re.DOTALL)
_CHECK = re.compile(
    r"assert|Comparison|^Failed|\bexpect|\bwant|\bshould\b|\bgot\b|not equal|mismatch|^Value of|Failure\b",
    re.I,
)
_VAGUE = re.compile(
    r"exit(ed)? (with )?(error )?(status|code)|returned non-zero|^(assertion |test )?failed\W*$",
    re.IGNORECASE,
)


@dataclass(slots=True)
class Signature:
    case: Case
    error: Error
    site: Frame | None
    """Where the error arose: the innermost frame outside libraries, as a rule."""
    is_check: bool
    """A test's own check failed, which says little about where the fault lies."""
    key: str
    """Failures with the same key have the same cause."""
    family: str
    """The key without quoted values."""
    of_batch: bool = False
    """It is the failure of a batch as a whole, and `case` only stands in for that."""
    crash: Crash | None = None
    """The crash or hang that ended the test. Its key is then exact: no likeness joins it to another."""

    test_key: str = field(init=False)
    """This test failing in this way, whatever the values."""

    def __post_init__(self) -> None:
        self.test_key = digest(self.family, self.case.id)

    @property
    def is_vague(self) -> bool:
        return bool(_VAGUE.search(self.error.message))

    @property
    def line(self) -> str:
        """The primary error in one line, which is what known issues' rules are matched against."""
        if self.crash:
            return self.crash.title
        return " ".join(str(self.error).split()) or f"{self.case.name} failed with no message"

    @property
    def title(self) -> str:
        return self.line if self.crash or self.line.startswith(f"{ASSERTION} in ") else headline(self.line)

    @property
    def place(self) -> str:
        if self.site is None:
            return ""
        function = ".".join(self.site.function.rpartition("/")[2].split(".")[-2:])
        return f"{self.site.file}:{self.site.line}" + (f" in {function}" if function else "")


def headline(line: str) -> str:
    """Shortens an error to a title. Folders go first, then a remark in brackets, then the end."""
    for excess in (r"(?<![\w/.:-])(?:/[\w.@+-]++)+/", r" \([^()]*\)$"):
        line = re.sub(excess, "", line) if len(line) > _TITLE else line
    return line if len(line) <= _TITLE else line[: _TITLE - 1].rstrip() + "…"


def digest(*parts: str) -> str:
    return hashlib.blake2b("\0".join(parts).encode(errors="replace"), digest_size=8).hexdigest()


@lru_cache(maxsize=8192)
def steady(text: str) -> str:
    """The text with numbers, addresses, ids and folders blanked. Error codes stay."""
    return _VOLATILE.sub(lambda match: match[1] or "0", _FOLDERS.sub("", text))


def error_codes(text: str) -> list[str]:
    return re.findall(_CODE, text)


def unquoted(text: str) -> str:
    return _QUOTED.sub("''", text)


def bare_name(case: Case) -> str:
    """The test's name without its parameters."""
    return _PARAMETERS.sub("", case.name) or case.name


def crash_key(crash: Crash) -> str:
    """A crash that has no known place is known by its test alone."""
    return digest("crash", *(crash.identity or (crash.kind, crash.test)))


def crash_signature(case: Case, crash: Crash, *, of_batch: bool = False) -> Signature:
    key = crash_key(crash)
    error = Error(crash.kind, crash.detail, crash.frames)
    return Signature(case, error, crash.site, False, key, key, of_batch, crash)


def signature(case: Case) -> Signature:
    crash = crash_of(case)
    if crash and not crash.is_check:
        return crash_signature(case, crash)
    errors = [Error("", crash.title, crash.frames)] if crash else read_errors(case.message, case.text)
    error = errors[0]
    site = _site(error)
    is_check = _is_check(case, error, site)
    if site and not is_check and site.in_test and error.frames[0].in_library and error.kind != "panic":
        site = error.frames[0]  # The test only called a library, such as a client that cannot connect.
    message = steady(error.message)
    where = [_stable_place(site), *(f"{other.kind} {_stable_place(_site(other))}" for other in errors[1:2])]
    if is_check:
        where += (case.classname, bare_name(case))
    elif not site and (not message or _VAGUE.search(message)):
        where.append(case.id)
    key = digest(error.kind, message, *where)
    return Signature(case, error, site, is_check, key, digest(error.kind, unquoted(message), *where))


def signatures(cases: Sequence[Case]) -> list[Signature]:
    """One for each failure. A test that fails only because its subtest did takes the subtest's."""
    found = []
    subtests: dict[str, Signature] = {}
    failed: set[str] = set()
    for case in cases:
        if case.message.startswith("failed on teardown") and case.id in failed:
            continue  # pytest lists the test a second time.
        failed.add(case.id)
        found.append(each := signature(case))
        parent = case.name
        while case.text and (parent := parent.rpartition("/")[0]):
            subtests.setdefault(f"{case.classname}::{parent}", each)
    for index, each in enumerate(found):
        if not each.case.text and (cause := subtests.get(each.case.id)):
            found[index] = replace(cause, case=each.case)
    return _told_apart(found)


def _told_apart(found: list[Signature]) -> list[Signature]:
    """Keys leave out line numbers, but two lines of one function that crash in one run are two faults."""
    lines = defaultdict(set)
    for each in found:
        if each.crash and each.site and each.site.line and not each.crash.is_hang:
            lines[each.key].add(each.site.line)
    for index, each in enumerate(found):
        if each.site and each.site.line > min(lines.get(each.key, [each.site.line])):
            key = digest(each.key, str(sorted(lines[each.key]).index(each.site.line)))
            found[index] = replace(each, key=key, family=key)
    return found


def _is_check(case: Case, error: Error, site: Frame | None) -> bool:
    """An assertion inside the product is a crash like any other."""
    untyped = error.kind in ("", "Error")
    reads_as_one = bool(_CHECK.search(error.message if untyped else error.kind))
    if site and site.in_test:
        return reads_as_one or (not error.kind and case.status is not Status.ERRORED)
    return reads_as_one and len(error.frames) <= 1  # Rust's tests and doctests live in the product's files


def _site(error: Error) -> Frame | None:
    return next(
        (frame for frame in error.frames if not frame.in_library), error.frames[0] if error.frames else None
    )


def _stable_place(frame: Frame | None) -> str:
    """Line numbers are left out: they move with every edit above them."""
    return f"{frame.file} {steady(frame.function)} {frame.source}" if frame else ""
