"""What Testyard adds to a command: `python -m benchmarks.overhead`. Wall-clock medians, on a quiet host."""

import os
import statistics
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

RUNS = 7
TESTYARD = str(Path(sys.executable).with_name("testyard"))


def seconds(command: list[str], folder: str, home: str | None = None) -> float:
    times = []
    for run in range(RUNS):
        env = {**os.environ, "TESTYARD_HOME": f"{folder}/{home or run}"}
        began = time.perf_counter()
        subprocess.run(command, cwd=folder, env=env, check=True, capture_output=True)
        times.append(time.perf_counter() - began)
    return statistics.median(times)


def main() -> None:
    with TemporaryDirectory() as folder:
        print(f"testyard --help: {seconds([TESTYARD, '--help'], folder):.2f} s")
        for tests in (1, 10_000, 100_000):
            cases = "".join(f'<testcase classname="c{n // 50}" name="t{n}"/>' for n in range(tests))
            Path(folder, "source.xml").write_text(f"<testsuite>{cases}</testsuite>")
            command = f"cp {folder}/source.xml report.xml"
            Path(folder, "s.yaml").write_text(f"name: s{tests}\ncommand: {command}\nreports: [report.xml]\n")
            alone = seconds(["sh", "-c", command], folder)
            empty, used = (
                seconds([TESTYARD, "run", "s.yaml"], folder, home) - alone for home in (None, "used")
            )
            print(
                f"testyard run, {tests:,} tests: adds {empty:.2f} s in a new home, {used:.2f} s in a used one"
            )
            subprocess.run(["rm", "-rf", *(f"{folder}/{run}" for run in range(RUNS))], check=True)


if __name__ == "__main__":
    main()
