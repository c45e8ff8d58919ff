"""One run: work and faults together, then time to recover, then the evidence."""

import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass

from tests.product.chaos.checks import violations
from tests.product.chaos.evidence import airflow_runs, gather, query
from tests.product.chaos.faults import Saboteur
from tests.product.chaos.lab import Lab
from tests.product.chaos.people import People
from tests.product.chaos.workload import draw_orders

RECOVERY_SECONDS = 180
STACKS = ("workers", "airflow", "kubernetes")  # each adds to the one before

LIVE = "SELECT id, submission_id, is_build, state FROM batches WHERE state NOT IN ('done', 'cancelled')"
BUSY = "SELECT name FROM machines WHERE state = 'busy' ORDER BY name"


@dataclass(frozen=True)
class Options:
    seed: int = 1
    batches: int = 500
    machines: int = 40
    workers: int = 3
    stack: str = "kubernetes"
    minutes: float = 60

    @property
    def airflow(self):
        return self.stack != "workers"

    @property
    def pods(self):
        return self.stack == "kubernetes"


def run(folder, options, say=print):
    """Returns the evidence. After `options.minutes` nothing more is submitted, and no fault begins."""
    with Lab(folder, options) as lab:
        people = People(lab, draw_orders(options.seed, options.batches))
        saboteur = Saboteur(lab, options.seed)
        try:
            _work(lab, people, saboteur, say)
        finally:
            saboteur.stop()
        return _recover(lab, people, saboteur.blows)


def _work(lab, people, saboteur, say):
    from MySQLdb import OperationalError

    total, began, said_at = lab.options.batches, time.monotonic(), 0
    while (elapsed := time.monotonic() - began) < lab.options.minutes * 60:
        time.sleep(0.5)
        lab.revive()
        with suppress(OperationalError):  # MySQL is being restarted
            live, saboteur.busy_machines = query(lab, LIVE), [row["name"] for row in query(lab, BUSY)]
            ended = len(people.placed.keys() - {batch["submission_id"] for batch in live})
            if saboteur.busy_machines or ended:
                saboteur.keep_up(ended / total)
            # Workers finish what Airflow is late for. Unless we wait for it, they would soon do everything.
            runs = sum(state in ("queued", "running") for state in airflow_runs(lab).values())
            people.submit(room=int(lab.options.machines * 1.5) - max(len(live), runs))
            people.attend(live)
            if saboteur.needs_agent():
                people.ask_for_a_diagnosis()
            if ended == total and not runs and saboteur.is_done():
                return
            if elapsed > said_at + 30:
                said_at = elapsed
                say(f"{elapsed:4.0f} s: {ended} of {total} ended, {runs} runs, {len(saboteur.blows)} faults")


def _recover(lab, people, blows):
    """Leases must lapse and machines be cleaned. What is still wrong after that is a violation."""
    deadline = time.monotonic() + RECOVERY_SECONDS
    while violations(seen := gather(lab, people, blows)) and time.monotonic() < deadline:
        lab.revive()
        people.attend(query(lab, LIVE))
        time.sleep(1)
    return seen


def summary(seen):
    counts = {
        "faults": (blow.fault for blow in seen.blows),
        "batches": (each["outcome"] if each["state"] == "done" else each["state"] for each in seen.batches),
        "Airflow runs": seen.runs.values(),
        "attempts": (each["reason"] or each["state"] for each in seen.attempts),
        "machine events": (each["state"] for each in seen.events),
        "notifications": {each["key"]: each["kind"] for each in seen.received}.values(),
    }
    for title, names in counts.items():
        tally = Counter(names)
        parts = (f"{count} {name}" for name, count in tally.most_common())
        yield f"{tally.total()} {title}: {', '.join(parts)}"
