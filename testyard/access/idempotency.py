"""Idempotency keys: a caller who never got an answer can ask again, and nothing is done twice."""

import hashlib
import json
from collections.abc import Callable
from typing import Any

from sqlalchemy import Row, select

from testyard.access.tables import keyed_requests
from testyard.core.actor import Actor
from testyard.core.store import clock
from testyard.core.yard import Yard
from testyard_base.errors import BadInput, Conflict, YardError
from testyard_base.sql import insert_if_new

KEPT_SECONDS = 7 * 86400


def once(
    yard: Yard,
    key: str,
    request: bytes,
    perform: Callable[[], str],
    *,
    secret: bool = False,
    harmless_to_repeat: bool = False,
) -> str:
    """The reply of `perform`, or the one that it gave to this request before. `key` is a `caller_key`."""
    this = keyed_requests.c.caller_key == key
    if earlier := _reserve(yard, key, hashlib.sha256(request).hexdigest()):
        if earlier.reply is not None:
            return str(earlier.reply)
        if not harmless_to_repeat:
            raise Conflict(
                "the first request with this idempotency key is still running, was cut short or was answered "
                "with a secret; look for what it made before you use a new key"
            )
    try:
        reply = perform()
    except YardError:  # a refusal did nothing, whereas after a crash nobody knows
        with yard.store.write() as conn:
            conn.execute(keyed_requests.delete().where(this))
        raise
    if not secret:
        with yard.store.write() as conn:
            conn.execute(keyed_requests.update().where(this).values(reply=reply))
    return reply


def caller_key(actor: Actor, key: str) -> str:
    """Keeps callers' keys apart, so that nobody is handed another's reply."""
    return hashlib.sha256(json.dumps([actor.name, key]).encode()).hexdigest()


def forget_old_keys(yard: Yard) -> None:
    with yard.store.write() as conn:
        conn.execute(keyed_requests.delete().where(keyed_requests.c.at < clock(conn) - KEPT_SECONDS))


def _reserve(yard: Yard, key: str, request: str) -> Row[Any] | None:
    """Takes the key, or returns the row of the request that has it."""
    with yard.store.write() as conn:
        row = {"caller_key": key, "request": request, "at": clock(conn)}
        if conn.execute(insert_if_new(keyed_requests), row).rowcount:
            return None
        earlier = conn.execute(select(keyed_requests).where(keyed_requests.c.caller_key == key)).one()
    if earlier.request != request:
        raise BadInput("this idempotency key was used for a different request")
    return earlier
