"""CPU time of a whole admission pass, store included: python -m benchmarks.stored_admission"""

import gc
import random
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from machine_pool import scheduling
from machine_pool.admission import Need
from testyard.core.settings import Settings
from testyard.core.store import clock
from testyard.core.yard import Yard
from testyard.installation import open_yard
from testyard.machines import reserving
from testyard.machines.cleaning import clean
from testyard.machines.pools import all_pools

PASSES = 5


def timed_pass(yard: Yard) -> tuple[float, float, list[int]]:
    """Seconds to read and decide, seconds with the pool locked, and the batches that started."""
    (pool,) = all_pools(yard)
    gc.collect()
    start = time.process_time()
    with yard.store.read() as conn:
        plan = scheduling.plan(conn, clock(conn), pool)
    planned = time.process_time()
    with yard.store.write() as conn:
        started = plan and scheduling.commit(conn, pool, plan)
    return planned - start, time.process_time() - planned, started or []


def measure(batches: int, machines: int, home: Path) -> None:
    yard = open_yard(Settings.model_validate({"home": home, "pools": {"local": {"machines": machines}}}))
    rng = random.Random(0)
    with yard.store.write() as conn:
        for n in range(batches):
            needs, keys = [Need(count=rng.choice([1, 1, 1, 2, 4, 8]))], (f"shard{n}", f"suite{n % 50}")
            reserving.request(yard, conn, n, "local", f"p{n % 20}", needs, rng.uniform(600, 7200), keys=keys)
    *first, running = timed_pass(yard)
    report(f"{batches:,} x {machines:,}, empty pool", *first, len(running))
    later = []
    for ended in running[:PASSES]:
        with yard.store.write() as conn:
            reserving.release(yard, conn, ended)
        clean(yard)
        deciding, locked, started = timed_pass(yard)
        later.append((deciding, locked, len(started)))
    report(f"{batches:,} x {machines:,}, one ended", *map(median, zip(*later, strict=True)))


def report(name: str, deciding: float, locked: float, started: float) -> None:
    print(f"{name:28}{deciding:15.3f}s{locked:9.3f}s{started:9.0f}", flush=True)


def main() -> None:
    print(f"{'':28}{'read and decide':>16}{'locked':>10}{'started':>9}")
    for scale in (1, 10):
        with TemporaryDirectory() as home:
            measure(1000 * scale, 200 * scale, Path(home))


if __name__ == "__main__":
    main()
