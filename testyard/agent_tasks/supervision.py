"""What the holder of an attempt does while its agent runs, in a child process or a pod alike."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from pydantic import ValidationError
from sqlalchemy import select

from diagnosis_agent import run_folder as files
from diagnosis_agent.model_settings import explain
from diagnosis_agent.protocol import Answer, Job
from diagnosis_agent.run_folder import RunFolder
from testyard.agent_tasks.attempt import Attempt, lock_attempt
from testyard.agent_tasks.kinds import kind_named
from testyard.agent_tasks.leases import Claim, is_held, renew
from testyard.agent_tasks.tables import agent_requests
from testyard.core.concurrency import repeating
from testyard.core.yard import Yard
from testyard_base.errors import YardError

log = logging.getLogger(__name__)

ANSWER_SECONDS = 0.1


def stage(yard: Yard, attempt: Attempt, folder: RunFolder) -> None:
    """Writes the job and its inputs."""
    kind = kind_named(yard, attempt.kind)
    job = Job(profile=kind.profile, input=kind.prepare(yard, attempt, folder.inputs), limits=attempt.limits)
    files.replace(folder.job, job)


@contextmanager
def supervising(yard: Yard, claim: Claim, attempt: Attempt) -> Iterator[None]:
    """Keeps the lease and answers the agent's requests while the block runs."""
    taken: set[str] = set()

    def answer_new_requests() -> None:
        asked = select(*agent_requests.c["nonce", "name", "arguments"])
        asked = asked.where(agent_requests.c.attempt_id == attempt.id, agent_requests.c.answer.is_(None))
        with yard.store.read() as conn:
            new = [request for request in conn.execute(asked) if request.nonce not in taken]
        for request in new:
            taken.add(request.nonce)
            threading.Thread(target=_answer, args=(yard, claim, attempt, *request), daemon=True).start()

    with (
        repeating(lambda: renew(yard, claim), yard.settings.agent.renew_every),
        repeating(answer_new_requests, ANSWER_SECONDS),
    ):
        yield


def _answer(
    yard: Yard, claim: Claim, attempt: Attempt, nonce: str, name: str, arguments: dict[str, Any]
) -> None:
    try:
        answer = Answer(value=kind_named(yard, attempt.kind).answer(yard, attempt, name, arguments))
    except ValidationError as error:
        answer = Answer(error=explain(error))
    except YardError as error:
        answer = Answer(error=str(error))
    except Exception:
        log.exception("attempt %d: %s could not be answered", attempt.id, name)
        answer = Answer(error=f"{name} failed in the control plane")
    with yard.store.write() as conn:
        lock_attempt(conn, attempt.id)
        if is_held(conn, claim):
            request = (agent_requests.c.attempt_id == attempt.id, agent_requests.c.nonce == nonce)
            conn.execute(
                agent_requests.update().where(*request).values(answer=answer.model_dump(mode="json"))
            )
