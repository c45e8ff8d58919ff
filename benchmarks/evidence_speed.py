"""Evidence against grep on logs of a gigabyte: python -m benchmarks.evidence_speed [DATA_DIR]

Each log hides one cause a third of the way in. With a folder of gzipped logs, one is also made of those.
"""

import gzip
import json
import os
import random
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

SIZE = int(os.environ.get("LOG_BYTES", 10**9))
GREP = ["grep", "-aciE", "error|fail|fatal|exception|traceback|panic"]
CAUSE = b"ledger.c:212:9: error: 'balance' undeclared (first use in this function)\n"
_random = random.Random(0)
_WORDS = ["".join(_random.choices("abcdefghijklmnopqrstuvwxyz", k=7)) for _ in range(5000)]


def _lines(message: Callable[[], str], count: int = 200_000) -> bytes:
    stamped = (f"2026-03-01T10:{n % 60:02}:07.{n:06}Z {message()}\n" for n in range(count))
    return "".join(stamped).encode()


def _calm() -> str:
    return f"INFO worker-{_random.randrange(16)} served request {_random.getrandbits(64):x} in 12 ms"


def _retry() -> str:
    return f"ERROR worker-{_random.randrange(16)} request {_random.getrandbits(64):x} failed, will retry"


def _unique() -> str:
    return "ERROR " + " ".join(_random.choices(_WORDS, k=6))


def _real(folder: Path) -> bytes:
    return b"".join(gzip.decompress(path.read_bytes()) + b"\n" for path in sorted(folder.rglob("*.gz"))[::2])


SHAPES: dict[str, Callable[[], bytes]] = {
    "no errors": lambda: _lines(_calm),
    "an error in 20 lines": lambda: _lines(lambda: _retry() if _random.random() < 0.05 else _calm()),
    "only errors": lambda: _lines(_retry),
    "only errors, all different": lambda: _lines(_unique),
    "lines of 16 MB": lambda: _lines(_calm).replace(b"\n", b" ") + b"\n",
}


def write_log(path: Path, filler: bytes) -> int:
    """Returns the number of the cause's line."""
    copies = max(round(SIZE / len(filler)), 3)
    with path.open("wb") as file:
        for copy in range(copies):
            file.write(CAUSE * (copy == copies // 3) + filler)
    return filler.count(b"\n") * (copies // 3) + 1


def measure(command: list[str]) -> tuple[float, float, bytes]:
    """CPU seconds, peak megabytes and output. GNU time reports them, since a child's peak starts at ours."""
    timed = ["time", "--quiet", "--format=%U %S %M", *command]
    done = subprocess.run(timed, capture_output=True, env={**os.environ, "LC_ALL": "C"})
    user, system, peak = map(float, done.stderr.split()[-3:])
    return user + system, peak / 1024, done.stdout


def main() -> None:
    shapes = SHAPES | ({"real CI logs": partial(_real, Path(sys.argv[1]))} if sys.argv[1:] else {})
    print(f"{'log':28}{'grep s':>8}{'ours s':>8}{'ratio':>7}{'MB':>6}  rank of the cause")
    with TemporaryDirectory() as scratch:
        log = Path(scratch, "big.log")
        for name, filler in shapes.items():
            cause = write_log(log, filler())
            grep, _, _ = measure([*GREP, str(log)])
            ours, peak, output = measure([sys.executable, "-m", "testyard", "evidence", str(log), "--json"])
            ranges = json.loads(output)["ranges"]
            rank = next(
                (str(n) for n, (first, last) in enumerate(ranges, 1) if first <= cause <= last), "none"
            )
            print(f"{name:28}{grep:8.2f}{ours:8.2f}{ours / grep:7.1f}{peak:6.0f}  {rank}", flush=True)


if __name__ == "__main__":
    main()
