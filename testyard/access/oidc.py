"""People, as an OIDC provider describes them."""

from collections.abc import Mapping
from functools import cache
from typing import Any

import httpx
import jwt

from testyard.access.actor import SYSTEM, Actor, Role
from testyard.access.errors import NotSignedIn, ProviderUnavailable
from testyard.access.services import SERVICE_PREFIX
from testyard.access.settings import OidcSettings
from testyard.store.schema import NAME_LENGTH

ALGORITHMS = [f"{family}{bits}" for family in ("RS", "PS", "ES") for bits in (256, 384, 512)]
CLOCK_SKEW_SECONDS = 60
TIMEOUT_SECONDS = 10


def verified_claims(provider: OidcSettings, token: str) -> dict[str, Any]:
    try:
        claims = jwt.decode(
            token,
            _keys(provider.discovery_url).get_signing_key_from_jwt(token).key,
            ALGORITHMS,
            audience=[provider.client_id, *provider.audiences],
            leeway=CLOCK_SKEW_SECONDS,
            options={"require": ["exp", "iss", "sub"]},
        )
    except jwt.PyJWKClientConnectionError as error:
        raise ProviderUnavailable(f"cannot fetch the keys of {provider.issuer}: {error}") from None
    except (jwt.PyJWTError, TypeError) as error:  # TypeError: the algorithm is not of the key's family
        raise NotSignedIn(f"the token is not valid: {error}") from None
    if not same_issuer(provider, claims["iss"]):
        raise NotSignedIn(f"the token was not issued by {provider.issuer}")
    return claims


def same_issuer(provider: OidcSettings, issuer: object) -> bool:
    return str(issuer).rstrip("/") == provider.issuer.rstrip("/")


def person(provider: OidcSettings, claims: Mapping[str, Any]) -> Actor:
    """Has the highest role that any grant gives, in each project."""
    if provider.name_claim == "email" and claims.get("email_verified") is False:
        raise NotSignedIn("your provider has not verified your mail address")
    name = str(claims.get(provider.name_claim) or claims["sub"])
    if name == SYSTEM.name or name.startswith(SERVICE_PREFIX) or len(name) > NAME_LENGTH:
        raise NotSignedIn(f"{name[:NAME_LENGTH]!r} cannot be a person's name here")
    groups = {group for claim in provider.group_claims for group in _values(claims, claim)}
    roles: dict[str, Role] = {}
    for grant in sorted(provider.grants, key=lambda grant: list(Role).index(grant.role)):
        if groups.intersection(grant.groups) or name.lower() in map(str.lower, grant.users):
            roles |= dict.fromkeys(grant.projects, grant.role)
    return Actor(name, roles)


def _values(claims: Mapping[str, Any], claim: str) -> list[str]:
    found = claims.get(claim)  # a claim named by a URL has dots of its own
    if found is None:
        found = claims
        for step in claim.split("."):
            found = found.get(step) if isinstance(found, Mapping) else None
    return [
        value for value in (found if isinstance(found, list | tuple) else [found]) if isinstance(value, str)
    ]


@cache
def _keys(discovery_url: str) -> jwt.PyJWKClient:
    try:
        document = httpx.get(discovery_url, timeout=TIMEOUT_SECONDS).raise_for_status().json()
        return jwt.PyJWKClient(document["jwks_uri"], timeout=TIMEOUT_SECONDS)
    except (httpx.HTTPError, ValueError, KeyError) as error:
        raise ProviderUnavailable(f"cannot read {discovery_url}: {error}") from None
