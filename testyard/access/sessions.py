"""Browsers that signed in to the workbench with a token. A session's secret opens nothing else."""

import secrets

from sqlalchemy import select

from testyard.access.sign_in import actor_from_digest
from testyard.access.tables import browser_sessions
from testyard.core.actor import Actor
from testyard.core.secrets import hashed
from testyard.core.store import clock
from testyard.core.yard import Yard
from testyard_base.errors import NotSignedIn

SESSION_SECONDS = 30 * 86400


def start_session(yard: Yard, token: str, earlier: str = "") -> str:
    """Returns the secret for the cookie. A browser has one session, so that signing out leaves it none."""
    actor_from_digest(yard, hashed(token))
    with yard.store.write() as conn:
        now = clock(conn)
        conn.execute(browser_sessions.delete().where(browser_sessions.c.expires_at < now))
        same = browser_sessions.update().filter_by(digest=hashed(earlier), token_digest=hashed(token))
        if conn.execute(same.values(expires_at=now + SESSION_SECONDS)).rowcount:
            return earlier
        conn.execute(browser_sessions.delete().filter_by(digest=hashed(earlier)))
        secret = secrets.token_urlsafe(32)
        row = {"digest": hashed(secret), "token_digest": hashed(token), "expires_at": now + SESSION_SECONDS}
        conn.execute(browser_sessions.insert(), row)
    return secret


def actor_from_session(yard: Yard, secret: str) -> Actor:
    """A session is worth what its token is worth now."""
    query = select(browser_sessions.c.token_digest).filter_by(digest=hashed(secret))
    with yard.store.read() as conn:
        token_digest = conn.scalar(query.where(browser_sessions.c.expires_at > clock(conn)))
    if token_digest is None:
        raise NotSignedIn("your session has ended")
    return actor_from_digest(yard, token_digest)


def end_session(yard: Yard, secret: str) -> None:
    with yard.store.write() as conn:
        conn.execute(browser_sessions.delete().filter_by(digest=hashed(secret)))
