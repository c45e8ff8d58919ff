"""Waiting happens in the triggerer, so that it holds no worker slot."""

import asyncio
from abc import abstractmethod
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from airflow.triggers.base import BaseTrigger, TaskSuccessEvent, TriggerEvent

from testyard.batches.queries import get_submission
from testyard.batches.states import Step
from testyard.pipeline.advance import Advancer, reaches
from testyard_airflow.yard import actor, yard

# asyncio's own has a few threads more than the host has cores, which as many silent machines would fill.
_threads = ThreadPoolExecutor(Advancer.MAX_THREADS)


class _Polling(BaseTrigger):
    """Asks every `poll` seconds. With `ends_task`, the task has nothing left to do and is not resumed."""

    def __init__(self, **arguments: Any) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.arguments = arguments

    def serialize(self) -> tuple[str, dict[str, Any]]:
        return f"{type(self).__module__}.{type(self).__name__}", self.arguments

    @abstractmethod
    def is_over(self) -> bool: ...

    async def run(self) -> AsyncIterator[TriggerEvent]:
        while True:
            try:
                if await asyncio.get_running_loop().run_in_executor(_threads, self.is_over):
                    break
            except Exception:
                self.log.exception("Still waiting: the store or a machine may be back in a moment")
            await asyncio.sleep(self.arguments["poll"])
        yield TaskSuccessEvent() if self.arguments.get("ends_task") else TriggerEvent(self.arguments)  # type: ignore[no-untyped-call]


class BatchTrigger(_Polling):
    """Advances `batch_id` until the step `until` is due."""

    def is_over(self) -> bool:
        return reaches(yard(), self.arguments["batch_id"], Step(self.arguments["until"]))


class SubmissionTrigger(_Polling):
    """Waits until every batch of `submission_id` has ended."""

    def is_over(self) -> bool:
        return get_submission(yard(), actor(), self.arguments["submission_id"]).ended
