"""Calls to a repository's host, which tell an outage from a refusal."""

import re
from pathlib import Path

from testyard.core.yard import Yard
from testyard.forges.connect import git_credentials
from testyard_base.errors import Outage
from testyard_base.git import GitError, git

# What git, curl and ssh say when a host has answered, and the answer is no.
_REFUSALS = re.compile(
    r"not found|not exported|does not appear to be a git repo|does not exist|dubious ownership"
    r"|Authentication failed|could not read (Username|Password)|[Pp]ermission denied|[Aa]ccess denied"
    r"|Host key verification failed|certificate|returned error: 4(?!08|29)|is this a git repository"
    r"|couldn't find remote ref|not our ref|unadvertised object|unable to find remote helper|not allowed"
)


class FetchFailed(GitError):
    """The repository could not be read at all."""


class HostDown(Outage, FetchFailed):
    """Its host may come back."""


def ask_host(yard: Yard, url: str, folder: Path, *arguments: str) -> str:
    """Runs git in `folder`, with the credentials for `url`."""
    try:
        return git(folder, *arguments, env=git_credentials(yard.settings, url) | {"LC_ALL": "C"})
    except GitError as error:
        if _REFUSALS.search(str(error)) or Path(url.removeprefix("file://")).is_absolute():
            raise FetchFailed(str(error)) from None
        raise HostDown(f"{url} cannot be reached: {error}") from None
