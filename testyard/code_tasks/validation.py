"""What a task may be given: its repository, its branch and its limits."""

from dataclasses import dataclass
from fnmatch import fnmatchcase

from diagnosis_agent.protocol import Limits
from testyard.core.actor import EVERY_PROJECT, Actor, Role
from testyard.core.fields import without_credentials
from testyard.core.settings import Settings
from testyard.suites.files import configured_suites
from testyard_base.errors import BadInput, Forbidden
from testyard_base.git import GitError, git

_OUTPUT_BYTES = 16 << 20  # compaction, and not this, keeps a long session within the model's context
_TOKENS_A_STEP = 100_000


@dataclass(frozen=True)
class Budget:
    """For each session. What is left out comes from the configuration; only a maintainer may exceed that."""

    steps: int | None = None
    seconds: float | None = None
    cost_usd: float | None = None


def limits_for(actor: Actor, project: str, settings: Settings, wanted: Budget, steps: int) -> Limits:
    usual = {"steps": steps, "seconds": settings.code.timeout, "cost_usd": settings.code.cost_usd}
    given = {name: value for name, value in vars(wanted).items() if value is not None}
    for name, value in given.items():
        if not 0 < value < 1e9:
            raise BadInput(f"{name}: should be a number above 0, not {value}")
        if value > usual[name] and not actor.can(Role.MAINTAINER, project):
            raise Forbidden(f"{name}: only a maintainer may go above {usual[name]:g}")
    chosen = usual | given
    turns = int(chosen.pop("steps"))
    rest = {"turns": turns, "tokens": turns * _TOKENS_A_STEP, "run_bytes": _OUTPUT_BYTES}
    return Limits.model_validate(chosen | rest)


def known_repositories(settings: Settings, project: str) -> list[str]:
    suites = configured_suites(settings).items.values()
    of_suites = (suite.repository for suite in suites if suite.project == project and suite.repository)
    return list(dict.fromkeys([*settings.code.repositories.get(project, []), *of_suites]))


def check_repository(actor: Actor, project: str, settings: Settings, repository: str) -> None:
    """Testyard fetches with its own rights, so naming any address or folder is for those who run it."""
    try:
        without_credentials(repository)
    except ValueError as error:
        raise BadInput(f"repository: {error}") from None
    if actor.can(Role.MAINTAINER, EVERY_PROJECT) or repository in known_repositories(settings, project):
        return
    raise Forbidden(f"{repository} is no repository of project {project}; add it under code.repositories")


def check_branch(settings: Settings, branch: str, target: str) -> None:
    """A task pushes to a branch of its own, and to no other."""
    try:
        git(settings.home, "check-ref-format", f"refs/heads/{branch}")
    except GitError, ValueError:
        raise BadInput(f"branch: {branch!r} is not a name that git allows") from None
    protected = [pattern.lower() for pattern in settings.code.protected_branches]
    if branch == target or any(fnmatchcase(branch.lower(), pattern) for pattern in protected):
        raise BadInput(f"branch: {branch} is protected; name a new one, or leave it out")
    if branch == "HEAD" or branch.startswith(("refs/", "-")):
        raise BadInput(f"branch: {branch!r} would be mistaken for something else")


def check_source_may_be_sent(settings: Settings) -> None:
    if settings.model and not settings.agent.send_source:
        raise Forbidden("agent.send_source is off, and this task would show source code to the model")


def check_pod_profile(settings: Settings, name: str | None) -> None:
    if name and not (settings.agent.cluster and name in settings.agent.cluster.profiles):
        raise BadInput(f"pod_profile: agent.cluster.profiles has none named {name!r}")


def title_of(request: str) -> str:
    if not request.strip():
        raise BadInput("the request is empty")
    return request.strip().splitlines()[0][:200]
