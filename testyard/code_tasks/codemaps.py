"""Asking for a codemap, reading it, and keeping it as knowledge."""

from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime

from diagnosis_agent.codemap.codemap import Codemap
from testyard.agent_tasks.access import directed_task, seen_task
from testyard.agent_tasks.creation import NewTask, Started, create_task
from testyard.agent_tasks.queries import sessions_of, task_spec
from testyard.agent_tasks.states import Visibility
from testyard.code_tasks import validation
from testyard.code_tasks.stages import Source
from testyard.code_tasks.validation import Budget
from testyard.core import audit
from testyard.core.actor import Actor, Role
from testyard.core.yard import Yard
from testyard.git import repositories
from testyard.knowledge.references import knowledge_folder, referenced_text
from testyard_base.errors import BadInput, NotFound, YardError
from testyard_base.git import git
from testyard_base.masking import Masker


@dataclass(frozen=True)
class CodeQuestion:
    question: str
    repository: str
    project: str = "default"
    revision: str | None = None  # a branch, tag or commit; by default the default branch
    knowledge: str | None = None  # a reference from find_knowledge; by default the model chooses
    budget: Budget = field(default_factory=Budget)
    visibility: Visibility = Visibility.PROJECT
    pod_profile: str | None = None


def start_codemap(yard: Yard, actor: Actor, asked: CodeQuestion) -> Started:
    """Has a commit explored. With no model, the map lists the places that `locate` finds."""
    project, settings = asked.project, yard.settings
    actor.require(Role.DEVELOPER, project)
    validation.check_repository(actor, project, settings, asked.repository)
    validation.check_source_may_be_sent(settings)
    validation.check_pod_profile(settings, asked.pod_profile)
    limits = validation.limits_for(actor, project, settings, asked.budget, settings.code.codemap_steps)
    title = validation.title_of(asked.question)
    commit = repositories.resolve(yard, asked.repository, asked.revision)
    with yard.store.write() as conn:
        knowledge = referenced_text(conn, actor, project, asked.knowledge) if asked.knowledge else None
        spec = Source(repository=asked.repository, base=commit, knowledge=knowledge).model_dump()
        new = NewTask(
            "codemap", project, title, asked.question, spec, limits, asked.visibility, asked.pod_profile
        )
        return create_task(conn, actor, new)


def get_codemap(yard: Yard, actor: Actor, task_id: int) -> Codemap:
    """A task's latest map, which is not `complete` if a limit or a stop cut it short."""
    with yard.store.read() as conn:
        if seen_task(conn, actor, task_id).kind == "codemap":
            for session in reversed(sessions_of(conn, task_id)):
                if (result := session.result) and result["traces"]:
                    return Codemap.model_validate(result)
    raise NotFound(f"task {task_id} has no codemap")


@dataclass(frozen=True)
class MappedCode:
    repository: str
    lines: dict[str, list[str]]  # by place


def read_places(yard: Yard, actor: Actor, task_id: int) -> MappedCode:
    """The lines of each place. The map holds the first few, which serve if the commit cannot be read."""
    codemap = get_codemap(yard, actor, task_id)
    with yard.store.read() as conn:
        repository = task_spec(conn, task_id)["repository"]
    lines = {at.id: at.code.split("\n") for at in codemap.locations()}
    cut = [at for at in codemap.locations() if len(lines[at.id]) <= at.end - at.start]
    for path in {at.path for at in cut}:
        with suppress(YardError):
            folder = repositories.mirror(yard, repository, having=codemap.commit)
            whole = git(folder, "cat-file", "blob", f"{codemap.commit}:{path}").split("\n")
            for at in (at for at in cut if at.path == path):
                lines[at.id] = Masker().mask("\n".join(whole[at.start - 1 : at.end])).split("\n")
    return MappedCode(repository, lines)


def save_codemap(yard: Yard, actor: Actor, task_id: int) -> str:
    """Writes the map into the project's knowledge, and returns its path there."""
    import frontmatter

    codemap, path = get_codemap(yard, actor, task_id), f"codemaps/{task_id}.md"
    about = {"title": codemap.title, "description": codemap.question[:300], "kind": "reference"}
    origin = {"owner": actor.name, "updated": datetime.now(UTC).date(), "commit": codemap.commit}
    with yard.store.write() as conn:
        project = directed_task(conn, actor, task_id, None).project
        file = knowledge_folder(yard, project) / path
        try:
            file.parent.mkdir(parents=True, exist_ok=True)
            draft = file.with_suffix(".draft")
            draft.write_text(
                frontmatter.dumps(frontmatter.Post(codemap.markdown(), None, **about, **origin)), "utf-8"
            )
            draft.replace(file)
        except OSError as error:
            raise BadInput(f"{file}: {error.strerror}; point code.knowledge at a writable folder") from None
        audit.record(conn, actor, "codemap.saved", f"task:{task_id}", project, path=path)
    return path
