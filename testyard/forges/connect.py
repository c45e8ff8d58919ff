"""Finds a repository's forge, and signs in to its API and its git service."""

import os
from typing import NamedTuple

from sqlalchemy import Connection, select

from testyard.core.secrets import reveal
from testyard.core.sections.forges import ForgeSettings
from testyard.core.settings import Settings
from testyard.forges.forge import Account, Forge
from testyard.forges.tables import merge_requests
from testyard_base.errors import NotFound

_HELPER = '!f() { echo "username=$TESTYARD_GIT_USER"; printf "password=%s\\n" "$TESTYARD_GIT_TOKEN"; }; f'
_GIT_USERS = {"gitlab": "oauth2", "github": "x-access-token"}


def forge_of(settings: Settings, repository: str) -> str | None:
    """The name of the forge that hosts a git address."""
    return next((name for name, forge in settings.forges.items() if forge.hosts(repository)), None)


def connect(settings: Settings, name: str) -> Forge:
    if name not in settings.forges:
        raise NotFound(f"no forge is named {name!r}; add it under `forges` in the configuration")
    forge = settings.forges[name]
    account = _account(settings, forge)
    if forge.kind == "gitlab":  # each client takes a while to import
        from testyard.forges.gitlab import GitLab

        return GitLab(forge, account.token)
    from testyard.forges.github import GitHub

    return GitHub(forge, account)


def _account(settings: Settings, forge: ForgeSettings) -> Account:
    if forge.app:
        from testyard.forges.github_app import installation

        return installation(forge, str(forge.app.id), reveal(settings, forge.app.key))
    assert forge.token
    return Account(reveal(settings, forge.token).strip())


def git_credentials(settings: Settings, repository: str) -> dict[str, str]:
    """Variables that let git fetch and push. The token is in no argument or file, and reaches one host."""
    for forge in settings.forges.values():
        if forge.hosts(repository) and repository.lower().startswith(forge.root.lower() + "/"):
            first = int(os.environ.get("GIT_CONFIG_COUNT") or 0)
            return {
                "GIT_CONFIG_COUNT": str(first + 2),
                f"GIT_CONFIG_KEY_{first}": "credential.helper",
                f"GIT_CONFIG_VALUE_{first}": "",  # the user's own helpers would store the token
                f"GIT_CONFIG_KEY_{first + 1}": f"credential.{forge.root}.helper",
                f"GIT_CONFIG_VALUE_{first + 1}": _HELPER,
                "TESTYARD_GIT_USER": _GIT_USERS[forge.kind],
                "TESTYARD_GIT_TOKEN": _account(settings, forge).token,
            }
    return {}


def is_approved(conn: Connection, project: str, commit: str) -> bool:
    return bool(conn.scalar(select(merge_requests.c.id).filter_by(project=project, approved_commit=commit)))


class Target(NamedTuple):
    branch: str
    base: str  # its tip when the tests were selected


def target_of(conn: Connection, submission_id: int) -> Target | None:
    """Where the merge request that this submission tests is to go."""
    query = select(*merge_requests.c["target_branch", "base"]).filter_by(stage="testing")
    row = conn.execute(query.filter_by(submission_id=submission_id)).first()
    return Target(*row) if row else None
