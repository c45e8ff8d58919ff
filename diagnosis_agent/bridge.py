"""Runs the agent as a child process, and carries its files to the control plane and back."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Protocol

from tenacity import Retrying, retry_if_exception_type, wait_exponential

from diagnosis_agent import run_folder as files
from diagnosis_agent.protocol import Context, Ending, Job, Orders, Reason, Request, Trace, Update
from diagnosis_agent.run_folder import RunFolder, Tail
from testyard_base.errors import YardError

GRACE_SECONDS = 20  # for an agent to save its work after a stop or its deadline
OUTAGE_SECONDS = 120  # past the deadline, for the control plane to come back
QUIET_SECONDS = 0.5  # between updates when there is no news: how soon a stop is seen
TICK_SECONDS = 0.05

# The agent inherits nothing else: no store URL, no forge token, not the attempt's own token.
INHERITED = ("PATH", "HOME", "LANG", "TZ", "TMPDIR", "PYTHONPATH", "SSL_CERT_FILE", "SSL_CERT_DIR")
PROXIES = ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY")


class Unreachable(Exception):
    """The control plane is away for now."""


class Revoked(Exception):
    """The attempt has ended or its lease has lapsed, so nothing more is accepted."""


class Link(Protocol):
    """The control plane: the store itself beside a child process, and the API from a pod."""

    def fetch(self, folder: RunFolder) -> None:
        """Puts the job and its inputs in the folder. An `AgentError` says why there can be none."""

    def exchange(self, update: Update) -> Orders: ...


class Bridge:
    def __init__(self, folder: RunFolder, link: Link) -> None:
        self._folder, self._link = folder, link
        self._traces, self._requests = Tail(folder.traces, Trace), Tail(folder.requests, Request)
        self._unsent: list[Trace] = []
        self._unanswered: dict[str, Request] = {}
        self._deadline = time.monotonic() + OUTAGE_SECONDS
        self._exchanged_at = 0.0
        self._stopping = False

    def carry(self, model: Mapping[str, str]) -> bool:
        """True once an ending is stored; False if something else killed the agent, as the kernel may."""
        ending: Ending | None
        try:
            self._patiently(lambda: self._link.fetch(self._folder))
        except YardError as error:
            ending = Ending(reason=Reason.REFUSED, summary=str(error))
        else:
            ending = self._run_agent(model)
        self._unanswered.clear()
        while self._unsent or self._collect_traces():
            self._patiently(self._exchange)
        self._patiently(lambda: self._exchange(ending))
        return ending is not None

    def _run_agent(self, model: Mapping[str, str]) -> Ending | None:
        job = Job.model_validate_json(self._folder.job.read_bytes())
        self._deadline = time.monotonic() + job.limits.seconds + GRACE_SECONDS
        inherited = {k: v for k, v in os.environ.items() if k in INHERITED or k.upper() in PROXIES}
        with self._folder.log.open("wb") as log:
            agent = subprocess.Popen(
                [sys.executable, "-P", "-m", "diagnosis_agent", f"--bridge={os.getpid()}", self._folder.root],
                env={**inherited, **model},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        try:
            while (code := agent.poll()) is None and time.monotonic() < self._deadline:
                self._relay()
                time.sleep(TICK_SECONDS)
        finally:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(agent.pid, signal.SIGKILL)
            agent.wait()
        return files.read(self._folder.ending, Ending) or self._ending_without_a_word(code)

    def _ending_without_a_word(self, code: int | None) -> Ending | None:
        if code is None:
            reason = Reason.STOPPED if self._stopping else Reason.TIME_LIMIT
            return Ending(reason=reason, summary="The agent did not end by itself, and was killed.")
        if code in (-signal.SIGKILL, -signal.SIGTERM):
            return None
        output = self._folder.log.read_text(errors="replace")[-4000:]
        return Ending(reason=Reason.CRASHED, summary=f"The agent exited with status {code}.\n{output}")

    def _relay(self) -> None:
        self._unanswered |= {request.nonce: request for request in self._requests.take()}
        due = time.monotonic() - self._exchanged_at >= QUIET_SECONDS
        if self._unsent or self._collect_traces() or self._unanswered or due:
            try:
                self._exchange()
            except Unreachable:
                time.sleep(QUIET_SECONDS)  # the agent works on, and its files keep the news

    def _collect_traces(self) -> bool:
        self._unsent = self._traces.take()
        return bool(self._unsent)

    def _exchange(self, ending: Ending | None = None) -> None:
        context = files.read(self._folder.context, Context)
        requests = list(self._unanswered.values())
        update = Update(context=context, traces=self._unsent, requests=requests, ending=ending)
        orders = self._link.exchange(update)
        self._unsent, self._exchanged_at = [], time.monotonic()
        files.replace(self._folder.control, orders.control)
        for nonce in self._unanswered.keys() & orders.answers.keys():
            files.replace(self._folder.answers / nonce, orders.answers[nonce])
            del self._unanswered[nonce]
        if orders.control.stop and not self._stopping:
            self._stopping = True
            self._deadline = min(self._deadline, time.monotonic() + GRACE_SECONDS)

    def _patiently[Result](self, action: Callable[[], Result]) -> Result:
        return Retrying(
            retry=retry_if_exception_type(Unreachable),
            wait=wait_exponential(0.2, max=3),
            stop=lambda _: time.monotonic() > self._deadline + OUTAGE_SECONDS,
            reraise=True,
        )(action)
