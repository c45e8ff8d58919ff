"""A real OpenID Connect provider on loopback.

    with Provider({"ada": ["db-team"]}) as provider:
        yard = make_yard(access={"oidc": provider.settings(monkeypatch, grants=[...])})

Its sign-in page has a button for each user, named after them. `id_token` signs in without a browser.
"""

import json
import time
from contextlib import ExitStack

import httpx
import jwt
from authlib.oauth2 import OAuth2Request
from cryptography.hazmat.primitives.asymmetric import rsa
from jwt.algorithms import RSAAlgorithm
from oidc_provider_mock import User, run_server_in_thread

from tests.support.receivers import HttpReceiver

CLIENT_ID = "testyard"
CLIENT_SECRET = "client-secret"

# The provider (0.4.8) still reads these two from the request, and Authlib 1.10 has them only on its payload.
OAuth2Request.redirect_uri = property(lambda request: request.payload.redirect_uri)
OAuth2Request.data = property(lambda request: request.payload.data)


class Provider(ExitStack):
    def __init__(self, groups_by_user):
        super().__init__()
        users = [
            User(sub=name, claims={"preferred_username": name, "groups": groups})
            for name, groups in groups_by_user.items()
        ]
        server = self.enter_context(run_server_in_thread(user_claims=users))
        self.issuer = f"http://localhost:{server.server_port}"

    def settings(self, monkeypatch, **more):
        """The `access.oidc` section for this provider."""
        monkeypatch.setenv("OIDC_CLIENT_SECRET", CLIENT_SECRET)
        return {
            "issuer": self.issuer,
            "client_id": CLIENT_ID,
            "client_secret": "env:OIDC_CLIENT_SECRET",
            **more,
        }

    def id_token(self, user, client_id=CLIENT_ID):
        """By the authorization code flow."""
        client = {"client_id": client_id, "redirect_uri": "http://localhost/callback"}
        asked = {**client, "response_type": "code", "scope": "openid profile email"}
        granted = httpx.post(f"{self.issuer}/oauth2/authorize", params=asked, data={"sub": user}, timeout=60)
        code = httpx.URL(granted.headers["Location"]).params["code"]
        form = {**client, "client_secret": CLIENT_SECRET, "grant_type": "authorization_code", "code": code}
        return httpx.post(f"{self.issuer}/oauth2/token", data=form, timeout=60).json()["id_token"]


class DescribedProvider(ExitStack):
    """Only a provider's discovery document and keys, for tokens with any claims."""

    def __init__(self, path="", **described):
        super().__init__()
        self._key = rsa.generate_private_key(65537, 2048)
        server = self.enter_context(HttpReceiver())
        self.issuer = server.url + path
        keys = [{**RSAAlgorithm.to_jwk(self._key.public_key(), as_dict=True), "kid": "1"}]
        server.body = json.dumps({"jwks_uri": f"{server.url}/keys", "keys": keys, **described}).encode()

    def settings(self):
        return {"issuer": self.issuer, "client_id": CLIENT_ID, "client_secret": "env:OIDC_CLIENT_SECRET"}

    def signed(self, **claims):
        return jwt.encode({"exp": time.time() + 600, **claims}, self._key, "RS256", {"kid": "1"})
