"""Where GitLab and GitHub send their webhooks, which carry a secret of their own in place of a token."""

from fastapi import APIRouter, Request
from starlette.concurrency import run_in_threadpool

from testyard.api.dependencies import CurrentYard
from testyard.merge_requests.receiving import receive

router = APIRouter(tags=["webhooks"])


@router.post("/api/v1/webhooks/{forge}", status_code=202)
async def receive_webhook(forge: str, request: Request, yard: CurrentYard) -> dict[str, bool]:
    """Takes an event of a configured forge. A repeated delivery changes nothing."""
    return {"accepted": await run_in_threadpool(receive, yard, forge, request.headers, await request.body())}
