"""The browser where a new /proc is forbidden, as in a pod."""

import shutil
from pathlib import Path

import pytest

from diagnosis_agent.code.browser import Browse, browse, has_browser
from diagnosis_agent.code.sandbox import CodeSandbox
from diagnosis_agent.code.workspace import Workspace
from tests.support.code_tasks import carry_out, shell
from tests.support.model_server import offered
from testyard.agent_tasks.queries import list_traces
from testyard.code_tasks.validation import Budget
from testyard.core.actor import SYSTEM

pytestmark = pytest.mark.code_task

SHELL = Path("/usr/lib/chromium/chromium-headless-shell")


@pytest.mark.browser
def test_a_page_is_seen_in_a_sandbox_that_shows_no_process(project):
    if not (SHELL.exists() and shutil.which("bwrap")):
        pytest.skip("needs chromium-headless-shell and bubblewrap")
    project.commit({"index.html": "<p id=a></p><script>a.innerText = 6 * 7; console.error('oops')</script>"})
    workspace = Workspace(project.folder, CodeSandbox(proc=False))
    assert has_browser(workspace)
    serve = "python3 -m http.server -b 127.0.0.1 8000"
    page = browse(workspace, Browse(url="http://127.0.0.1:8000/", serve=serve))
    assert '<p id="a">42</p>' in page and '"oops"' in page
    assert workspace.run("find /proc", 60).output == "/proc\n"


def test_a_session_says_at_its_start_that_it_has_no_browser(start, yard, model, tmp_path, monkeypatch):
    bwrap = tmp_path / "bin" / "bwrap"  # a host that has neither a new /proc nor the headless shell
    bwrap.parent.mkdir()
    hide = f"--tmpfs {SHELL.parent} --remount-ro" if SHELL.exists() else "--remount-ro"
    bwrap.write_text(
        "#!/bin/bash\n"
        f"for word; do case $word in --proc) exit 1;; --remount-ro) words+=({hide});;\n"
        f'*) words+=("$word");; esac; done; exec {shutil.which("bwrap")} "${{words[@]}}"\n'
    )
    bwrap.chmod(0o755)
    monkeypatch.setenv("PATH", str(bwrap.parent), prepend=":")
    started = start(yard, shell("true"), budget=Budget(steps=1))
    carry_out(yard, started)
    traces = list_traces(yard, SYSTEM, started.task_id).items
    told = next(trace for trace in traces if trace.kind == "prompt" or "browser" in trace.title)
    assert told.title.startswith("No browser") and "PACKAGES=chromium-headless-shell" in told.body
    assert {"shell", "browse"} & set(offered(model.requests[0])) == {"shell"}
