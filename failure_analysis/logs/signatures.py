"""The messages by which kernels, runtimes, compilers, databases and test runners name a cause."""

from enum import Enum
from functools import cache

from testyard_base.pattern_scanner import Scanner


class Sign(Enum):
    """Where a line shows several signs, the first listed wins."""

    DISK_FULL = "a disk was full"
    OOM_KILL = "a process was killed for lack of memory"
    HARDWARE = "the machine reported a hardware or file system fault"
    KERNEL = "the kernel crashed or locked up"
    MACHINE_LOST = "the machine or its container service went away"
    SANITIZER = "a sanitizer found a memory or threading error"
    DEADLOCK = "the program deadlocked"
    CRASH = "a process crashed"
    DATABASE = "the database server failed"
    FIXTURE = "a test's fixture or set-up is broken"
    LOCAL_SERVICE = "a service or its port was not available"
    NETWORK = "a network service could not be reached"
    EXHAUSTED = "a process ran out of memory or another resource"
    KILLED = "a process was killed from outside"
    TIMEOUT = "something hung or ran out of time"
    ACCESS = "the job was refused access"
    CHECKOUT = "the code could not be checked out"
    DEPENDENCY = "a dependency could not be found or installed"
    COMMAND = "a command is missing"
    IMPORT = "a module could not be imported"
    COMPILER = "the code does not build"
    ASSERTION = "an assertion failed"
    OUTPUT = "the output is not as expected"
    LINT = "the code fails a static check"
    EXCEPTION = "an error was raised and not handled"


MACHINE_FAULTS = frozenset({Sign.DISK_FULL, Sign.OOM_KILL, Sign.HARDWARE, Sign.KERNEL, Sign.MACHINE_LOST})
CRASHES = frozenset({Sign.SANITIZER, Sign.DEADLOCK, Sign.CRASH, Sign.DATABASE})
GRAVE = MACHINE_FAULTS | CRASHES  # worth showing wherever in a log they stand

# Hyperscan compiles many small patterns three times faster than a few long alternations.
_PATTERNS = {
    Sign.DISK_FULL: (
        "(?i)no space left on device", "(?i)disk quota exceeded", "(?i)not enough space on the disk",
        "ENOSPC:", "database or disk is full", "Disk is full", r"Disk full \(",
    ),
    Sign.OOM_KILL: (
        "[Oo]ut of memory: Kill", "invoked oom-killer", "oom-kill:", r'OOMKilled(?:$|[^"]|": ?true)',
        "killed by the OOM killer", "low on resource: memory",
    ),
    Sign.HARDWARE: (
        "I/O error,? (?:on )?dev", r"\[Hardware Error\]", "EXT4-fs error",
        "Remounting filesystem read-only", ": Input/output error", r"\] Input/output error",
        "Stale (?:NFS )?file handle", "[Uu]ncorrectable ECC", "NVRM: Xid", "fallen off the bus",
        "critical medium error",
    ),
    Sign.KERNEL: (
        "Kernel panic - ", "kernel BUG at ", "BUG: (?:unable to handle|kernel NULL|soft lockup)",
        r"Oops: \d", "general protection fault[:,]", "detected stalls? on CPU",
    ),
    Sign.MACHINE_LOST: (
        "runner has received a shutdown signal", "lost communication with the server",
        r"Job failed \(system failure\)", "Cannot connect to the Docker daemon",
        "client_loop: send disconnect", r"Connection to \S+ closed by remote host", "Agent went offline",
    ),
    Sign.SANITIZER: (
        r"(?:ERROR|WARNING|SUMMARY): \w+Sanitizer", r":\d: runtime error: ", r"\d\d: runtime error: ",
        "WARNING: DATA RACE", "== Invalid (?:read|write|free)", "BUG: KASAN",
    ),
    Sign.DEADLOCK: (
        "all goroutines are asleep", "Java-level deadlock",
    ),
    Sign.CRASH: (
        "Segmentation fault", "segfault at ", r"\(core dumped\)", "SIG(?:SEGV|ABRT|BUS|ILL|FPE)[:,) ]",
        "(?:signal|by|with) SIG(?:SEGV|ABRT|BUS|ILL|FPE)", r"(?:got|by|with) signal (?:11|6)\b",
        "Fatal Python error", "double free or corruption", "stack smashing detected", "terminate called ",
        r"\*\*\*Exception: SegFault", r"(?:^|\s)panic: ", "fatal error: concurrent map",
        "has overflowed its stack", r"(?:by|[Cc]aught) signal:? (?:11|6)\b", "=== ASSERTION FAILED",
        r"\d\] Check failed: ", "Assertion `.*' failed\\.", "Guru Meditation",
    ),
    Sign.DATABASE: (
        "PANIC:  ", "TRAP: [Ff]ailed", "InnoDB.*(?:Assertion failure|page corruption)",
        r"\[FATAL\].*InnoDB", "is marked as crashed", "invalid page in block",
        "database disk image is malformed",
    ),
    Sign.FIXTURE: (
        r"fixture '\w+' not found", "ScopeMismatch", r'" called directly', "ParameterResolutionException",
        "UnnecessaryStubbingException", "InvalidUseOfMatchersException",
    ),
    Sign.LOCAL_SERVICE: (
        "(?i)connection refused", "(?i)connection reset by peer", "(?i)address already in use",
        "ECONNREFUSED", "ECONNRESET", "EADDRINUSE", "MySQL server has gone away",
        "Lost connection to MySQL",
    ),
    Sign.NETWORK: (
        "(?i)could not resolve host", "(?i)temporary failure (?:in name resolution|resolving)",
        "(?i)name or service not known", "(?i)network is unreachable", "(?i)no route to host",
        "(?i)TLS handshake timeout", "(?i)connect(?:ion)? timed out", "(?i): no such host",
        "(?i)503:? Service (?:Temporarily )?Unavailable", "(?i)502:? Bad Gateway", "(?i)504:? Gateway Time",
        "(?i)429:? Too Many Requests", "(?i)rate limit exceeded", "(?i)toomanyrequests:",
        "(?i): i/o timeout", "EAI_AGAIN", "getaddrinfo ENOTFOUND", "ETIMEDOUT", "UnknownHostException",
        "remote end hung up", r"returned error: 50\d", r"Failed to connect to \w+\.[a-z]",
        "ConnectTimeoutError",
    ),
    Sign.EXHAUSTED: (
        "OutOfMemoryError", r"\bMemoryError", "(?i)cannot allocate memory", "(?i)too many open files",
        "(?:heap|CUDA|runtime:) out of memory", "std::bad_alloc", "fork: (?:retry: )?Resource temporarily",
    ),
    Sign.KILLED: (
        r"(?:^|\d )Killed(?:$|  )", "Killed signal terminated", "signal: killed", r"signal:? 9\b",
        r"(?:code|status|with|Error) 137\b",
    ),
    Sign.TIMEOUT: (
        "test timed out", r"Timeout \(\d+:\d", r"\+ Timeout \+", "Failed: Timeout",
        "Timeout(?:Error|Exception|Expired)", "No output has been received",
        "exceeded the maximum (?:time|execution)", r"[Tt]imeout of \d+ ?ms exceeded", "Exceeded timeout of",
        "[Tt]imed out (?:after|waiting)", r"\*\*\*Timeout", "Full thread dump", "deadline exceeded",
        r"blocked for more than \d", "did not complete in time", r"^\[TIMEOUT\]",
    ),
    Sign.COMMAND: (
        ": command not found", r"sh: \d+: \S+ not found", "is not recognized as an internal",
        "executable file not found in",
    ),
    Sign.IMPORT: (
        "(?:ModuleNotFound|Import|Load|NoClassDefFound)Error: ", "Cannot find module '",
        "error while loading shared libraries",
    ),
    Sign.COMPILER: (
        r"\w:\d+(?::\d+)?: (?:fatal )?error[: ]", r"error(?:\[E\d+\]| (?:TS|CS|C|LNK)\d+):",
        "undefined reference to", "Undefined symbols for", r"\.(?:java|kt):\[\d+,\d+\] ",
        r"\[error\] \S+\.scala:\d",
        r"\.go:\d+:\d+: (?:undefined|cannot|syntax|too many|not enough|missing|declared|\S+ imported)",
        "(?:Syntax|Indentation)Error: ", r"(?:^|\s)e: \S+\.kt",
    ),
    Sign.ASSERTION: (
        "Assertion(?:Failed)?(?:Error|Exception)", "ComparisonFailure", "[Aa]ssertion failed",
        "ssertion `.*[`'] failed", "^(?:E +)?assert ", "Failed asserting",
        "[Ee]xpected[: ].*(?:but (?:was|got|found)|, got |to equal)", r"expect\(received\)",
        "Failure/Error: +expect", "Expected equality of", "Minitest::Assertion", r"XCTAssert\w* failed",
        r"_test\.go:\d+: .*(?:got|want|expected)", "Error: +Not equal", r"Assertion with \S+ failed",
        "DID NOT RAISE", r"#\s+Failed test", "Result (?:content|length) mismatch",
        r"Assert\.\w+\(\) Failure",
    ),
    Sign.LINT: (
        r":\d+:\d+: [EFWC]\d\d\d ", r"\d:\d+ +error  ", "[Ww]ould reformat", "Code style issues found",
        "Formatting violations", r"[1-9]\d* offenses? detected",
    ),
    Sign.EXCEPTION: (
        r"\w(?:Error|Exception)(?::|\)|$)", r"' (?:\(\d+\) )?panicked at ",
    ),
}  # fmt: skip
_SIGN_OF_PATTERN = [sign for sign in Sign for _ in _PATTERNS.get(sign, ())]


@cache
def scanner() -> Scanner:
    return Scanner([pattern.encode() for sign in Sign for pattern in _PATTERNS.get(sign, ())])


def signs(text: bytes) -> list[Sign]:
    """In the order of `Sign`."""
    found = scanner().scan(text)
    return list(dict.fromkeys(_SIGN_OF_PATTERN[index] for index, _ in sorted(found))) if found else []
