"""Has the agent answer a case as an ordinary task, so that it runs exactly as it does in production."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass

from diagnosis_agent.protocol import Ending, Reason
from testyard.agent_tasks.actions import stop_task
from testyard.agent_tasks.attempt import is_undispatched, postpone
from testyard.agent_tasks.creation import NewTask, create_task
from testyard.agent_tasks.leases import reconcile
from testyard.agent_tasks.local import run_here
from testyard.agent_tasks.queries import Session, TaskDetail, Trace, get_task, list_traces
from testyard.agent_tasks.states import UNFINISHED, State
from testyard.core.actor import SYSTEM, Actor
from testyard.core.yard import Yard
from testyard.evaluation.files import read_json, write_json
from testyard.evaluation.folders import TrialFolder
from testyard.evaluation.records import Answer, Config
from testyard_base.errors import Conflict, NotFound

POLL_SECONDS = 0.5
HEAD_START_SECONDS = 60


class Interrupted(Exception):
    """The run was told to stop. What is unfinished is left for a resume."""


@dataclass(frozen=True)
class Outcome:
    ending: Ending
    traces: list[Trace]
    answer: Answer  # with all but the part that is scored


class Agents:
    """Runs tasks as children of this process or, with `pods`, leaves them to the worker and Airflow."""

    def __init__(self, yard: Yard, owner: Actor, pods: bool, stopping: threading.Event) -> None:
        self._yard, self._owner, self._pods, self._stopping = yard, owner, pods, stopping
        self._live: set[int] = set()

    def perform(self, trial: TrialFolder, task: Callable[[], NewTask]) -> Outcome:
        task_id = self._earlier(trial) or self._start(trial, task())
        self._live.add(task_id)
        try:
            detail = self._await(task_id)
        finally:
            self._live.discard(task_id)
        session = detail.sessions[0]
        if self._stopping.is_set() and session.state is not State.SUCCEEDED:
            raise Interrupted
        ending = Ending(
            reason=Reason(session.reason or ""), summary=session.summary, result=session.result or {}
        )
        traces = list(self._traces(task_id))
        write_json(trial.raw, ending)
        trial.note("\n".join(map(_logged, traces)))
        return Outcome(ending, traces, _answer(detail, session))

    def stop_all(self) -> None:
        for task_id in list(self._live):
            self._stop(task_id)

    def _earlier(self, trial: TrialFolder) -> int | None:
        """The task of a run that was killed, if its work is not lost."""
        if not trial.task.exists():
            return None
        known = read_json(trial.task)
        with suppress(NotFound):
            detail = get_task(self._yard, SYSTEM, known["id"])
            task, attempt = detail.task, detail.sessions[0].attempts[-1]
            at_work = task.state in UNFINISHED and not attempt.stop_requested_at
            if task.created_at == known["created_at"] and (at_work or task.state is State.SUCCEEDED):
                return task.id
        return None

    def _start(self, trial: TrialFolder, task: NewTask) -> int:
        with self._yard.store.write() as conn:
            started = create_task(conn, self._owner, task)
            if not self._pods:  # or a worker might take it first, and run it with another model
                postpone(conn, started.attempt_id, HEAD_START_SECONDS)
        created_at = get_task(self._yard, SYSTEM, started.task_id).task.created_at
        write_json(trial.task, {"id": started.task_id, "created_at": created_at})
        return started.task_id

    def _await(self, task_id: int) -> TaskDetail:
        while (detail := get_task(self._yard, SYSTEM, task_id)).task.state in UNFINISHED:
            attempt = detail.sessions[0].attempts[-1]
            if self._stopping.is_set():
                self._stop(task_id)
                raise Interrupted
            if self._pods:
                self._insist_on_a_worker(detail)
            elif attempt.state is State.PENDING and run_here(self._yard, attempt.id):
                continue
            else:
                reconcile(self._yard)  # a killed run's lease lapses, and there may be no worker to see it
            self._stopping.wait(POLL_SECONDS)
        return detail

    def _insist_on_a_worker(self, detail: TaskDetail) -> None:
        cluster, first = self._yard.settings.agent.cluster, detail.sessions[0].attempts[0]
        if not cluster or first.state is not State.PENDING:
            return
        with self._yard.store.read() as conn:
            unseen = is_undispatched(conn, first.id, cluster.start_within)
        if unseen:
            self._stop(detail.task.id)
            raise Conflict("no worker handed the task to Airflow; start `testyard worker`")

    def _stop(self, task_id: int) -> None:
        with suppress(Conflict):  # it has just ended
            stop_task(self._yard, SYSTEM, task_id)

    def _traces(self, task_id: int) -> Iterator[Trace]:
        cursor = None
        while traces := list_traces(self._yard, SYSTEM, task_id, cursor).items:
            yield from traces
            cursor = traces[-1].id


def _answer(detail: TaskDetail, session: Session) -> Answer:
    last, why = session.attempts[-1], session.summary.strip().partition("\n")[0][:500]
    return Answer(
        error=None if session.state is State.SUCCEEDED else f"{session.reason}: {why}",
        model=last.model or None,
        task_id=detail.task.id,
        usage=detail.usage,
        seconds=last.ended_at - last.started_at if last.started_at and last.ended_at else 0,
    )


def _logged(trace: Trace) -> str:
    return f"== {trace.kind}: {trace.title} {trace.data.get('arguments', '')}\n{trace.body}".rstrip()


@dataclass
class Layer[Asked](ABC):
    yard: Yard
    config: Config

    @abstractmethod
    def check(self, case: Asked) -> list[str]:
        """What is wrong with the case. It spends no token, and comes before any answer."""

    @abstractmethod
    def answer(self, case: Asked, trial: TrialFolder, agents: Agents) -> Answer: ...

    @abstractmethod
    def score(self, case: Asked, answer: Answer, trial: TrialFolder) -> dict[str, float]:
        """An answer that failed scores as what there is of it, so that failing never raises a mean."""

    def pod_profile(self, kind: str) -> str | None:
        """The one that tasks of that kind get in production."""
        cluster = self.yard.settings.agent.cluster
        return kind if cluster and kind in cluster.profiles else None
