"""Services' tokens. Only their hashes are stored."""

import re
import secrets
from dataclasses import dataclass

from sqlalchemy import ColumnElement, Connection, select, true

from testyard.access.tables import tokens
from testyard.core import audit
from testyard.core.actor import AIRFLOW, SERVICE_PREFIX, Actor, Role
from testyard.core.secrets import hashed
from testyard.core.store import clock
from testyard.core.store.schema import NAME_LENGTH
from testyard.core.yard import Yard
from testyard_base.errors import BadInput, Conflict, Forbidden, NotFound
from testyard_base.sql import insert_if_new

SECRET_PREFIX = "tyt_"
MAX_DAYS = 3650


@dataclass(frozen=True)
class Token:
    name: str
    role: Role
    projects: list[str]
    created_by: str
    created_at: float
    expires_at: float | None
    revoked_at: float | None


@dataclass(frozen=True)
class NewToken:
    token: Token
    secret: str


def create_token(
    yard: Yard, actor: Actor, name: str, role: Role, projects: list[str], days: float | None = None
) -> NewToken:
    """Makes a token with one role in some projects. Its secret is never shown again."""
    _require_maintainer(actor, projects)
    if actor.name.startswith(SERVICE_PREFIX):
        raise Forbidden("a service cannot make tokens: they would outlive the revocation of its own")
    if not re.fullmatch(r"\w[\w.@-]{0,99}", name) or name == AIRFLOW:
        raise BadInput(f"name: use up to 100 letters, digits, dots and dashes, and not {AIRFLOW!r}")
    if not projects or not all(0 < len(project) <= NAME_LENGTH for project in projects):
        raise BadInput('projects: name at least one, or "*" for all')
    if days is not None and not 0 < days <= MAX_DAYS:
        raise BadInput(f"days: should be above 0 and at most {MAX_DAYS}")
    secret = SECRET_PREFIX + secrets.token_hex(32)
    with yard.store.write() as conn:
        now = clock(conn)
        token = Token(name, role, sorted(set(projects)), actor.name, now, days and now + days * 86400, None)
        if not conn.execute(insert_if_new(tokens), {**vars(token), "digest": hashed(secret)}).rowcount:
            raise Conflict(f"a token named {name} exists or was revoked; choose another name")
        _record(conn, actor, "token.created", token)
    return NewToken(token, secret)


def list_tokens(yard: Yard, actor: Actor) -> list[Token]:
    """The tokens that the caller could revoke."""
    actor.require_any(Role.MAINTAINER)
    with yard.store.read() as conn:
        found = _find(conn, true())
    return [token for token in found if all(actor.can(Role.MAINTAINER, each) for each in token.projects)]


def revoke_token(yard: Yard, actor: Actor, name: str) -> None:
    """Ends a token, from its next request on."""
    actor.require_any(Role.MAINTAINER)
    with yard.store.write() as conn:
        if not (found := _find(conn, tokens.c.name == name)):
            raise NotFound(f"there is no token named {name}")
        _require_maintainer(actor, found[0].projects)
        live = tokens.update().where(tokens.c.name == name, tokens.c.revoked_at.is_(None))
        if conn.execute(live.values(revoked_at=clock(conn))).rowcount:
            _record(conn, actor, "token.revoked", found[0])


def token_holder(yard: Yard, digest: str) -> Actor | None:
    with yard.store.read() as conn:
        for token in _find(conn, (tokens.c.digest == digest) & tokens.c.revoked_at.is_(None)):
            if token.expires_at is None or clock(conn) < token.expires_at:
                return Actor(SERVICE_PREFIX + token.name, dict.fromkeys(token.projects, token.role))
    return None


def _require_maintainer(actor: Actor, projects: list[str]) -> None:
    actor.require_any(Role.MAINTAINER)
    for project in projects:
        actor.require(Role.MAINTAINER, project)


def _find(conn: Connection, which: ColumnElement[bool]) -> list[Token]:
    return [
        Token(t.name, Role(t.role), t.projects, t.created_by, t.created_at, t.expires_at, t.revoked_at)
        for t in conn.execute(select(tokens).where(which).order_by(tokens.c.id))
    ]


def _record(conn: Connection, actor: Actor, action: str, token: Token) -> None:
    for project in token.projects:
        audit.record(conn, actor, action, f"token:{token.name}", project, role=token.role)
