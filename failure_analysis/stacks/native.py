"""The frames of compiled programs, as debuggers, sanitizers and their own signal handlers print them."""

import re
from collections.abc import Sequence
from functools import lru_cache

from failure_analysis.stacks.tracebacks import Frame

SIGNAL_FRAME = "<signal handler called>"

_LONGEST = 4000  # characters of a line; templates make long ones
_AT = r"(?P<path>[^\s:()]+):(?P<line>\d{1,9})(?::\d+)?"
_FORMS = [
    re.compile(pattern)
    for pattern in (
        # lldb
        rf"[ *]*frame #\d+: (?:0x\w+ )?(?P<lib>[^`]+)`(?P<name>.+?)(?: at {_AT}| \+ \d+)?(?: \[\w+\])*$",
        # gdb, pstack, eu-stack, systemd-coredump and the sanitizers
        rf"\s*+#\d+ ++(?:0x\w++ ++(?:in )?)?(?P<name>.*?)(?: (?:at )?{_AT})?"
        r"(?: from (?P<lib>\S+)|(?: <null>)? ?\((?P<object>[^\s()]+) ?\+ ?0x\w+\))?(?: \(BuildId: \w+\))?$",
        # valgrind
        rf"==\d+== +(?:at|by) 0x\w+: (?P<name>.+?)(?: \({_AT}\)| \((?:in|within) (?P<lib>\S+)\))?$",
        # glog, Abseil and folly
        r"\s*(?:PC: )?@ ++(?:0x)?[0-9a-f]{6,} ++(?:(?:\d+|\(unknown\))  ++)?(?P<name>.+?)"
        rf"(?: {{1,2}}(?:at )?{_AT})?$",
        # the JVM's crash file
        r"(?:# )?[CV]  \[(?P<lib>[^\]+]+)\+0x\w+\] *+(?P<name>.*?)(?:\+0x\w+)?$",
        r"[jJ] +(?:\d+%? +(?:c[12] )?)?(?P<name>[\w$]+\.[\w.$<>]+)\(.*",
        # glibc's backtrace_symbols, where a process's title may stand for its file
        rf"\s*+(?:{_AT}|(?P<lib>[^()]*+))\((?P<name>.*?)(?:\+(?:0x)?\w+)?\) ?\[0x\w+\]$",
        r"\s*+(?P<lib>[^()]+?)(?P<name>) ?\[0x[0-9a-f]{6,}\]$",
    )
]
_GO = re.compile(r"\s+(?P<path>\S+\.go):(?P<line>\d{1,9})(?: \+0x.*)?$")
_RUST = re.compile(rf"\s+at {_AT}$")
_RUST_NAME = re.compile(r"\s*\d+: +(?:0x\w+ - )?(.+?)(?:::h[0-9a-f]{16})?$")
_UNKNOWN = re.compile(r"\?+|<?\(?unknown\)?>?|<null>|n/a|___lldb_unnamed.*|0x\w+")
_BRACKETS = re.compile(r"<[^<>]*>|\[[^\[\]]*\]|\{[^{}]*\}")
_OPERATOR = re.compile(r"operator ?(?:\(\)|\[\]|new|delete|[^\w\s(]+)")
_WORKING_FOLDER = re.compile(r"^/.*?/\d+/work/|^(?:\.\./)+(?!sysdeps|csu)")

_RUNTIME_PLACE = re.compile(
    r"sysdeps/|nptl/|csu/|^\./(?:stdlib|malloc|assert|ctype|libio|stdio-common|debug|signal|elf)/"
    r"|^/usr/(?:include|lib/gcc)/|/include/c\+\+/|libsanitizer|compiler-rt|sanitizer_common|vg_replace_"
    r"|libstdc\+\+|libsupc\+\+|libgcc|googletest/|/glibc-|^/rustc/|/go[\d.]*/src/|_testmain\.go"
    r"|^(?:lib(?:c|m|dl|rt|pthread|c\+\+\w*|[a-z]{1,2}san|system_\w+)[.-]|ld-|linux-vdso|vgpreload)"
)
_RUNTIME_NAME = re.compile(
    r"__|_IO_|_int_|_Unwind_|(?:std|testing|Catch|doctest)::|pthread_|operator (?:new|delete)"
    r"|(?:_start|start_thread|clone3?|syscall|g?signal|raise|abort|kill|panic|malloc_printerr)$"
    r"|(?:mem(?:cpy|move|set|cmp|chr)|strn?(?:len|cpy|cmp|cat|dup|casecmp|chr)|free|(?:m|c|re)alloc)$"
)
_ALLOCATOR = re.compile(
    r"(?:[a-z]{1,2}|\w{1,7}__?)(?:try)?(?:(?:m|c|re)alloc|strdup)\w*$|(?:[a-z]|je_|tc_|mi_|my_)free$"
)
_WAITS = re.compile(r"(?i)mutex|condvar|cond_?(?:timed)?wait|sem_?wait|(?:^|_|::)(?:rd|wr|spin)?lock$|sleep$")
_DYING = re.compile(
    r"(?i)abort|assert|panic|fatal|terminate|crash|backtrace|stack_?trace|sig(?:segv|nal)|exceptionalcondition"
    r"|errfinish|logmessage|check_?fail|unreachable|(?:^|_|::)(?:die|fail|bug|raise|throw)$|_throw$|kill"
)
_ASSERTS = re.compile(r"(?i)(?:assert(?:ion)?(?:_?fail\w*|with\w+)?|panic|ExceptionalCondition)$")
_DYING_DEPTH = 16


@lru_cache(maxsize=4096)
def native_frame(line: str, previous: str = "") -> Frame | None:
    """A frame with no source has its library as its path, or no path at all if it is the program's own."""
    if go := _GO.match(line):  # Go and Rust name the function on the line before
        return Frame(_WORKING_FOLDER.sub("", go["path"]), int(go["line"]), previous.rpartition("(")[0])
    if (rust := _RUST.match(line)) and (named := _RUST_NAME.match(previous)):
        return Frame(source_path(rust["path"]).removeprefix("./"), int(rust["line"]), named[1])
    if len(line) > _LONGEST:
        line = f"{line[:300]} {line[-300:]}"
    if "#" not in line[:16] and "0x" not in line and "@" not in line and not line.startswith("j  "):
        return None
    if not (match := next(filter(None, (form.match(line) for form in _FORMS)), None)):
        return None
    parts = match.groupdict()
    library = (parts.get("lib") or parts.get("object") or "").rpartition("/")[2]
    path = parts.get("path") or (library if re.search(r"\.(?:so|dylib)\b", library) else "")
    if line.lstrip().startswith("#") and not (path or re.search(r"0x\w|\(|<signal", line)):
        return None  # a numbered line of some other kind
    return Frame(source_path(path), int(parts.get("line") or 0), function_name(parts["name"]))


def source_path(path: str) -> str:
    """Without the working folder, which differs from run to run."""
    return re.sub(r"(?<![^/])[\w-]+/\.\./", "", _WORKING_FOLDER.sub("", path))


def function_name(signature: str) -> str:
    """The bare name, without its return type, template arguments, parameters and the compiler's suffixes."""
    if signature == SIGNAL_FRAME or signature.startswith("__restore_rt"):
        return SIGNAL_FRAME
    if _UNKNOWN.fullmatch(signature.removesuffix(" ()").strip()):
        return ""
    name = _demangled(signature).replace("(anonymous namespace)::", "").replace("{anonymous}::", "")
    operator = _OPERATOR.search(name.partition(" (")[0])
    name = name[: operator.start()] + "@" if operator else name
    while (shorter := _BRACKETS.sub("", name)) != name:
        name = shorter
    name = (name.partition("(")[0].split() or [""])[-1].lstrip("*&")
    if operator and name.endswith("@"):
        return name[:-1] + operator[0]
    return re.sub(r"\.(?:isra|part|cold|constprop|lto_priv|llvm)\b.*|@.*", "", name)


def _demangled(symbol: str) -> str:
    """Only the name of a C++ symbol, which is all that `_ZN2db5Table3GetEv` is needed for."""
    if not (start := re.match(r"_ZN?[KL]?", symbol)):
        return symbol
    parts, rest = [], symbol[start.end() :]
    if rest.startswith("St"):
        parts, rest = ["std"], rest[2:]
    while size := re.match(r"(?:I[a-z]+E|B5cxx11)*(\d{1,4})", rest):  # simple template arguments are passed
        end = size.end() + int(size[1])
        parts.append(rest[size.end() : end])
        rest = rest[end:] if "N" in start[0] else ""
    if rest[:1] in ("C", "D") and parts:
        parts.append("~" * (rest[0] == "D") + parts[-1])
    return "::".join(part for part in parts if not part.startswith("_GLOBAL__N")) or symbol


def is_runtime(frame: Frame) -> bool:
    """Whether it is in the language's or the system's libraries, a sanitizer or a test framework."""
    if frame.path.endswith(".go"):
        return frame.in_library or frame.function == "panic" or bool(_RUNTIME_PLACE.search(frame.path))
    return bool(_RUNTIME_PLACE.search(frame.path) or _RUNTIME_NAME.match(frame.function))


def before_dying(stack: Sequence[Frame], *, deliberate: bool) -> list[Frame]:
    """The stack at the fault: without the signal's handler and, if `deliberate`, the way to abort."""
    top = list(stack[:_DYING_DEPTH])
    handled = [at for at, frame in enumerate(stack) if frame.function == SIGNAL_FRAME]
    # Without symbols, the return from a handler shows only as a nameless frame of the C library.
    handled = (
        handled
        or [
            at
            for at, frame in enumerate(top[:6])
            if not frame.function and re.match(r"lib(?:c|pthread)[.-]|linux-vdso", frame.path)
            if at < len(stack) - 3 and (at == 0 or any(_DYING.search(f.function) for f in top[:at]))
        ][:1]
    )
    rest = list(stack[handled[-1] + 1 :] if handled else stack)
    if not deliberate:
        return rest
    # A project's own assertion handler may call functions of any name on its way to abort.
    own = [at for at, frame in enumerate(rest) if not is_runtime(frame)][:3]
    rest = rest[max((at for at in own if is_assertion(rest[at])), default=0) :]
    ending = (at for at, frame in enumerate(rest) if not (is_runtime(frame) or _is_dying(frame)))
    return rest[next(ending, 0) :]


def is_assertion(frame: Frame) -> bool:
    """Whether it is a function that is called only when an assertion has failed."""
    return bool(_ASSERTS.search(frame.function)) and "test" not in frame.function.lower()


def _is_dying(frame: Frame) -> bool:
    name = frame.function
    return not name or bool(
        _DYING.search(name) and not re.search(r"(?i)TestBody|test_|abort_?[a-z]{4}", name)
    )


def blamed(stack: Sequence[Frame]) -> list[Frame]:
    """The program's own frames, from the one that is most likely at fault outwards.

    An allocator, or a thin wrapper of a lock or a library function such as `my_strlen`, does as it was told.
    """
    own: list[Frame] = []
    called = ""
    for frame in stack:
        name = frame.function.rpartition("::")[2]
        if is_runtime(frame):
            called = name.rpartition("_")[2] or "?"
        elif name or frame.line:
            wraps = len(called) > 4 and name.endswith(called) and len(name) - len(called) <= 4
            if own or not (wraps or _ALLOCATOR.match(name) or (called and _WAITS.search(frame.function))):
                own.append(frame)
    return own


def stack_at(lines: Sequence[str], start: int, end: int) -> tuple[list[Frame], int]:
    """The first stack between two lines, and the index of its last line."""
    frames: list[Frame] = []
    last = start
    for at in range(start, end):
        line = lines[at]
        frame = native_frame(line, lines[at - 1] if at else "")
        restarts = frame and re.match(r"[ *]*(?:frame )?#0\b", line)
        if len(frames) == 1 and frame and (restarts or at - last > 2):
            frames = []  # the faulting instruction, given ahead of the whole stack
        elif frames and (restarts or _has_ended(line, at - last, alone=len(frames) == 1)):
            break
        if frame:
            frames.append(frame)
            last = at
    return frames, last


def _has_ended(line: str, gap: int, *, alone: bool) -> bool:
    if alone:
        return gap > 40
    return gap > 2 or line.startswith("created by ") or not re.sub(r"^==\d+==", "", line).strip()
