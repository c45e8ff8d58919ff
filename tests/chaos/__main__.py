"""Runs batches of known outcome under faults, then checks what became of them. Exits 1 on a violation."""

import argparse
import shutil
import signal
import sys
import tempfile
import time
from dataclasses import fields
from functools import partial
from pathlib import Path

import pytest

from tests.chaos.checks import CHECKS, violations
from tests.chaos.run import Options, run, summary

SHOWN = 10


def read_options():
    parser = argparse.ArgumentParser("python -m tests.chaos", description=__doc__)
    for option in fields(Options):
        kind = {"action": "store_true"} if option.type is bool else {"type": option.type}
        parser.add_argument(f"--{option.name}", default=option.default, help="default: %(default)s", **kind)
    options = Options(**vars(parser.parse_args()))
    if not (3 <= options.machines <= 250 and options.batches >= 1 and options.workers >= 1):
        parser.error("give 3 to 250 machines, and at least one batch and one worker")
    return options


def main():
    options, began = read_options(), time.monotonic()
    folder = Path(tempfile.mkdtemp(prefix="testyard-chaos-"))
    print(f"{options} in {folder}", flush=True)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the lab is taken down
    try:
        seen = run(folder, options, partial(print, flush=True))
    except pytest.skip.Exception as missing:
        sys.exit(f"Cannot run here: {missing}")
    print(*summary(seen), sep="\n")
    found = violations(seen)
    for name in (check.__name__ for check in CHECKS):
        lines = found.get(name, [])
        print(f"{name}: {f'{len(lines)} violations' if lines else 'holds'}", *lines[:SHOWN], sep="\n    ")
    print(f"It took {time.monotonic() - began:.0f} s.")
    if found:
        (folder / "faults.txt").write_text("".join(f"{blow}\n" for blow in seen.blows))
        sys.exit(f"The logs, the marks and MySQL's files are kept in {folder}.")
    shutil.rmtree(folder)
    if len(seen.orders) < options.batches:
        sys.exit(f"There was time for only {len(seen.orders)} of the batches; raise --minutes.")


main()
