"""Runs an attempt's agent as a child of this process."""

import logging
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from sqlalchemy.exc import OperationalError

from diagnosis_agent.bridge import Bridge, Revoked, Unreachable
from diagnosis_agent.model_settings import model_environment
from diagnosis_agent.protocol import Ending, Orders, Reason, Update
from diagnosis_agent.run_folder import RunFolder
from testyard.agent_tasks.leases import Claim, claim_attempt, exchange, give_up, held_attempt
from testyard.agent_tasks.supervision import stage, supervising
from testyard.core.concurrency import LeaseLost
from testyard.core.yard import Yard
from testyard_base.errors import AgentError, YardError

log = logging.getLogger(__name__)


def run_here(yard: Yard, attempt_id: int) -> bool:
    """Claims the attempt and sees it to its end. False if someone else had claimed it."""
    if (claim := claim_attempt(yard, attempt_id)) is None:
        return False
    run_claimed(yard, claim)
    return True


def run_claimed(yard: Yard, claim: Claim) -> None:
    ending = Ending(reason=Reason.LOST, summary="The agent's process was killed.")
    try:
        with suppress(Revoked, LeaseLost):
            _carry(yard, claim)
    except (Unreachable, OperationalError) as error:
        ending = Ending(reason=Reason.LOST, summary=f"The store or the archive was out of use: {error}")
    except Exception as error:
        log.exception("attempt %d crashed", claim.attempt_id)
        ending = Ending(reason=Reason.CRASHED, summary=f"{type(error).__name__}: {error}")
    give_up(yard, claim, ending)


def scratch(yard: Yard, attempt_id: int) -> tempfile.TemporaryDirectory[str]:
    """A folder for an attempt's files. The reconciler removes one that a crash leaves behind."""
    runs = yard.settings.home / "attempts"
    runs.mkdir(exist_ok=True)
    return tempfile.TemporaryDirectory(prefix=f"{attempt_id}-", dir=runs, ignore_cleanup_errors=True)


def _carry(yard: Yard, claim: Claim) -> None:
    with supervising(yard, claim, held_attempt(yard, claim)), scratch(yard, claim.attempt_id) as root:
        Bridge(RunFolder(Path(root)), _StoreLink(yard, claim)).carry(model_environment())


@dataclass(frozen=True)
class _StoreLink:
    yard: Yard
    claim: Claim

    def fetch(self, folder: RunFolder) -> None:
        with _in_the_bridges_terms():
            stage(self.yard, held_attempt(self.yard, self.claim), folder)

    def exchange(self, update: Update) -> Orders:
        with _in_the_bridges_terms():
            return exchange(self.yard, self.claim, update)


@contextmanager
def _in_the_bridges_terms() -> Iterator[None]:
    try:
        yield
    except LeaseLost as error:
        raise Revoked(str(error)) from error
    except (OperationalError, OSError) as error:  # the store may come back, and the archive be emptied
        raise Unreachable(str(error)) from error
    except YardError as error:
        raise AgentError(str(error)) from error
