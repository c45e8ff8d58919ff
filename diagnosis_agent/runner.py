"""The agent's process: it does the job in a run folder and leaves an ending there."""

import importlib
import logging
import os
import signal
import threading
import time
from contextlib import suppress
from types import ModuleType

from diagnosis_agent import run_folder as files
from diagnosis_agent.model import Model, ModelError
from diagnosis_agent.protocol import Ending, Job, Reason
from diagnosis_agent.run import Ended, Run
from diagnosis_agent.run_folder import RunFolder
from testyard_base.errors import AgentError

log = logging.getLogger(__name__)

HEARTBEAT_SECONDS = 2


def perform(job: Job, run: Run) -> Ending:
    """Each profile is a module `diagnosis_agent.<profile>.profile` with `perform(job, run) -> Ending`."""
    try:
        ending: Ending = _profile(job).perform(job, run)
    except Ended as ended:
        return Ending(reason=ended.reason, summary=str(ended))
    except ModelError as error:
        return Ending(reason=Reason.NO_MODEL, summary=str(error))
    except AgentError as error:
        return Ending(reason=Reason.REFUSED, summary=str(error))
    return ending


def main(folder: RunFolder, bridge: int) -> None:
    job = Job.model_validate_json(folder.job.read_bytes())
    if (model := Model.from_env()) is None:
        files.replace(folder.ending, _without_a_model(job, folder))
        return
    run = Run(model, job.limits, folder)
    threading.Thread(target=_beat, args=(run, bridge), daemon=True).start()
    ending = perform(job, run)
    run.report(ending.reason)
    files.replace(folder.ending, ending)


def _profile(job: Job) -> ModuleType:
    return importlib.import_module(f"diagnosis_agent.{job.profile}.profile")


def _without_a_model(job: Job, folder: RunFolder) -> Ending:
    """A profile that can do part of its work with no model says so with a function of this name."""
    ending = Ending(reason=Reason.NO_MODEL, summary="TESTYARD_MODEL names no model.")
    if fallback := getattr(_profile(job), "without_a_model", None):
        ending = fallback(job, folder)
    return ending


def _beat(run: Run, bridge: int) -> None:
    """Without its bridge nobody hears the agent, so it must not go on spending."""
    while os.getppid() == bridge:
        with suppress(OSError):  # a full disk must not end the watch
            run.beat()
        time.sleep(HEARTBEAT_SECONDS)
    if os.getpgrp() == os.getpid():
        os.killpg(0, signal.SIGKILL)
    os._exit(1)
