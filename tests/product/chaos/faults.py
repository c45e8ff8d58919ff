"""The faults. Each strikes only what the lab started, undoes itself, and returns what it struck."""

import random
import threading
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import psutil

from tests.product.chaos.lab import GRACE, LEASE, diagnose
from tests.support.cluster import kubectl
from tests.support.model_server import HANG, raw, status

BATCHES_A_ROUND = 60


@dataclass(frozen=True)
class Blow:
    fault: str
    target: str
    began: float
    ended: float


class Saboteur:
    """Strikes in a seeded order, paced by the batches that have ended, so that faults meet work."""

    def __init__(self, lab, seed):
        self.lab, self.blows = lab, []
        self.calm = threading.Event()  # the run is over, so a fault need not wait for a victim
        self.busy_machines = []
        self._dice = random.Random(seed)
        self._locks = defaultdict(threading.Lock)
        faults = [*FAULTS, *[kill_scheduler] * lab.options.airflow, *[delete_pod] * lab.options.pods]
        rounds = max(1, lab.options.batches // BATCHES_A_ROUND)
        self._plan = [fault for _ in range(rounds) for fault in self._dice.sample(faults, len(faults))]
        self._threads, self._struck = ThreadPoolExecutor(len(self._plan)), []

    def keep_up(self, share_ended):
        due = self._plan[len(self._struck) : 1 + int(len(self._plan) * share_ended / 0.75)]
        for fault in due[:1]:
            self._struck.append(self._threads.submit(self._strike, fault, random.Random(self._dice.random())))

    def needs_agent(self):
        waiting = (kill_agent, kill_supervisor, delete_pod, break_model)
        return any(self._locks[fault].locked() for fault in waiting)

    def is_done(self):
        return len(self._struck) == len(self._plan) and all(each.done() for each in self._struck)

    def stop(self):
        self.calm.set()
        for each in self._struck:
            each.result()

    @contextmanager
    def one_of(self, names, dice):
        """A target that no other fault is using."""
        idle = [name for name in names if not self._locks[name].locked()]
        name = dice.choice(idle or names)
        with self._locks[name]:
            yield name

    @contextmanager
    def machine(self, dice):
        machines = {each.name: each for each in self.lab.ssh.machines}
        with self.one_of(self.busy_machines or list(machines), dice) as name:
            yield machines[name]

    def _strike(self, fault, dice):
        with self._locks[fault]:
            began = time.time()
            if target := fault(self, dice):
                self.blows.append(Blow(fault.__name__, target, began, time.time()))


def _kill(lab, name):
    with suppress(psutil.NoSuchProcess):
        lab.process(name).kill()
    return name


def kill_worker(saboteur, dice):
    with saboteur.one_of(saboteur.lab.workers, dice) as name:
        return _kill(saboteur.lab, name)


def kill_api(saboteur, dice):
    return _kill(saboteur.lab, "api")


def kill_scheduler(saboteur, dice):
    return _kill(saboteur.lab, "airflow-scheduler")


def _await_agent(saboteur):
    while not (agents := saboteur.lab.agents.processes()) and not saboteur.calm.wait(0.5):
        pass
    return agents[0] if agents else None


def kill_agent(saboteur, dice):
    while agent := _await_agent(saboteur):
        with suppress(psutil.NoSuchProcess):
            agent.kill()
            return "agent"
    return None


def kill_supervisor(saboteur, dice):
    """Orphans an agent, by killing the worker or Airflow task that started it."""
    while (agent := _await_agent(saboteur)) and not saboteur.calm.wait(dice.uniform(0, 3)):
        with suppress(psutil.NoSuchProcess):
            if agent.is_running() and (supervisor := saboteur.lab.agents.supervisor_of(agent)):
                supervisor.kill()
                return "supervisor"
    return None


def delete_pod(saboteur, dice):
    """As a drained node loses it, or with no grace, as a dead one does."""
    manner = dice.choice([[], ["--force", "--grace-period=0"]])
    while _await_agent(saboteur):
        for pod in saboteur.lab.agents.pods():
            if kubectl("delete", "pod", pod, "--ignore-not-found", "--wait=false", *manner):
                return pod
    return None


def pause_worker(saboteur, dice):
    with saboteur.one_of(saboteur.lab.workers, dice) as name, suppress(psutil.NoSuchProcess):
        process = saboteur.lab.process(name)
        process.suspend()
        time.sleep(LEASE * dice.uniform(1.5, 2.5))
        process.resume()
    return name


def restart_mysql(saboteur, dice):
    saboteur.lab.mysql.stop()
    time.sleep(dice.uniform(0, 3))
    saboteur.lab.mysql.start()
    return "mysql"


def _drop(saboteur, dice, seconds):
    with saboteur.machine(dice) as machine:
        machine.stop()
        time.sleep(seconds)
        machine.start()
    return machine.name


def drop_host_briefly(saboteur, dice):
    return _drop(saboteur, dice, dice.uniform(2, 5))


def drop_host_past_grace(saboteur, dice):
    return _drop(saboteur, dice, GRACE * 1.5)


def reboot_host(saboteur, dice):
    with saboteur.machine(dice) as machine:
        machine.reboot("Kernel panic - not syncing: Fatal exception\n")
    return machine.name


def fill_archive(saboteur, dice):
    archive = saboteur.lab.archive
    assert archive.is_mount()
    with (archive / "filler").open("wb", buffering=0) as filler:
        until = time.monotonic() + dice.choice([5, GRACE * 1.3])
        while time.monotonic() < until:
            try:
                filler.write(bytes(1 << 20))
            except OSError:
                time.sleep(0.1)
    (archive / "filler").unlink()
    return "archive"


def break_model(saboteur, dice):
    model = saboteur.lab.model
    model.script, asked = (
        [dice.choice([status(500), status(429, retry_after=1), raw(b"<html>"), HANG])],
        len(model.requests),
    )
    while len(model.requests) < asked + 1 and not saboteur.calm.wait(0.5):
        pass
    saboteur.calm.wait(3)
    model.script = [diagnose]
    return "model" if len(model.requests) > asked else None


def refuse_webhooks(saboteur, dice):
    saboteur.lab.receiver.answer = lambda request: 503
    time.sleep(5)
    saboteur.lab.receiver.answer = lambda request: 200
    return "receiver"


FAULTS = [
    *(kill_worker, kill_api, kill_agent, kill_supervisor, pause_worker, restart_mysql),
    *(drop_host_briefly, drop_host_briefly, drop_host_past_grace, reboot_host),
    *(fill_archive, break_model, refuse_webhooks),
]
