"""The stack trace that a line of a log belongs to, the test that printed it, and whose code it points at."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from failure_analysis.stacks.tracebacks import Error, Frame, read_errors

_REACH, _MESSAGE = 300, 40  # lines
_HEADING_WIDTH = 240
_TAP_MESSAGE = re.compile(r"^( +)(?:error|message): (?:[|>]-?)?(.*(?:\n(?:\1 .*)?$)*)", re.MULTILINE)
_BANNER = re.compile(r"_+ (?:ERROR (?:at \w+ of|collecting) )?([^_ ].*?) _+$")
_PYTEST_EDGE = re.compile(_BANNER.pattern + r"|={3,} |-{3,} Captured |- generated ")
_PYTEST_END = re.compile(r"E(?:   |$)|\S+:\d+: [\w.]+$")
_BELOW = re.compile(
    r"(?:\[\w+\])?\s*(?:at |--> |from \S+:\d|# \./|#\d+ |\u276f |Caused by: |\.\.\. \d+ more|Error Trace:"
    r"|goroutine \d|\S+\(.*\)$|\S+\.\w+:\d+(?:$| \+0x|: \(|: Failure))"
)
_HEADING = re.compile(
    r"\s*(?:\[\w+\] +)?(?:--- FAIL: (\S+)|(?:FAIL|ERROR): ([\w.]+)(?: \(|$)|● (?!Console)(.+)|\d+\) (.+?):?$"
    r"|not ok \d+ (?:- )?(.+)|---- (\S+) stdout|(\S+) .*Time elapsed.*<<< |(?:- )?(.+) \*\*\* FAILED"
    r"|(\S+ > .+) FAILED$|\[ RUN +\] (\S+))"
    r"|\W*\[(?:err|fail|FAIL)\]: (.+?)(?: in \S+\.\w+)?$"
)
_MOVED_ON = re.compile(
    r"\s*(?:[✓✔√]|ok |\[ok\]|--- PASS|\[ +(?:OK|FAILED) +\]|={3,} \w|FAIL\s|Ran \d|\$ |##\[)"
)
_SETUP = re.compile(
    r"at setup of|failed on setup|in setUp|conftest\.py|@pytest\.fixture|\.setUp\(|before(?:Each|All)"
)


@dataclass(frozen=True)
class Trace:
    first: int  # indexes of lines
    last: int
    error: Error = field(default_factory=Error)
    in_setup: bool = False


def trace_at(lines: Sequence[str], index: int) -> Trace:
    """The trace around a line that names an error. A line without one is its own."""
    if trace := _tap(lines, index):
        return trace
    first, last = _pytest(lines, index) or _python(lines, index) or (index, _last_frame(lines, index))
    indent = len(lines[first]) - len(lines[first].lstrip()) if "Traceback (most" in lines[first] else 0
    text = "\n".join(line[indent:] for line in lines[first : last + 1]).removeprefix("Caused by: ")
    return Trace(first, last, read_errors("", text)[0], bool(_SETUP.search(text)))


def ends_trace(lines: Sequence[str], index: int) -> bool:
    """Whether the line names a Python exception, which may have any name."""
    if lines[index].startswith("E   "):
        opens = not (index and lines[index - 1].startswith("E"))
        return opens and bool(re.match(r"E +[\w.]+(?:: |$)", lines[index]))
    return bool(re.match(r"\s*[\w.]+(?:: |$)", lines[index]) and _python(lines, index))


def heading_at(lines: Sequence[str], index: int) -> str:
    """The test under whose heading a line stands, if any."""
    for at in range(index, max(index - _REACH, -1), -1):
        line = lines[at][:_HEADING_WIDTH]
        if heading := _BANNER.match(line) or (index - at < _MESSAGE and _HEADING.match(line)):
            return next(filter(None, heading.groups())).strip()
        if _MOVED_ON.match(line):
            break
    return ""


def own_frames(frames: Sequence[Frame]) -> list[Frame]:
    """Those outside libraries, with the ends of their paths: a whole checkout may lie below `tests/`."""
    own = (frame for frame in frames if not frame.in_library)
    return [frame._replace(path=_short(frame.path)) for frame in own]


def deepest(frames: Sequence[Frame]) -> Frame | None:
    """The innermost frame in the product's code or, failing that, in a test's."""
    return min(own_frames(frames), key=lambda frame: frame.in_test, default=None)


def place(frame: Frame) -> str:
    """Such as "in decode (shop/codec.py:18)"."""
    where = f"{frame.path}:{frame.line}" if frame.line else frame.path
    if not where:
        return f"in {function(frame)}"
    return f"in {name} ({where})" if (name := function(frame)) else f"at {where}"


def function(frame: Frame) -> str:
    """Its name and its class, without the package."""
    name = ".".join(frame.function.rpartition("/")[2].split(".")[-2:])
    return "" if name.endswith(("<module>", "<anonymous>")) else name


def _short(path: str) -> str:
    parts = path.replace("\\", "/").split("/")
    if parts[0] and ":" not in parts[0]:
        return "/".join(parts).removeprefix("./")
    return "/".join(parts[-3:] if parts[-3:-2] in (["test"], ["tests"], ["spec"]) else parts[-2:])


def _pytest(lines: Sequence[str], index: int) -> tuple[int, int] | None:
    if not _PYTEST_END.match(lines[index]):
        return None
    top, bottom = max(index - _REACH, 0), min(index + _REACH, len(lines))
    first = next((at for at in range(index, top - 1, -1) if _PYTEST_EDGE.match(lines[at])), top)
    end = next((at for at in range(index, bottom) if _PYTEST_EDGE.match(lines[at])), bottom)
    if not any(line.startswith("E   ") for line in lines[first:end]):
        return None
    return first, max(at for at in range(index, end) if _PYTEST_END.match(lines[at]))


def _tap(lines: Sequence[str], index: int) -> Trace | None:
    """The YAML block under a `not ok`."""
    above = range(index - 1, max(index - _MESSAGE, 0), -1)
    first = next((at - 1 for at in above if lines[at].strip() in ("---", "...")), None)
    if first is None or not lines[first].lstrip().startswith("not ok"):
        return None
    below = range(index, min(index + _REACH, len(lines)))
    last = next((at for at in below if lines[at].strip() == "..."), index)
    text = "\n".join(lines[first : last + 1])
    if not (said := _TAP_MESSAGE.search(text)):
        return None
    return Trace(
        first, last, read_errors(" ".join(said[2].split()).strip("'"), text.rpartition("stack:")[2])[0]
    )


def _python(lines: Sequence[str], index: int) -> tuple[int, int] | None:
    indent = lines[index][: len(lines[index]) - len(lines[index].lstrip())]
    for at in range(index - 1, max(index - _REACH, -1), -1):
        if lines[at].startswith(f"{indent}Traceback (most"):
            return at, index
        if not lines[at].startswith(f"{indent}  "):
            break
    return None


def _last_frame(lines: Sequence[str], index: int) -> int:
    """A message of some lines may come before the frames, but nothing comes between them."""
    last = index
    for at in range(index + 1, min(index + _REACH, len(lines))):
        line = lines[at]
        if _BELOW.match(line):
            last = at
        elif at - last > (20 if line[:1] in " \t+-" else 2) or last > index or _HEADING.match(line):
            break
    return last
