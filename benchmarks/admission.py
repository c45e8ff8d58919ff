"""CPU time of one admission pass over a long queue: python -m benchmarks.admission"""

import gc
import random
import time
from collections.abc import Callable
from statistics import median

from machine_pool.admission import (
    Fleet,
    History,
    Machine,
    Need,
    PastReservation,
    Quota,
    Request,
    Reservation,
    Snapshot,
    admit,
)

NOW = 100_000.0
REPEATS = 3


def scenario(batches: int, machines: int, busy: float, kinds: int, quotas: bool) -> Callable[[], Snapshot]:
    """A queue in which no two batches share a forecast. Each snapshot starts with empty caches."""
    rng = random.Random(0)
    labels = [frozenset({f"kind{n}"}) for n in range(kinds)]
    inventory = [Machine(f"m{n}", labels[n % kinds], rng.choice([8, 16, 64])) for n in range(machines)]

    def request(n: int) -> Request:
        needs = [
            Need("main", min(rng.choice([1, 1, 1, 2, 4, 8]), machines // kinds // 2), rng.choice(labels))
        ]
        if rng.random() < 0.2:
            needs.append(Need("server", 1, cpus=16))
        waited, limit, keys = rng.uniform(0, 7200), rng.uniform(600, 7200), (f"shard{n}", f"suite{n % 50}")
        return Request(
            f"b{n}", f"p{n % 20}", NOW - waited, limit, tuple(needs), rng.choice([0, 0, 0, 1]), keys
        )

    waiting = [request(n) for n in range(batches)]
    runs = [
        PastReservation(r.keys, r.limit, r.limit * rng.random(), r.width) for r in waiting[: batches // 10]
    ]
    taken = [
        Reservation(
            m.name, f"p{n % 20}", frozenset({m.name}), NOW - 600, NOW + rng.uniform(1, 6600), keys=("suite0",)
        )
        for n, m in enumerate(rng.sample(inventory, int(busy * machines)))
    ]
    limits = {f"p{n}": Quota(machines // 20, 2 * machines, borrow=n % 2 == 0) for n in range(20) if quotas}
    return lambda: Snapshot(NOW, Fleet(inventory), waiting, taken, (), limits, History(runs))


def seconds(snapshot: Callable[[], Snapshot]) -> float:
    gc.collect()
    start = time.process_time()
    admit(snapshot())
    return time.process_time() - start


def main() -> None:
    print(f"{'':28}{'1,000 x 200':>12}{'10,000 x 2,000':>16}{'ratio':>7}")
    for name, kinds, quotas in ("alike", 1, False), ("8 kinds, quotas", 8, True), ("100 kinds", 100, False):
        for busy in (0, 0.5, 0.95):
            sizes = [scenario(1000 * n, 200 * n, busy, kinds, quotas) for n in (1, 10)]
            timings = [[seconds(size) for size in sizes] for _ in range(REPEATS)]
            tenth, whole = map(median, zip(*timings, strict=True))
            print(
                f"{f'{name}, {busy:.0%} busy':28}{tenth:11.3f}s{whole:15.3f}s{whole / tenth:7.1f}", flush=True
            )


if __name__ == "__main__":
    main()
