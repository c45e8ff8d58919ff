"""Look at a page in headless Chromium, inside the sandbox."""

import re
import shlex
from urllib.parse import urlsplit

from pydantic import BaseModel, Field

from diagnosis_agent.code.workspace import Workspace
from diagnosis_agent.tools import Refusal, Tool

NO_BROWSER = (
    "Install Debian's chromium-headless-shell where the agent runs. For pods, build the runner image with "
    "--build-arg PACKAGES=chromium-headless-shell. The full Chromium will do only outside a container."
)
_SECONDS = 120
# The sandbox has no /proc of its own in a pod. Only the headless shell starts there, as a single process,
# and all that it needs of /proc is the link to its program.
_FIND = """
browser=/usr/lib/chromium/chromium-headless-shell
[ -x $browser ] || {
    [ -e /proc/self ] &&
    browser=$(command -v chromium || command -v chromium-browser || command -v google-chrome)
} || exit 127
"""
_BROWSE = r"""
serve={serve}
if [ -n "$serve" ]; then
    bash -c "$serve" >/tmp/server.log 2>&1 &
    for _ in $(seq 300); do (: </dev/tcp/{host}/{port}) 2>/dev/null && break; sleep 0.2; done
fi
if [ ! -e /proc/self ]; then
    mkdir /proc/self && ln -s "$browser" /proc/self/exe
    set -- --single-process --no-zygote
fi
"$browser" "$@" --headless --no-sandbox --disable-gpu --disable-dev-shm-usage --enable-logging=stderr \
    --disable-background-networking --virtual-time-budget=5000 --dump-dom {url} 2>/tmp/browser.log ||
    tail -n 5 /tmp/browser.log
grep -ao 'CONSOLE.*' /tmp/browser.log
[ -z "$serve" ] || tail -n 20 /tmp/server.log
"""
_NOT_SHOWN = re.compile(r"<(script|style|svg)\b.*?</\1>", re.DOTALL)


class Browse(BaseModel):
    url: str = Field(description="Such as http://localhost:8000/ or file:///sandbox/workspace/index.html")
    serve: str = Field("", description="A command that serves the page; it runs for this call only")


def has_browser(workspace: Workspace) -> bool:
    return workspace.run(_FIND, _SECONDS).passed


def browser_tool(workspace: Workspace) -> Tool[Browse]:
    purpose = "Load a page in a headless browser, and see its HTML after scripts have run, and its console."
    return Tool("browse", purpose, Browse, lambda call: browse(workspace, call), seconds=_SECONDS + 30)


def browse(workspace: Workspace, call: Browse) -> str:
    address = urlsplit(call.url)
    if address.scheme not in ("http", "https", "file"):
        raise Refusal("Give an http, https or file address.")
    words = {"serve": call.serve, "url": call.url, "host": address.hostname or "localhost"}
    script = _BROWSE.format(port=address.port or 80, **{k: shlex.quote(v) for k, v in words.items()})
    return _NOT_SHOWN.sub("", workspace.run(_FIND + script, _SECONDS).render())
