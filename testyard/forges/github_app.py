"""Signs in as a GitHub App: its key buys a token for its installation, which lasts an hour."""

import time
from functools import lru_cache

from github import Auth, GithubIntegration, UnknownObjectException
from jwt import PyJWTError

from testyard.core.sections.forges import ForgeSettings
from testyard.forges.forge import TIMEOUT, Account, ForgeError
from testyard.forges.github import api_url, explained

RENEWAL_SECONDS = 1800


def installation(settings: ForgeSettings, app_id: str, key: str) -> Account:
    return _signed_in(api_url(settings), settings.path, app_id, key, time.time() // RENEWAL_SECONDS)


@lru_cache
@explained()
def _signed_in(api: str, path: str, app_id: str, key: str, _period: float) -> Account:
    app = GithubIntegration(
        auth=Auth.AppAuth(app_id, key), base_url=api, timeout=TIMEOUT, seconds_between_requests=None
    )
    try:
        installed = app.get_repo_installation(*path.split("/", 1))
    except UnknownObjectException:
        raise ForgeError(f"the GitHub App {app_id} is not installed on {path}", status=404) from None
    except PyJWTError:
        raise ForgeError("the GitHub App's `key` is not a private key in PEM form") from None
    return Account(app.get_access_token(installed.id).token, f"{installed.app_slug}[bot]")
