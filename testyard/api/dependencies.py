"""What routes are given."""

from typing import Annotated

from fastapi import Depends, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from testyard.access.errors import NotSignedIn
from testyard.access.sign_in import actor_from_token
from testyard.core.actor import Actor
from testyard.core.yard import Yard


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
