"""The two routes of an agent's pod. Its token is good for one attempt, and only while the lease holds."""

import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Annotated

from fastapi import APIRouter, Depends, HTTPException, Request
from fastapi.responses import StreamingResponse
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from diagnosis_agent.protocol import Orders, Update
from diagnosis_agent.run_folder import RunFolder
from testyard.agent_tasks.leases import Claim, exchange, held_attempt
from testyard.agent_tasks.local import scratch
from testyard.agent_tasks.supervision import stage
from testyard.api.bodies import ScreenedRoute
from testyard.api.dependencies import CurrentYard
from testyard.core.concurrency import LeaseLost
from testyard.core.yard import Yard


class _PodRoute(ScreenedRoute):
    def check_caller(self, request: Request, token: str) -> None:
        number = request.path_params["attempt_id"][:18]
        with _lease_required():
            held_attempt(request.app.state.yard, Claim(int(number) if number.isdecimal() else 0, token))


router = APIRouter(prefix="/api/v1/runner/attempts/{attempt_id}", tags=["runner"], route_class=_PodRoute)


def _claim(attempt_id: int, bearer: Annotated[HTTPAuthorizationCredentials, Depends(HTTPBearer())]) -> Claim:
    return Claim(attempt_id, bearer.credentials)


PresentedClaim = Annotated[Claim, Depends(_claim)]


@router.get("/inputs", response_class=StreamingResponse)
def get_inputs(yard: CurrentYard, claim: PresentedClaim) -> StreamingResponse:
    """The attempt's job and input files, as a tar stream."""
    stream = _staged(yard, claim)
    with _lease_required():
        first = next(stream)  # staging happens here, while an error can still set the status
    return StreamingResponse(chain([first], stream), media_type="application/x-tar")


@router.post("/updates")
def post_update(yard: CurrentYard, claim: PresentedClaim, update: Update) -> Orders:
    """Takes the agent's context, traces, requests and ending; gives its orders and answers."""
    with _lease_required():
        return exchange(yard, claim, update)


def _staged(yard: Yard, claim: Claim) -> Iterator[bytes]:
    attempt = held_attempt(yard, claim)
    with scratch(yard, attempt.id) as root:
        folder = RunFolder(Path(root))
        stage(yard, attempt, folder)
        command = ["tar", "-cf", "-", "-C", root, folder.job.name, folder.inputs.name]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as tar:
            while tar.stdout and (chunk := tar.stdout.read(1 << 20)):
                yield chunk


@contextmanager
def _lease_required() -> Iterator[None]:
    try:
        yield
    except LeaseLost as error:
        raise HTTPException(401, str(error)) from None
