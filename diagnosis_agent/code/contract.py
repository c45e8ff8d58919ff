"""What the control plane gives a code session, and what it gets back."""

from enum import StrEnum

from pydantic import BaseModel, ConfigDict

CHECKOUT = "checkout.tar"
MAX_PATCH_BYTES = 2_000_000

# A patch holds the files' own bytes, which need not be UTF-8.
_WITH_A_PATCH = ConfigDict(frozen=True, ser_json_bytes="base64", val_json_bytes="base64")


class Capability(StrEnum):
    SHELL = "shell"
    GIT = "git"
    BROWSER = "browser"
    FORGE = "forge"  # read CI results and review comments
    NETWORK = "network"


class Ran(BaseModel, frozen=True):
    """A command's end. `status` is None when it ran out of time."""

    status: int | None
    output: str

    @property
    def passed(self) -> bool:
        return self.status == 0

    def render(self) -> str:
        end = "ran out of time" if self.status is None else f"exit status {self.status}"
        return f"{self.output.rstrip()}\n[{end}]".lstrip()


class Briefing(BaseModel, frozen=True):
    """The words of a session, for code tasks and codemaps alike."""

    request: str
    commit: str
    memory: str = ""
    """What earlier sessions were asked, and how they ended."""
    knowledge: str = ""
    contents: str = ""
    """A table of contents to choose from, when no knowledge was chosen beforehand."""
    workspace: str | None = None
    """For a codemap: a checkout that is already where the agent runs, in place of the tar file."""


class Trial(BaseModel, frozen=True):
    """The suite that will prove a patch. The sandbox may lack what it needs, so a run there binds nobody."""

    about: str
    script: str | None


class CodeInput(Briefing):
    model_config = _WITH_A_PATCH

    branch: str
    plan: str = ""
    history: str = ""
    trial: Trial | None = None
    unfinished: bytes = b""
    """The patch of an earlier session that was not pushed."""
    check: str | None = None
    check_seconds: float = 600
    must_fail_before: bool = False
    before: Ran | None = None
    """The check on the task's base, if an earlier session ran it."""
    capabilities: frozenset[Capability] = frozenset()
    protected_paths: list[str] = []
    protected_branches: list[str] = []
    toolchain: list[str] = []
    hidden: list[str] = []


class CodeResult(BaseModel):
    model_config = _WITH_A_PATCH

    patch: bytes = b""
    title: str = ""
    description: str = ""
    before: Ran | None = None
    after: Ran | None = None
    """The check on a fresh checkout with exactly `patch` applied."""
