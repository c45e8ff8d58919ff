"""What routes are given."""

from typing import Annotated

from fastapi import Depends, Request

from testyard.yard import Yard


async def _yard(request: Request) -> Yard:
    yard: Yard = request.app.state.yard
    return yard


CurrentYard = Annotated[Yard, Depends(_yard)]
