"""The audit trail as server-sent events."""

from collections.abc import AsyncIterator
from typing import Annotated

import anyio
from fastapi import APIRouter, Header
from fastapi.concurrency import run_in_threadpool
from sse_starlette import EventSourceResponse, ServerSentEvent

from testyard.access.sign_in import actor_from_token
from testyard.api.binding import PREFIX
from testyard.api.dependencies import BearerToken, CurrentActor, CurrentYard
from testyard.api.routes import encode
from testyard.core.yard import STORE_DOWN
from testyard.monitoring.trail import News, read_news
from testyard_base.errors import YardError

POLL_SECONDS = 0.5
SEND_SECONDS = 60
ENDS_A_STREAM = (YardError, *STORE_DOWN)

router = APIRouter(prefix=PREFIX, tags=["audit"])


@router.get("/events", response_class=EventSourceResponse)
def follow_events(
    yard: CurrentYard,
    actor: CurrentActor,
    token: BearerToken,
    project: str | None = None,
    subject: str | None = None,
    last_event_id: Annotated[str | None, Header(description="Resume after this; 0 is the beginning")] = None,
) -> EventSourceResponse:
    """Entries of the audit trail as they happen, optionally of one subject such as `batch:12`."""

    def read_on(after: str) -> News:
        # The token is checked each time, so that revoking it ends the stream.
        return read_news(yard, actor_from_token(yard, token), after, project, subject)

    async def stream(news: News) -> AsyncIterator[ServerSentEvent]:
        told = None
        while True:
            for item in news.items:
                told = item.position
                yield ServerSentEvent(encode(item.entry), event=item.entry.action, id=told)
            if told != news.position:
                told = news.position
                yield ServerSentEvent(id=told)  # moves a client's place without raising an event
            if not news.more:
                await anyio.sleep(POLL_SECONDS)
            try:
                news = await run_in_threadpool(read_on, news.position)
            except ENDS_A_STREAM:
                return  # the client reconnects, and then gets the reason as a status

    first = read_news(yard, actor, last_event_id, project, subject)
    return EventSourceResponse(stream(first), send_timeout=SEND_SECONDS)
