"""People's roles and names, from claims that have been verified."""

from collections.abc import Mapping
from typing import Any

from sqlalchemy import select

from testyard.access.tables import people
from testyard.core.actor import SERVICE_PREFIX, SYSTEM, Actor, Role
from testyard.core.secrets import hashed
from testyard.core.sections.access import OidcSettings
from testyard.core.store.schema import NAME_LENGTH
from testyard.core.yard import Yard
from testyard_base.errors import NotSignedIn
from testyard_base.sql import insert_if_new

_SUFFIX = 16  # digits that tell apart two people who ask for one name


def person(yard: Yard, provider: OidcSettings, claims: Mapping[str, Any]) -> Actor:
    """Has the highest role that any grant gives, in each project."""
    name = str(claims.get(provider.name_claim) or claims.get("upn") or claims["sub"])
    if name == SYSTEM.name or name.startswith(SERVICE_PREFIX) or len(name) >= NAME_LENGTH - _SUFFIX:
        raise NotSignedIn(f"{name[:NAME_LENGTH]!r} cannot be a person's name here")
    groups = {group for claim in provider.group_claims for group in _values(claims, claim)}
    roles: dict[str, Role] = {}
    for grant in sorted(provider.grants, key=lambda grant: list(Role).index(grant.role)):
        if groups.intersection(grant.groups) or any(_is(user, claims) for user in grant.users):
            roles |= dict.fromkeys(grant.projects, grant.role)
    # Entra ID's `sub` differs from one application to the next, and its `oid` does not.
    return Actor(_lasting_name(yard, str(claims.get("oid") or claims["sub"]), name) if roles else name, roles)


def _is(user: str, claims: Mapping[str, Any]) -> bool:
    """Never by a user name or an unverified address: many providers let people edit those."""
    verified = claims.get("email_verified") is True and str(claims.get("email")).lower() == user.lower()
    return verified or user in (claims["sub"], claims.get("oid"))


def _lasting_name(yard: Yard, subject: str, wanted: str) -> str:
    """Tasks and holds belong to a name, so the first to sign in with one keeps it for good."""
    digest = hashed(subject)
    kept = select(people.c.name).filter_by(subject=digest)
    with yard.store.read() as conn:
        if name := conn.scalar(kept):
            return str(name)
    with yard.store.write() as conn:
        for name in (wanted, f"{wanted}-{digest[:_SUFFIX]}"):
            conn.execute(insert_if_new(people), {"subject": digest, "name": name})
        return str(conn.execute(kept).scalar_one())


def _values(claims: Mapping[str, Any], claim: str) -> list[str]:
    found = claims.get(claim)  # a claim named by a URL has dots of its own
    if found is None:
        found = claims
        for step in claim.split("."):
            found = found.get(step) if isinstance(found, Mapping) else None
    return [
        value for value in (found if isinstance(found, list | tuple) else [found]) if isinstance(value, str)
    ]


def who_am_i(yard: Yard, actor: Actor) -> Actor:
    """The caller's name and roles."""
    return actor
