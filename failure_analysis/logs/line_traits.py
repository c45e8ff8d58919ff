"""What one line says by itself: the kinds of word in it, and its shape.

These are the conventions of tools and CI services. None names a project.
"""

import re
from functools import cache

_VOCABULARY = {
    "error": "error errors errored",
    "fail": "fail failed failing fails",
    "failure": "failure failures",
    "fatal": "fatal panic panicked abort aborted aborting crash crashed segmentation segfault killed dumped "
    "critical terminated oops sanitizer deadlock",
    "exception": "exception traceback throw thrown raise raised uncaught unhandled caused "
    "stacktrace backtrace",
    "assertion": "assert assertion asserting expect expected expecting actual got received "
    "mismatch mismatched "
    "differ differs",
    "unable": "cannot unable couldn could can refused denied rejected forbidden unauthorized",
    "negation": "not no never doesn didn isn don wasn without none",
    "wrong": "invalid unexpected illegal undefined unknown missing unresolved unrecognized "
    "unsupported bad wrong "
    "incorrect broken conflict conflicts incompatible undeclared unused duplicate violation violations",
    "problem": "problem problems issue issues offenses offense dubious unfortunately",
    "timeout": "timeout timed exceeded stalled deadline exceeds",
    "found": "found find exist exists such locate available",
    "demand": "must should required requires needs need please instead forgot",
    "warning": "warning warnings warn deprecated deprecation",
    "chatter": "info debug notice trace",
    "hint": "note help hint see try rerun report details usage information",
    "success": "ok pass passed passing success successful successfully succeeded done finished "
    "complete completed",
    "skipped": "skip skipped skipping pending ignored ignoring todo",
    "progress": "downloading downloaded installing installed fetching compiling building unpacking "
    "setting get "
    "resolving checking using running preparing selecting collecting loading generating cloning creating "
    "uploading removing",
    "exit": "exit exited status code returned",
    "test": "test tests spec specs examples suite suites",
    "retry": "retry retrying attempt",
    "grammar": "the is was be to but this that of a has",
}
_SHAPES = {
    "blank": r"$",
    "stop": r"The command .*(?:exited with [1-9]|failed [1-9] times)|##\[error\]Process completed"
    r"|No output has been received|The job exceeded the maximum|The log length has exceeded"
    r"|ERROR: Job failed|ERROR: script returned exit code|Exited with code (?:exit status )?[1-9]"
    r"|Command exited with code [1-9]|.{0,200}\" (?:failed and )?exited with [1-9]\d*(?: during \S*)?\.$",
    "step_passed": r"The command .*exited with 0|.{0,200}\" exited with 0\.$",
    "step": r"\$ |##\[group\]Run |Post job cleanup",
    "service": r"travis_(?:time|fold)|##\[(?:end)?group\]|\[command\]|section_(?:start|end)|Done\. Your build"
    r"|Your build has been stopped|Cleaning up orphan",
    "job": r"Complete job name: ",
    "annotation": r"##\[error\]|::error",
    "wrapper": r"npm (?:ERR!|error)|g?make(?:\[\d+\])?: |error Command failed|info Visit"
    r"|ERROR: InvocationError"
    r"|Makefile:\d+: recipe| ?ELIFECYCLE|ninja: build stopped",
    "traced": r"\++ ?\w|> \S",
    "loud_start": r"\W{0,8}(?:FAIL|ERROR|FATAL|PANIC|Failure|Failed|not ok|[✗✘✖\u00d7●\u2a2f❌])|E {2,}",
    "error_label": r".{0,160}?(?:[Ee]rror|Exception|ERROR|fatal|panic)(?:\[\w+\]| \w+\d)?\)?:",
    "shouted": r".*\b(?:FAIL(?:ED|URES?)?|ERRORS?)\b",
    "location": r"(?:\[\w+\]:? |--> |# )?[\w./\\:@+~-]+\.\w+(?::\d+|\(\d+[,)]|:\[\d)",
    "has_location": r".*(?:\.\w{1,6}:\d+| line \d+)",
    "frame": r"(?:\[\w+\]\s*)?(?:at \S|File \"|from \S+:\d|#\d+ |\d+: +(?:0x|\w+::)|# \.?/|\.\.\. \d+ more)",
    "numbered": r"\d+[.)] ",
    "caret": r"(?:\[\w+\]|\d* *\|)?\s*[~-]*\^[\^~ -]*",
    "gutter": r">? ?\d* *[|│]",
    "diff": r"[-+](?![-+])|@@ |--- \S|\+\+\+ |diff ",
    "rule": r"(?:\[\w+\] )?([-=_*#~─━⎯])\1{4,}$",
    "banner": r"([-=_*#~─━⎯])\1{2,} ?\w.*\1\1$",
    "heading": r".*:$",
    "sentence": r"[A-Z].* .*[a-z][.!?]$",
    "tick": r"[✓✔√]|ok |PASS|--- PASS|\[\+\]|.*(?:\.\.\. ?ok|PASSED|\bOK)\b",
    "none_failed": r"(?i:.*(?:\b(?:0|no) (?:fail|error)|(?:failures|failed|errors)[:=] ?0))",
    "some_failed": r"(?i:.*(?:\b[1-9]\d* (?:\w+ )?(?:fail|error|problem)|(?:failures|failed"
    r"|errors)[:=] ?[1-9]))",
    "path": r"(?:\S{1,9} +)?[\w.@-]*/\S+$",
    "url": r".*https?://",
    "quoted": r".*[`'\u2018\"][^ ]+['\u2019\"`]",
    "duration": r".*\d ?(?:m?s|sec|seconds|%|[kKM]i?B)\b",
    "assignment": r"(?:export )?[\w.-]+ ?[=:] ?\S*$",
    "code": r"(?:if|for|def|return|const|let|var|import|raise|try|else|elif|except|with|self)\b.*[:;({)=]"
    r"|.*[;{,(]$|[\])}]+$|:param|\"\"\"",
    "verdict": r".*(?:\.\.\.? ?|\*\*\* |  |--- |\[ *)(?:FAIL|ERROR|[Ff]ailed)|.* FAILED\b|(?:FAIL"
    r"|not ok|KO)\b|\[-\]",
    "comparison": r"\W*(?i:expected|actual|got|received|left|right|want|but was)\b.{0,12}:",
    "program": r"[\w./-]+: (?:line \d+: |\d+: )?\S.*: ",
}
NAMES = (*_VOCABULARY, *_SHAPES)
_BITS = {word: 1 << bit for bit, words in enumerate(_VOCABULARY.values()) for word in words.split()}
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_NOT_PROSE = re.compile(r"(?<!\S)(?:--?\w\S*|[^\s/]*/\S*)|\b[A-Za-z0-9]+(?:_\w+|-\d+\.\d)")
_NUMBER = re.compile(r"\b(?:0x[0-9a-f]+|(?=[a-f]{0,9}\d)[0-9a-f]{2,})\b|[1-9]\d*|0\d+")


def template(text: str) -> str:
    """The line with its numbers and ids made alike. Zero stays, since it tells a pass from a failure."""
    return _NUMBER.sub("1", text)


def words(text: str) -> list[str]:
    """The words of a line's prose. A path, flag, variable or package that holds "error" reports none."""
    return [word.lower() for word in _WORD.findall(_NOT_PROSE.sub("", text))]


def cues(text: str, its_words: list[str]) -> int:
    """A bit for each of `NAMES` that fits the line, which comes stripped."""
    bits = 0
    for word in its_words:
        bits |= _BITS.get(word, 0)
    for bit, shape in _shapes():
        if shape.match(text):
            bits |= bit
    return bits


@cache
def _shapes() -> list[tuple[int, re.Pattern[str]]]:
    return [(1 << NAMES.index(name), re.compile(shape)) for name, shape in _SHAPES.items()]
