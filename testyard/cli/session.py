"""Runs use cases for commands: on this host's store, or on the server that TESTYARD_SERVER names."""

import atexit
import os
import sys
from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING, Concatenate

from testyard_base.errors import BadInput

if TYPE_CHECKING:
    from testyard.api.client import Client
    from testyard.core.actor import Actor
    from testyard.core.yard import Yard


def call[**Arguments, Result](
    use_case: Callable[Concatenate[Yard, Actor, Arguments], Result],
    /,
    *args: Arguments.args,
    **kwargs: Arguments.kwargs,
) -> Result:
    if is_remote():
        result: Result = server().call(use_case, *args, **kwargs)
        return result
    return use_case(local_yard(), local_user(), *args, **kwargs)


def is_remote() -> bool:
    return bool(os.environ.get("TESTYARD_SERVER"))


@cache
def server() -> Client:
    # httpx does without its own command line if that cannot be imported, and loads in 65 ms, not 120.
    sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]
    from testyard.api.client import Client

    if not (token := os.environ.get("TESTYARD_TOKEN", "").strip()):
        raise BadInput("TESTYARD_SERVER is set, so set TESTYARD_TOKEN too; `testyard token create` makes one")
    return Client(os.environ["TESTYARD_SERVER"].strip(), token)


@cache
def local_yard() -> Yard:
    """This host's installation, whatever TESTYARD_SERVER says."""
    import logging

    from testyard.core.outages import OutagesInBrief
    from testyard.installation import open_yard

    for handler in filter(None, (*logging.root.handlers, logging.lastResort)):
        handler.addFilter(OutagesInBrief())
    yard = open_yard()
    atexit.register(yard.store.close)  # which folds SQLite's log into its file
    return yard


def local_user() -> Actor:
    from testyard.core.actor import local_actor

    return local_actor()
