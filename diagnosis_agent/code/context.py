"""What a session is told at its start: knowledge, the repository's own guidance, and where to look."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from diagnosis_agent.code.contract import Briefing
from diagnosis_agent.code.reading import likely_regions
from diagnosis_agent.knowledge.documents import split_front_matter
from diagnosis_agent.knowledge.retrieval import model_picker
from diagnosis_agent.model_errors import ModelError
from diagnosis_agent.run import AgentRun
from diagnosis_agent.tools import clip
from testyard_base.errors import BadInput
from testyard_base.tree_search import regular_file

_SKILLS = ("skills/*/SKILL.md", ".*/skills/*/SKILL.md")
_MAX_SKILLS = 50
_GUIDE_BYTES = 16_000


def sections(**parts: str) -> str:
    """Each part that has any text, under its own tag."""
    return "\n\n".join(f"<{name}>\n{text.strip()}\n</{name}>" for name, text in parts.items() if text.strip())


def background(briefing: Briefing, tree: Path, run: AgentRun) -> str:
    leads = guide = ""
    with suppress(BadInput):
        leads = likely_regions(tree, briefing.request)
    with suppress(BadInput):
        guide = clip(_start_of(tree, "AGENTS.md"), _GUIDE_BYTES)
    skills = "\n".join(list(_skills(tree))[:_MAX_SKILLS])
    return sections(knowledge=_knowledge(briefing, run), agents_md=guide, skills=skills, likely_regions=leads)


def _knowledge(briefing: Briefing, run: AgentRun) -> str:
    """The model picks from the table of contents, and the control plane checks its picks and reads them."""
    if briefing.knowledge or not briefing.contents:
        return briefing.knowledge
    picks = None
    with suppress(ModelError):
        picks = run.bounded(lambda: model_picker(run.model)(briefing.request, briefing.contents))
    return str(run.request("knowledge", question=briefing.request, picks=picks))


def _skills(tree: Path) -> Iterator[str]:
    """Only a line each: the model reads a skill when it needs it."""
    for file in sorted(file for pattern in _SKILLS for file in tree.glob(pattern)):
        path = file.relative_to(tree).as_posix()
        with suppress(BadInput, ValueError):
            about, _ = split_front_matter(_start_of(tree, path))
            description = " ".join(str(about.get("description", "")).split())[:300]
            yield f"- {about.get('name', file.parent.name)} ({path}): {description}"


def _start_of(tree: Path, path: str) -> str:
    with regular_file(tree, path).open(encoding="utf-8-sig", errors="replace") as file:
        return file.read(1_000_000)
