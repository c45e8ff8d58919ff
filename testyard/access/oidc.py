"""Verifies an OIDC provider's tokens."""

from functools import cache
from typing import Any

import httpx
import jwt

from testyard.core.sections.access import OidcSettings
from testyard_base.errors import NotSignedIn, ProviderUnavailable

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


@cache
def _keys(discovery_url: str) -> jwt.PyJWKClient:
    try:
        document = httpx.get(discovery_url, timeout=TIMEOUT_SECONDS).raise_for_status().json()
        return jwt.PyJWKClient(document["jwks_uri"], timeout=TIMEOUT_SECONDS)
    except (httpx.HTTPError, ValueError, KeyError) as error:
        raise ProviderUnavailable(f"cannot read {discovery_url}: {error}") from None
