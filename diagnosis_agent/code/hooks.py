"""Rules around a session's calls. They guide the model; the sandbox and the control plane bind it."""

import re
from collections.abc import Collection, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from diagnosis_agent.code.commands import Git, Shell
from diagnosis_agent.code.contract import Capability
from diagnosis_agent.code.editing import Change
from diagnosis_agent.code.patches import is_protected, violations, weakened_tests
from diagnosis_agent.code.proof import Done
from diagnosis_agent.code.reading import relative
from diagnosis_agent.code.workspace import Workspace
from diagnosis_agent.tools import Hook, Progress, Refusal, Tool, clip
from testyard_base.tree_search import inside

MAX_TITLE = 100
_NEEDS = {
    "shell": Capability.SHELL,
    "git": Capability.GIT,
    "show_commit": Capability.GIT,
    "browse": Capability.BROWSER,
    "read_feedback": Capability.FORGE,
}
_COMMAND_START = r"(?:^|[;&|(\n])\s*"
_GIT_COMMAND = re.compile(rf"{_COMMAND_START}git\s+(?:-[cC]\s+\S+\s+|--\S+\s+)*([\w-]+)([^;&|\n]*)")
_POINTLESS = {
    rf"{_COMMAND_START}(?:sudo|su|mount|nsenter)\s": "The sandbox grants no privileges.",
    rf"{_COMMAND_START}(?:gh\s+pr|glab\s+mr)\s": "Testyard opens the pull request when you call finish.",
    r"\.git/hooks|core\.hooksPath": "Git hooks are never run on your patch.",
}


class Capabilities(Hook):
    def __init__(self, granted: Collection[Capability]) -> None:
        self._withheld = {name for name, needed in _NEEDS.items() if needed not in granted}

    def offer(self, tools: Sequence[Tool[Any]], progress: Progress) -> Sequence[Tool[Any]]:
        return [tool for tool in tools if tool.name not in self._withheld]


class ProtectedPaths(Hook):
    def __init__(self, tree: Path, patterns: Sequence[str]) -> None:
        self._tree, self._patterns = tree.resolve(), patterns

    def before(self, tool: Tool[Any], arguments: BaseModel, progress: Progress) -> None:
        if isinstance(arguments, Change):
            path = inside(self._tree, relative(arguments.path)).relative_to(self._tree).as_posix()
            if is_protected(path, self._patterns):
                raise Refusal(f"{path} is protected. If it must change, say so in the description.")


class CommandChecks(Hook):
    def __init__(self, protected_branches: Sequence[str]) -> None:
        self._protected = protected_branches

    def before(self, tool: Tool[Any], arguments: BaseModel, progress: Progress) -> None:
        if not isinstance(arguments, Shell | Git):
            return
        for pattern, reason in _POINTLESS.items():
            if re.search(pattern, arguments.command):
                raise Refusal(reason)
        for verb, rest in _GIT_COMMAND.findall(arguments.command):
            if verb == "push":
                raise Refusal("Testyard pushes the task's branch, and no other, when you call finish.")
            names = rest.partition(" -- ")[0].split() if verb in ("switch", "checkout", "branch") else []
            if any(fnmatchcase(name, pattern) for name in names for pattern in self._protected):
                raise Refusal("That branch is protected. Stay on the task's branch.")


class PullRequestRules(Hook):
    def before(self, tool: Tool[Any], arguments: BaseModel, progress: Progress) -> None:
        if not isinstance(arguments, Done):
            return
        if len(arguments.title.strip().splitlines()) != 1 or len(arguments.title) > MAX_TITLE:
            raise Refusal(f"The title must be one line of at most {MAX_TITLE} characters.")
        if not arguments.description.strip():
            raise Refusal("Describe what changed and why.")


class Review(Hook):
    """The model reads its whole patch once before it may finish with it."""

    def __init__(self, workspace: Workspace, protected_paths: Sequence[str]) -> None:
        self._workspace, self._protected = workspace, protected_paths
        self._reviewed = b""

    def before(self, tool: Tool[Any], arguments: BaseModel, progress: Progress) -> None:
        if not isinstance(arguments, Done):
            return
        patch = self._workspace.patch()
        if problems := violations(patch, self._protected):
            raise Refusal(f"This patch cannot be pushed. {' '.join(problems)}")
        if patch.data != self._reviewed:
            self._reviewed = patch.data
            flags = "".join(f"Reviewers will be warned: {flag}\n" for flag in weakened_tests(patch))
            raise Refusal(
                "Review your patch first. Does it do all that was asked and no more, with no stray file? "
                f"If so, call finish again.\n{flags}\n{clip(patch.text, 20_000)}"
            )
