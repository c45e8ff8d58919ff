"""One run of an agent: its model, its budget, and its line to the outside."""

import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager, suppress
from typing import Any

import psutil

from diagnosis_agent import run_folder as files
from diagnosis_agent.model import Model
from diagnosis_agent.protocol import Answer, Context, Control, Limits, Reason, Request, Trace, TraceKind
from diagnosis_agent.run_folder import RunFolder
from diagnosis_agent.tools import clip
from testyard_base.errors import AgentError

POLL_SECONDS = 0.05
STATE_THE_PRICE = "Set TESTYARD_MODEL_INPUT_PRICE and TESTYARD_MODEL_OUTPUT_PRICE to the real ones"


class Ended(Exception):
    """The run may not go on."""

    def __init__(self, reason: Reason, detail: str) -> None:
        super().__init__(detail)
        self.reason = reason


class AgentRun:
    """Shared by every loop of the run, so that a supervisor and its workers spend one budget.

    It expects to have the process to itself: an aborted tool call kills the children started during it.
    """

    def __init__(self, model: Model, limits: Limits, folder: RunFolder) -> None:
        self.model, self.limits, self.folder = model, limits, folder
        self.turns = 0
        self.output_bytes = 0
        self._deadline = model.deadline = time.monotonic() + limits.seconds
        self._context = Context()
        self._counting = threading.Lock()
        self._calling = threading.Lock()

    def trace(self, kind: TraceKind, title: str, body: str = "", *, agent: str = "", **data: Any) -> None:
        body = clip(body, self.limits.call_bytes + 1024)
        files.append(
            self.folder.traces, Trace(kind=kind, agent=agent, title=title[:200], body=body, data=data)
        )

    def report(self, status: str, tool: str | None = None) -> None:
        self._context = Context(status=status, step=self.turns, tool=tool)
        self.beat()

    def beat(self) -> None:
        fresh = {"heartbeat": time.time(), "model": self.model.name[:200], "usage": self.model.usage}
        files.replace(self.folder.context, self._context.model_copy(update=fresh))

    def control(self) -> Control:
        return files.read(self.folder.control, Control) or Control()

    def request(self, name: str, /, **arguments: Any) -> Any:
        """Asks the control plane, and waits. Its refusal is an `AgentError`."""
        request = Request(name=name, arguments=arguments)
        files.append(self.folder.requests, request)
        while (answer := files.read(self.folder.answers / request.nonce, Answer)) is None:
            self.check()
            time.sleep(POLL_SECONDS)
        if answer.error is not None:
            raise AgentError(answer.error)
        return answer.value

    def check(self) -> None:
        if self.control().stop:
            raise Ended(Reason.STOPPED, "Stopped on request.")
        if time.monotonic() >= self._deadline:
            raise Ended(Reason.TIME_LIMIT, f"Reached the limit of {self.limits.seconds:g} seconds.")

    def begin_turn(self) -> None:
        self.check()
        usage, limits = self.model.usage, self.limits
        if self.model.budgeted_usd >= limits.cost_usd:
            assumed = f", at an assumed price. {STATE_THE_PRICE}" if usage.cost_usd is None else ""
            raise Ended(Reason.COST_LIMIT, f"Reached the limit of ${limits.cost_usd:g}{assumed}.")
        if usage.tokens >= limits.tokens:
            raise Ended(Reason.TOKEN_LIMIT, f"Reached the limit of {limits.tokens:,} tokens.")
        with self._counting:
            if self.turns >= limits.turns:
                raise Ended(Reason.STEP_LIMIT, f"Reached the limit of {limits.turns} turns.")
            self.turns += 1

    def bounded[Result](self, work: Callable[[], Result], seconds: float = float("inf")) -> Result:
        """Does `work`, but gives up on a stop, at the run's deadline, or (TimeoutError) after `seconds`."""
        self.check()
        outcome: Future[Result] = Future()

        def attempt() -> None:
            try:
                outcome.set_result(work())
            except BaseException as error:
                outcome.set_exception(error)

        # Not an executor's thread: the process must be able to exit while a request hangs.
        threading.Thread(target=attempt, daemon=True).start()
        give_up = time.monotonic() + seconds
        while not wait([outcome], POLL_SECONDS).done:
            self.check()
            if time.monotonic() >= give_up:
                raise TimeoutError(f"The call was killed after {seconds:g} seconds. Ask for less.")
        return outcome.result()

    def call[Result](self, work: Callable[[], Result], seconds: float) -> Result:
        """A tool's work. Calls take turns, so tools need no locks and their processes can be told apart."""
        with self._calling, _killing_new_children_on_abort():
            return self.bounded(work, seconds)


@contextmanager
def _killing_new_children_on_abort() -> Iterator[None]:
    earlier = set(psutil.Process().children(recursive=True))
    try:
        yield
    except TimeoutError, Ended:
        for child in set(psutil.Process().children(recursive=True)) - earlier:
            with suppress(psutil.NoSuchProcess):
                child.kill()
        raise
