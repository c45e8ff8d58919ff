"""Starting a code task, from a sentence or from a cluster of failures."""

import re
import secrets
from dataclasses import dataclass, field, replace

from diagnosis_agent.code.contract import Capability
from testyard.agent_tasks.creation import NewTask, Started, create_task
from testyard.agent_tasks.states import Visibility
from testyard.code_tasks import validation
from testyard.code_tasks.branches import tip
from testyard.code_tasks.fix_request import Failure, branch_to_mend, describe_cluster, suspected_change
from testyard.code_tasks.stages import CodeSpec
from testyard.code_tasks.tables import changes
from testyard.code_tasks.validation import Budget
from testyard.core.actor import Actor, Role
from testyard.core.settings import Settings
from testyard.core.yard import Yard
from testyard.git import repositories
from testyard.knowledge.references import referenced_text
from testyard.suites.files import configured_suites, suite_for
from testyard_base.errors import BadInput

USUAL_CAPABILITIES = (Capability.SHELL, Capability.GIT, Capability.BROWSER, Capability.FORGE)
_MOST_CHARACTERS = {"check": 10_000, "plan": 10_000, "branch": 150}


@dataclass(frozen=True)
class CodeTask:
    """What to change, and how Testyard is to prove it: by `check`, by `suite`, or by both."""

    request: str
    repository: str | None = None  # by default the suite's
    project: str | None = None  # by default the suite's, or else "default"
    check: str | None = None  # a shell command, run in the sandbox
    suite: str | None = None  # a configured suite, run on its pool
    tests: list[str] | None = None  # of the suite
    fix: bool = False  # the check must fail before the patch
    target: str | None = None  # the branch to start from and to merge into
    branch: str | None = None  # a new one, for the task's commits
    plan: str = ""  # by default the model draws one up
    knowledge: str | None = None  # a reference from find_knowledge; by default the model chooses
    capabilities: list[Capability] = field(default_factory=lambda: list(USUAL_CAPABILITIES))
    budget: Budget = field(default_factory=Budget)
    visibility: Visibility = Visibility.PROJECT
    pod_profile: str | None = None


def start_code_task(yard: Yard, actor: Actor, task: CodeTask) -> Started:
    """Asks for a change. It ends as a pushed branch and, where there is a forge, a pull request."""
    return _start(yard, actor, task)


def propose_fix(
    yard: Yard,
    actor: Actor,
    cluster_id: int,
    advice: str = "",
    check: str | None = None,
    target: str | None = None,
) -> Started:
    """Asks for a fix of a cluster. Its tests must fail on the pool before the patch, and pass after."""
    failure = describe_cluster(actor, yard, cluster_id)
    added = advice.strip() and f"The task's owner adds:\n{advice}"
    request = "\n\n".join(filter(None, [failure.description, suspected_change(yard, failure), added]))
    task = CodeTask(
        request,
        check=check,
        suite=failure.suite,
        tests=failure.tests,
        fix=True,
        target=target or branch_to_mend(yard, failure),
    )
    return _start(yard, actor, task, failure)


def list_repositories(yard: Yard, actor: Actor, project: str = "default") -> list[str]:
    """The repositories on which a project's developers may start tasks."""
    actor.require(Role.DEVELOPER, project)
    return validation.known_repositories(yard.settings, project)


def _start(yard: Yard, actor: Actor, task: CodeTask, failure: Failure | None = None) -> Started:
    actor.require_any(Role.DEVELOPER)
    task, settings = with_suite(actor, yard.settings, task), yard.settings
    project, repository = task.project or "default", task.repository or ""
    actor.require(Role.MAINTAINER if Capability.NETWORK in task.capabilities else Role.DEVELOPER, project)
    _check(yard, task)
    validation.check_repository(actor, project, settings, repository)
    limits = validation.limits_for(actor, project, settings, task.budget, settings.code.steps)
    title = validation.title_of(task.request)
    spec = pinned(yard, task, repository, title)
    with yard.store.write() as conn:
        knowledge = referenced_text(conn, actor, project, task.knowledge) if task.knowledge else None
        snapshot = spec.model_dump(mode="json") | {"knowledge": knowledge, "cell": failure and failure.cell}
        new = NewTask(
            "code", project, title, task.request, snapshot, limits, task.visibility, task.pod_profile
        )
        if failure:
            new = replace(new, cluster_id=failure.cluster_id, batch_id=failure.batch_id)
        started = create_task(conn, actor, new)
        conn.execute(changes.insert(), {"task_id": started.task_id, "start": spec.base})
    return started


def with_suite(actor: Actor, settings: Settings, task: CodeTask) -> CodeTask:
    if not task.suite:
        return task
    suite = suite_for(actor, configured_suites(settings), task.suite)
    if not suite.repository:
        raise BadInput(f"suite {suite.name} names no repository, so it cannot test a patch")
    if task.repository not in (None, suite.repository) or task.project not in (None, suite.project):
        raise BadInput(f"suite {suite.name} tests {suite.repository}, in project {suite.project}")
    return replace(
        task, repository=suite.repository, project=suite.project, target=task.target or suite.branch
    )


def _check(yard: Yard, task: CodeTask) -> None:
    if not task.repository:
        raise BadInput("name a repository, or a suite that has one")
    if not (task.check or "").strip() and not task.suite:
        raise BadInput("give a check (a shell command) or a suite: Testyard pushes nothing that is unproven")
    if task.tests and not task.suite:
        raise BadInput("tests: these are chosen from a suite; name one, or put them in the check")
    for name, most in _MOST_CHARACTERS.items():
        if len(text := getattr(task, name) or "") > most or "\0" in text:
            raise BadInput(f"{name}: should be text of up to {most:,} characters")
    if not yard.settings.model:
        raise BadInput("a code task needs a model; set TESTYARD_MODEL, OPENAI_BASE_URL and OPENAI_API_KEY")
    validation.check_source_may_be_sent(yard.settings)
    validation.check_pod_profile(yard.settings, task.pod_profile)


def pinned(yard: Yard, task: CodeTask, repository: str, title: str) -> CodeSpec:
    folder = repositories.mirror(yard, repository)
    target = task.target or repositories.default_branch(yard, repository)
    if not target or not (base := tip(folder, target)):
        raise BadInput(f"the repository has no branch {target or 'checked out'}; name a target that it has")
    words = "-".join(re.findall("[a-z0-9]+", title.lower())[:6])[:50] or "task"
    branch = task.branch or f"testyard/{words}-{secrets.token_hex(3)}"
    validation.check_branch(yard.settings, branch, target)
    if tip(folder, branch):
        raise BadInput(f"branch: {branch} exists already; name a new one, or leave it out")
    proof = {"check": (task.check or "").strip() or None, "suite": task.suite, "tests": task.tests or None}
    asked = {"fix": task.fix, "plan": task.plan, "capabilities": task.capabilities}
    place = {"repository": repository, "base": base, "target": target, "branch": branch}
    return CodeSpec.model_validate(place | proof | asked)
