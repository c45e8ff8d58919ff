"""The snapshot that a code task or a codemap takes when it is created."""

from pydantic import BaseModel

from diagnosis_agent.code.contract import Capability


class Source(BaseModel, frozen=True):
    repository: str
    base: str
    knowledge: str | None = None
    """None leaves the choice to each session."""


class CodeSpec(Source, frozen=True):
    target: str
    branch: str
    check: str | None
    suite: str | None
    tests: list[str] | None
    fix: bool
    plan: str
    capabilities: list[Capability]
