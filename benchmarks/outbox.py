"""Drains the outbox to a real HTTP receiver, against a plain one-row SKIP LOCKED loop in the same run.

    python -m benchmarks.outbox [--events N] [--store URL_OF_AN_EMPTY_DATABASE]

Both sides send the same signed request with the same function, so only the queueing differs.
"""

import argparse
import asyncio
import multiprocessing
import os
import socket
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from aiohttp import web
from sqlalchemy import func, select

from testyard.core.settings import Settings
from testyard.core.yard import Yard
from testyard.deliveries import drain
from testyard.installation import open_yard
from testyard.notifications.webhooks import post_event
from testyard.outbox.events import Event, EventState, Key, publish
from testyard.outbox.tables import outbox_events as events

ROUNDS = 5


def receive(listener: socket.socket) -> None:
    async def accept(request: web.Request) -> web.Response:
        await request.read()
        return web.Response()

    app = web.Application()
    app.router.add_post("/", accept)
    web.run_app(app, sock=listener, print=None, access_log=None, loop=asyncio.new_event_loop())


def plain_loop(yard: Yard) -> None:
    """Claims a row, delivers it outside the transaction, and acknowledges it."""
    oldest = select(events).where(events.c.state == EventState.PENDING).order_by(events.c.id).limit(1)
    while True:
        with yard.store.write() as conn:
            row = conn.execute(oldest.with_for_update(skip_locked=True)).mappings().first()
            if row is None:
                return
            this = events.update().where(events.c.id == row["id"])
            conn.execute(this.values(state="claimed"))
        post_event(yard, row["destination"].partition(":")[2], [Event.of(row)])
        with yard.store.write() as conn:
            conn.execute(this.values(state=EventState.DELIVERED))


def rates(yard: Yard, consumer: Callable[[Yard], None], count: int, destinations: int) -> tuple[float, float]:
    """Events for each second that passed, and for each second of the consumer's CPU."""
    with yard.store.write() as conn:
        conn.execute(events.delete())
        for number in range(count):
            data = {"batch": number, "outcome": "failed", "counts": {"passed": 1200, "failed": 3}}
            to = [f"webhook:{number % destinations}"]
            publish(conn, Key("batch", number, 1, "batch.finished"), "db", data, to)
    began, cpu_began = time.perf_counter(), time.process_time()
    consumer(yard)
    took, cpu_took = time.perf_counter() - began, time.process_time() - cpu_began
    with yard.store.read() as conn:
        assert conn.scalar(select(func.count()).where(events.c.state == EventState.DELIVERED)) == count
    return count / took, count / cpu_took


def compare(yard: Yard, count: int, destinations: int) -> None:
    rounds = [[rates(yard, each, count, destinations) for each in (drain, plain_loop)] for _ in range(ROUNDS)]
    for which, unit in enumerate(("second", "CPU second")):
        ours, plain = (statistics.median(each[side][which] for each in rounds) for side in (0, 1))
        print(
            f"{yard.store.engine.name}, {count} events to {destinations}: "
            f"{ours:.0f} a {unit} against {plain:.0f}, {ours / plain:.1f} times"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=1000)
    parser.add_argument("--store", help="by default, SQLite in a temporary folder")
    options = parser.parse_args()
    os.environ["BENCHMARK_SECRET"] = "secret"
    with socket.create_server(("127.0.0.1", 0)) as listener, tempfile.TemporaryDirectory() as home:
        multiprocessing.Process(target=receive, args=(listener,), daemon=True).start()
        webhook = {"url": f"http://127.0.0.1:{listener.getsockname()[1]}", "secret": "env:BENCHMARK_SECRET"}
        notifications = {"webhooks": {str(number): webhook for number in range(10)}}
        yard = open_yard(Settings(home=Path(home), store=options.store, notifications=notifications))
        for destinations in (1, 10):
            compare(yard, options.events, destinations)


if __name__ == "__main__":
    main()
