"""Turns what a caller presents into an Actor."""

import hmac
import time
from collections.abc import Mapping
from typing import Any

from testyard.access import oidc
from testyard.access.people import person
from testyard.access.tokens import token_holder
from testyard.core.actor import Actor, local_actor
from testyard.core.secrets import generated, hashed
from testyard.core.settings import Settings
from testyard.core.yard import Yard
from testyard_base.errors import NotSignedIn


def sign_in_token(settings: Settings) -> str:
    """Signs in as the local user, for as long as no OIDC provider is configured."""
    return generated(settings.home, "sign-in")


def sign_in_link(settings: Settings) -> str:
    token = "" if settings.access.oidc else f"?token={sign_in_token(settings)}"
    return f"{settings.workbench_url.rstrip('/')}/{token}"


def actor_from_token(yard: Yard, token: str) -> Actor:
    """From a service's token, an OIDC provider's JWT, or the generated sign-in token."""
    provider = yard.settings.access.oidc
    if provider and token.count(".") == 2:
        return person(yard, provider, oidc.verified_claims(provider, token))
    return actor_from_digest(yard, hashed(token))


def actor_from_digest(yard: Yard, digest: str) -> Actor:
    """From the hash of a service's token, or of the generated sign-in token."""
    if service := token_holder(yard, digest):
        return service
    if not yard.settings.access.oidc and hmac.compare_digest(digest, hashed(sign_in_token(yard.settings))):
        return local_actor()
    raise NotSignedIn("the token is unknown, expired or revoked")


def actor_from_claims(yard: Yard, claims: Mapping[str, Any]) -> Actor:
    """From an ID token that the workbench's sign-in has verified."""
    provider = yard.settings.access.oidc
    if not provider or not oidc.same_issuer(provider, claims.get("iss")):
        raise NotSignedIn("you signed in with a provider that is not configured")
    # The workbench's cookie lasts for weeks, and would keep a person in groups that they have left.
    if time.time() > claims.get("iat", 0) + provider.session:
        raise NotSignedIn("your session has ended; sign in again")
    return person(yard, provider, claims)
