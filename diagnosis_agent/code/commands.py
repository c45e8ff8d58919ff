"""Tools that run something in the sandbox."""

import re
import shlex
from typing import Any
from urllib.parse import urlsplit

from pydantic import BaseModel, Field

from diagnosis_agent.code.workspace import Workspace
from diagnosis_agent.tools import Refusal, Tool

LONGEST_SECONDS = 1800
_GIT_SECONDS = 120
_BROWSER_SECONDS = 120
_BROWSE = r"""
browser=$(command -v chromium || command -v chromium-browser || command -v google-chrome) ||
    {{ echo "Chromium is not installed here."; exit 127; }}
[ -e /proc/self ] || {{ echo "Chromium needs /proc, which the sandbox cannot have here."; exit 1; }}
serve={serve}
if [ -n "$serve" ]; then
    bash -c "$serve" >/tmp/server.log 2>&1 &
    for _ in $(seq 300); do (: </dev/tcp/{host}/{port}) 2>/dev/null && break; sleep 0.2; done
fi
"$browser" --headless --no-sandbox --disable-gpu --disable-dev-shm-usage --disable-background-networking \
    --enable-logging=stderr --virtual-time-budget=5000 --dump-dom {url} 2>/tmp/browser.log ||
    tail -n 5 /tmp/browser.log
grep -ao 'CONSOLE.*' /tmp/browser.log
[ -z "$serve" ] || tail -n 20 /tmp/server.log
"""
_NOT_SHOWN = re.compile(r"<(script|style|svg)\b.*?</\1>", re.DOTALL)


class Shell(BaseModel):
    command: str
    seconds: float = Field(120, gt=0, le=LONGEST_SECONDS)


class Git(BaseModel):
    arguments: list[str] = Field(description='Such as ["diff", "--stat"]')

    @property
    def command(self) -> str:
        return shlex.join(["git", *self.arguments])


class Browse(BaseModel):
    url: str = Field(description="Such as http://localhost:8000/ or file:///sandbox/workspace/index.html")
    serve: str = Field("", description="A command that serves the page; it runs for this call only")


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
        Tool(
            "browse",
            "Load a page in a headless browser, and see its HTML after scripts have run, and its console.",
            Browse,
            lambda call: _browse(workspace, call),
            seconds=_BROWSER_SECONDS + 30,
        ),
    ]


def _browse(workspace: Workspace, call: Browse) -> str:
    address = urlsplit(call.url)
    if address.scheme not in ("http", "https", "file"):
        raise Refusal("Give an http, https or file address.")
    words = {"serve": call.serve, "url": call.url, "host": address.hostname or "localhost"}
    script = _BROWSE.format(port=address.port or 80, **{k: shlex.quote(v) for k, v in words.items()})
    return _NOT_SHOWN.sub("", workspace.run(script, _BROWSER_SECONDS).render())
