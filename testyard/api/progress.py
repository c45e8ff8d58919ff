"""The audit trail as server-sent events."""

from collections.abc import AsyncIterator
from typing import Annotated

import anyio
from anyio.lowlevel import RunVar
from fastapi import APIRouter, Header
from sse_starlette import EventSourceResponse, ServerSentEvent

from testyard.access.sign_in import actor_from_token
from testyard.api.binding import PREFIX
from testyard.api.dependencies import BearerToken, CurrentActor, CurrentYard
from testyard.api.routes import encode
from testyard.core.yard import STORE_DOWN, Yard
from testyard.monitoring.pulse import pulse
from testyard.monitoring.trail import News, read_news
from testyard_base.errors import YardError

POLL_SECONDS = 0.5
SEND_SECONDS = 60
RECHECK_SECONDS = 60  # an idle stream learns so late that its token has expired, but is sent nothing
STREAM_THREADS = 2
ENDS_A_STREAM = (YardError, *STORE_DOWN)

router = APIRouter(prefix=PREFIX, tags=["audit"])


class _Watch:
    """One look at the store serves every stream, and streams never take the other routes' threads."""

    def __init__(self, yard: Yard) -> None:
        self.threads = anyio.CapacityLimiter(STREAM_THREADS)
        self._yard = yard
        self._changed: anyio.Event | None = None  # set while a stream is looking
        self._pulse: object = None

    async def change_from(self, seen: object) -> object:
        with anyio.move_on_after(RECHECK_SECONDS):
            while self._pulse in (None, seen):
                await (self._changed.wait() if self._changed else self._look())
        return self._pulse

    async def _look(self) -> None:
        """Until the trail changes. If this stream ends first, another takes over."""
        self._changed, before = anyio.Event(), self._pulse
        try:
            while self._pulse == before:
                await anyio.sleep(POLL_SECONDS)
                self._pulse = await anyio.to_thread.run_sync(pulse, self._yard)
        finally:
            self._changed.set()
            self._changed = None


_watch = RunVar[_Watch]("watch")


def _watch_of(yard: Yard) -> _Watch:
    if not (found := _watch.get(None)):
        _watch.set(found := _Watch(yard))
    return found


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
        told, seen = None, None
        watch = _watch_of(yard)
        while True:
            for item in news.items:
                told = item.position
                yield ServerSentEvent(encode(item.entry), event=item.entry.action, id=told)
            if told != news.position:
                told = news.position
                yield ServerSentEvent(id=told)  # moves a client's place without raising an event
            try:
                if not news.more:
                    seen = await watch.change_from(seen)
                news = await anyio.to_thread.run_sync(read_on, news.position, limiter=watch.threads)
            except ENDS_A_STREAM:
                return  # the client reconnects, and then gets the reason as a status

    first = read_news(yard, actor, last_event_id, project, subject)
    return EventSourceResponse(stream(first), send_timeout=SEND_SECONDS)
