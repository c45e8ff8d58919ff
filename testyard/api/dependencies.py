"""What routes are given, and the limit on how often one caller may ask."""

import math
import threading
import time
from collections import Counter
from typing import Annotated

from fastapi import Depends, HTTPException, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from testyard.access.sign_in import actor_from_token
from testyard.core.actor import Actor
from testyard.core.yard import Yard
from testyard_base.errors import NotSignedIn


async def _yard(request: Request) -> Yard:
    yard: Yard = request.app.state.yard
    return yard


async def _token(
    credentials: Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))],
) -> str:
    if credentials is None:
        raise NotSignedIn("send a token in the header `Authorization: Bearer TOKEN`")
    return credentials.credentials


CurrentYard = Annotated[Yard, Depends(_yard)]
BearerToken = Annotated[str, Depends(_token)]


def _actor(request: Request, yard: CurrentYard, token: BearerToken) -> Actor:
    actor = actor_from_token(yard, token)
    request.app.state.rate_limit.count(actor.name)
    return actor


CurrentActor = Annotated[Actor, Depends(_actor)]


class RateLimit:
    """Counts each identity's requests in windows of a minute."""

    def __init__(self, per_minute: int) -> None:
        self._per_minute = per_minute
        self._lock = threading.Lock()
        self._counts: Counter[str] = Counter()
        self._window_ends = 0.0

    def count(self, name: str) -> None:
        with self._lock:
            now = time.monotonic()
            if now >= self._window_ends:
                self._counts, self._window_ends = Counter(), now + 60
            self._counts[name] += 1
            if self._counts[name] > self._per_minute:
                raise HTTPException(
                    429,
                    f"{name} is past the limit of {self._per_minute} requests a minute",
                    {"Retry-After": str(math.ceil(self._window_ends - now))},
                )
