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

from tests.product.chaos.checks import CHECKS, violations
from tests.product.chaos.run import STACKS, Options, run, summary
from tests.support.cluster import running_cluster
from tests.support.mysql import find_mysqld

SHOWN = 10


def read_options():
    parser = argparse.ArgumentParser("python -m tests.product.chaos", description=__doc__)
    for option in fields(Options):
        kind = {"choices": STACKS} if option.name == "stack" else {"type": option.type}
        parser.add_argument(f"--{option.name}", default=option.default, help="default: %(default)s", **kind)
    options = Options(**vars(parser.parse_args()))
    if not (3 <= options.machines <= 250 and options.batches >= 1 and options.workers >= 1):
        parser.error("give 3 to 250 machines, and at least one batch and one worker")
    return options


def run_in_a_cluster(options):
    find_mysqld()  # installed now, since the cluster's network has no way out
    with running_cluster() as cluster, cluster.joined():
        run_and_report(options)


def run_and_report(options):
    began = time.monotonic()
    folder = Path(tempfile.mkdtemp(prefix="testyard-chaos-"))
    print(f"{options} in {folder}", flush=True)
    seen = run(folder, options, partial(print, flush=True))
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


def main():
    options = read_options()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the lab is taken down
    try:
        (run_in_a_cluster if options.pods else run_and_report)(options)
    except pytest.skip.Exception as missing:
        sys.exit(f"Cannot run here: {missing}")


main()
