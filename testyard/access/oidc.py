"""What to ask of an OIDC provider, and how to verify its tokens."""

import re
from functools import cache
from typing import Any

import httpx
import jwt
from pydantic import BaseModel

from testyard.core.sections.access import OidcSettings
from testyard_base.errors import NotSignedIn, ProviderUnavailable

ALGORITHMS = [f"{family}{bits}" for family in ("RS", "PS", "ES") for bits in (256, 384, 512)]
CLOCK_SKEW_SECONDS = 60
TIMEOUT_SECONDS = 10
_ENTRA_V2 = re.compile(r"/(?P<tenant>[0-9a-f-]{36})/v2\.0$")


class _Discovery(BaseModel):
    jwks_uri: str
    scopes_supported: list[str] = []


def verified_claims(provider: OidcSettings, token: str) -> dict[str, Any]:
    try:
        claims = jwt.decode(
            token,
            _keys(provider.discovery_url).get_signing_key_from_jwt(token).key,
            ALGORITHMS,
            audience=[provider.client_id, f"api://{provider.client_id}", *provider.audiences],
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
    accepted = [provider.issuer.rstrip("/")]
    # Entra ID issues version 1 access tokens by default, under another name but with the same keys.
    if entra := _ENTRA_V2.search(accepted[0]):
        accepted.append(f"https://sts.windows.net/{entra['tenant']}")
    return str(issuer).rstrip("/") in accepted


def scopes(provider: OidcSettings) -> list[str]:
    """Dex and Okta send groups only for the `groups` scope, and Entra ID and Google refuse it."""
    if provider.scopes is not None:
        return list(dict.fromkeys(["openid", *provider.scopes]))
    wanted = any(grant.groups for grant in provider.grants)
    offered = wanted and "groups" in _discovered(provider.discovery_url).scopes_supported
    return ["openid", "email", "profile", *(["groups"] if offered else [])]


@cache
def _keys(discovery_url: str) -> jwt.PyJWKClient:
    return jwt.PyJWKClient(_discovered(discovery_url).jwks_uri, timeout=TIMEOUT_SECONDS)


def _discovered(url: str) -> _Discovery:
    try:
        document = httpx.get(url, timeout=TIMEOUT_SECONDS).raise_for_status()
        return _Discovery.model_validate_json(document.content)
    except (httpx.HTTPError, ValueError) as error:
        raise ProviderUnavailable(f"cannot read {url}: {error}") from None
