"""Tools that run something in the sandbox."""

import shlex
from typing import Any

from pydantic import BaseModel, Field

from diagnosis_agent.code.workspace import Workspace
from diagnosis_agent.tools import Tool

LONGEST_SECONDS = 1800
_GIT_SECONDS = 120


class Shell(BaseModel):
    command: str
    seconds: float = Field(120, gt=0, le=LONGEST_SECONDS)


class Git(BaseModel):
    arguments: list[str] = Field(description='Such as ["diff", "--stat"]')

    @property
    def command(self) -> str:
        return shlex.join(["git", *self.arguments])


def command_tools(workspace: Workspace) -> list[Tool[Any]]:
    """Each command keeps its own time, so that its output so far survives; the loop's limit is a backstop."""
    return [
        Tool(
            "shell",
            "Run a bash command in the workspace. Files there and in ~ persist; /tmp and processes do not.",
            Shell,
            lambda call: workspace.run(call.command, call.seconds).render(),
            seconds=LONGEST_SECONDS + 30,
        ),
        Tool(
            "git",
            "Run git in the workspace, which has no remote and no history before the checkout.",
            Git,
            lambda call: workspace.run(call.command, _GIT_SECONDS).render(),
            seconds=_GIT_SECONDS + 30,
        ),
    ]
