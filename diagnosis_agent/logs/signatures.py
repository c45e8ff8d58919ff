"""The messages by which kernels, runtimes, compilers, databases and test runners name a cause."""

from enum import Enum
from functools import cache

from diagnosis_agent.scanning import Scanner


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
    LOCAL_SERVICE = "a service did not answer"
    NETWORK = "a network service could not be reached"
    EXHAUSTED = "a process ran out of memory or another resource"
    KILLED = "a process was killed from outside"
    TIMEOUT = "something hung or ran out of time"
    COMMAND = "a command is missing"
    IMPORT = "a module could not be imported"
    COMPILER = "the code does not build"
    ASSERTION = "an assertion failed"
    LINT = "the code fails a static check"
    EXCEPTION = "an error was raised and not handled"


MACHINE_FAULTS = frozenset({Sign.DISK_FULL, Sign.OOM_KILL, Sign.HARDWARE, Sign.KERNEL, Sign.MACHINE_LOST})
CRASHES = frozenset({Sign.SANITIZER, Sign.DEADLOCK, Sign.CRASH, Sign.DATABASE})
GRAVE = MACHINE_FAULTS | CRASHES  # worth showing wherever in a log they stand

_PATTERNS = {
    Sign.DISK_FULL: r"(?i:no space left on device|disk quota exceeded|not enough space on the disk)|ENOSPC:"
    r"|database or disk is full|Disk is full|Disk full \(",
    Sign.OOM_KILL: r"[Oo]ut of memory: Kill|invoked oom-killer|oom-kill:|OOMKilled(?:$|[^\"]|\": ?true)"
    r"|killed by the OOM killer|low on resource: memory",
    Sign.HARDWARE: r"I/O error,? (?:on )?dev|\[Hardware Error\]|EXT4-fs error|Remounting filesystem read-only"
    r"|: Input/output error|\] Input/output error|Stale (?:NFS )?file handle|[Uu]ncorrectable ECC|NVRM: Xid"
    r"|fallen off the bus|critical medium error",
    Sign.KERNEL: r"Kernel panic - |kernel BUG at |BUG: (?:unable to handle|kernel NULL|soft lockup)|Oops: \d"
    r"|general protection fault[:,]|detected stalls? on CPU",
    Sign.MACHINE_LOST: r"runner has received a shutdown signal|lost communication with the server"
    r"|Job failed \(system failure\)|Cannot connect to the Docker daemon|client_loop: send disconnect"
    r"|Connection to \S+ closed by remote host|Agent went offline",
    Sign.SANITIZER: r"(?:ERROR|WARNING|SUMMARY): \w+Sanitizer|:\d: runtime error: |\d\d: runtime error: "
    r"|WARNING: DATA RACE|== Invalid (?:read|write|free)|BUG: KASAN",
    Sign.DEADLOCK: r"all goroutines are asleep|Java-level deadlock",
    Sign.CRASH: r"Segmentation fault|segfault at |\(core dumped\)|SIG(?:SEGV|ABRT|BUS|ILL|FPE)[:,) ]"
    r"|(?:signal|by|with) SIG(?:SEGV|ABRT|BUS|ILL|FPE)|(?:got|by|with) signal (?:11|6)\b|Fatal Python error"
    r"|double free or corruption|stack smashing detected|terminate called |\*\*\*Exception: SegFault"
    r"|(?:^|\s)panic: |fatal error: concurrent map|has overflowed its stack",
    Sign.DATABASE: r"PANIC:  |TRAP: [Ff]ailed|InnoDB.*(?:Assertion failure|page corruption)|\[FATAL\].*InnoDB"
    r"|is marked as crashed|invalid page in block|database disk image is malformed",
    Sign.FIXTURE: r"fixture '\w+' not found|ScopeMismatch|\" called directly"
    r"|ParameterResolutionException"
    r"|UnnecessaryStubbingException|InvalidUseOfMatchersException",
    Sign.LOCAL_SERVICE: r"(?i:connection refused|connection reset by peer|address already in use)"
    r"|ECONNREFUSED|ECONNRESET|EADDRINUSE|MySQL server has gone away|Lost connection to MySQL",
    Sign.NETWORK: r"(?i:could not resolve host|temporary failure (?:in name resolution|resolving)"
    r"|name or service not known|network is unreachable|no route to host|TLS handshake timeout"
    r"|connect(?:ion)? timed out|: no such host|503:? Service (?:Temporarily )?Unavailable|502:? Bad Gateway"
    r"|504:? Gateway Time|429:? Too Many Requests|rate limit exceeded|toomanyrequests:|: i/o timeout)"
    r"|EAI_AGAIN|getaddrinfo ENOTFOUND|ETIMEDOUT|UnknownHostException|remote end hung up|returned error: 50\d"
    r"|Failed to connect to \w+\.[a-z]|ConnectTimeoutError",
    Sign.EXHAUSTED: r"OutOfMemoryError|\bMemoryError|(?i:cannot allocate memory|too many open files)"
    r"|(?:heap|CUDA|runtime:) out of memory|std::bad_alloc|fork: (?:retry: )?Resource temporarily",
    Sign.KILLED: r"(?:^|\d )Killed(?:$|  )|Killed signal terminated|signal: killed|signal:? 9\b"
    r"|(?:code|status|with|Error) 137\b",
    Sign.TIMEOUT: r"test timed out|Timeout \(\d+:\d|\+ Timeout \+|Failed: Timeout|Timeout(?:Error"
    r"|Exception|Expired)"
    r"|No output has been received|exceeded the maximum (?:time|execution)|[Tt]imeout of \d+ ?ms exceeded"
    r"|Exceeded timeout of|[Tt]imed out (?:after|waiting)|\*\*\*Timeout|Full thread dump|deadline exceeded"
    r"|blocked for more than \d|did not complete in time",
    Sign.COMMAND: r": command not found|sh: \d+: \S+ not found|is not recognized as an internal"
    r"|executable file not found in",
    Sign.IMPORT: r"(?:ModuleNotFound|Import|Load|NoClassDefFound)Error: |Cannot find module '"
    r"|error while loading shared libraries",
    Sign.COMPILER: r"\w:\d+(?::\d+)?: (?:fatal )?error[: ]|error(?:\[E\d+\]| (?:TS|CS|C|LNK)\d+):"
    r"|undefined reference to|Undefined symbols for|\.(?:java|kt):\[\d+,\d+\] |\[error\] \S+\.scala:\d"
    r"|\.go:\d+:\d+: (?:undefined|cannot|syntax|too many|not enough|missing|declared|\S+ imported)"
    r"|(?:Syntax|Indentation)Error: |(?:^|\s)e: \S+\.kt",
    Sign.ASSERTION: r"Assertion(?:Failed)?(?:Error|Exception)|ComparisonFailure|[Aa]ssertion failed"
    r"|ssertion `.*[`'] failed"
    r"|^(?:E +)?assert |Failed asserting|[Ee]xpected[: ].*(?:but (?:was|got|found)|, got |to equal)"
    r"|expect\(received\)|Failure/Error: +expect|Expected equality of|Minitest::Assertion|XCTAssert\w* failed"
    r"|_test\.go:\d+: .*(?:got|want|expected)|Error: +Not equal|Assertion with \S+ failed|DID NOT RAISE"
    r"|#\s+Failed test|Result (?:content|length) mismatch|Assert\.\w+\(\) Failure",
    Sign.LINT: r":\d+:\d+: [EFWC]\d\d\d |\d:\d+ +error  |[Ww]ould reformat|Code style issues found"
    r"|Formatting violations|[1-9]\d* offenses? detected",
    Sign.EXCEPTION: r"\w(?:Error|Exception)(?::|\)|$)|' (?:\(\d+\) )?panicked at ",
}
_SIGNS = list(Sign)


@cache
def scanner() -> Scanner:
    """Its patterns are in the order of `Sign`."""
    return Scanner([_PATTERNS[sign].encode() for sign in Sign])


def signs(text: bytes) -> list[Sign]:
    found = scanner().scan(text)
    return [_SIGNS[index] for index, _ in sorted(found)] if found else []
