"""One of several processes that drive the same reservations, any of which may be killed at any line."""

import os
import random
import sys
import threading
import time
import traceback
from collections import Counter
from contextlib import suppress

from sqlalchemy import event

from machine_pool import cleaning, reservations
from machine_pool.control import Job
from machine_pool.errors import Fenced
from machine_pool.health import Result
from testyard.installation import open_yard
from testyard.machines import reserving
from testyard.machines.acquiring import acquire, roll_back_stalled
from testyard.machines.cleaning import clean


def contend(home, seed):
    """Anything that should never happen is appended to `violations` in the home."""
    os.environ["TESTYARD_HOME"] = str(home)
    cleaning.LEASE = 4
    yard, chance = open_yard(), random.Random(seed)

    def report(text):
        with (home / "violations").open("a") as violations:
            violations.write(text + "\n")

    _watch_transactions(yard, report)
    try:
        while True:
            _take_a_turn(yard, home, chance)
    except Exception:
        report(traceback.format_exc())


def _watch_transactions(yard, report):
    """No program, and no thread that could start one, may be started with a connection in hand."""
    in_hand = Counter()
    event.listen(yard.store.engine, "checkout", lambda *_: in_hand.update([threading.get_ident()]))
    event.listen(yard.store.engine, "checkin", lambda *_: in_hand.subtract([threading.get_ident()]))

    def hook(name, arguments):
        if name.startswith(("subprocess.Popen", "_thread.start_")) and in_hand[threading.get_ident()] > 0:
            report(f"{name} in a transaction:\n{''.join(traceback.format_stack())}")

    sys.addaudithook(hook)


def _take_a_turn(yard, home, chance):
    roll_back_stalled(yard)
    reserving.admit(yard)
    with yard.store.read() as conn:
        granted = reservations.find(conn, reservations.table.c.state.in_(("acquiring", "active")))
    if granted and acquire(yard, (batch := chance.choice(granted)).id):
        # The pool's reset script is all that removes this folder, so a second batch would trip over it.
        job = Job("test", f"mkdir ../../in-use || echo {batch.id} shared $PWD >> {home}/violations")
        with suppress(Fenced):
            for control in reserving.controls(yard, batch.id)["main"]:
                control.launch(job)
                control.status("test", wait=30)
        with yard.store.write() as conn:
            reserving.release(yard, conn, batch.id, result=Result(True, "suite"))
    clean(yard)
    time.sleep(chance.uniform(0, 0.2))
