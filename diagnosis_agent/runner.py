"""The agent's process: it does the job in a run folder and leaves an ending there."""

import logging
import os
import signal
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from diagnosis_agent import run_folder as files
from diagnosis_agent.model import Model
from diagnosis_agent.model_errors import ModelError
from diagnosis_agent.protocol import Ending, Job, Reason
from diagnosis_agent.run import AgentRun, Ended
from diagnosis_agent.run_folder import RunFolder
from testyard_base.errors import YardError

log = logging.getLogger(__name__)

HEARTBEAT_SECONDS = 2


def perform(job: Job, run: AgentRun) -> Ending:
    try:
        return _profile(job)(job, run)
    except Ended as ended:
        return Ending(reason=ended.reason, summary=str(ended))
    except ModelError as error:
        return Ending(reason=Reason.NO_MODEL, summary=str(error))
    except YardError as error:
        return Ending(reason=Reason.REFUSED, summary=str(error))


def main(folder: RunFolder, bridge: int) -> None:
    job = Job.model_validate_json(folder.job.read_bytes())
    if (model := Model.from_env()) is None:
        files.replace(folder.ending, _without_a_model(job, folder))
        return
    run = AgentRun(model, job.limits, folder)
    threading.Thread(target=_beat, args=(run, bridge), daemon=True).start()
    ending = perform(job, run)
    run.report(ending.reason)
    files.replace(folder.ending, ending)


def _profile(job: Job) -> Callable[[Job, AgentRun], Ending]:
    match job.profile:
        case "diagnose":
            from diagnosis_agent.diagnose.profile import perform
        case "code":
            from diagnosis_agent.code.profile import perform
        case "codemap":
            from diagnosis_agent.codemap.profile import perform
    return perform


def _without_a_model(job: Job, folder: RunFolder) -> Ending:
    if job.profile != "codemap":
        return Ending(reason=Reason.NO_MODEL, summary="TESTYARD_MODEL names no model.")
    from diagnosis_agent.codemap.profile import without_a_model

    return without_a_model(job, folder)


def _beat(run: AgentRun, bridge: int) -> None:
    """Without its bridge nobody hears the agent, so it must not go on spending."""
    while os.getppid() == bridge:
        with suppress(OSError):  # a full disk must not end the watch
            run.beat()
        time.sleep(HEARTBEAT_SECONDS)
    if os.getpgrp() == os.getpid():
        os.killpg(0, signal.SIGKILL)
    os._exit(1)
