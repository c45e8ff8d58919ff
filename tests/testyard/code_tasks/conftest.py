import shutil

import pytest

from tests.support.code_tasks import CHECK, FILES
from tests.support.forge_servers import forge_server  # noqa: F401
from tests.support.git_project import GitProject
from tests.support.model_server import ModelServer
from testyard.code_tasks.start import CodeTask, start_code_task
from testyard.core.actor import SYSTEM


@pytest.fixture
def project(tmp_path):
    return GitProject(tmp_path / "project", FILES)


@pytest.fixture
def model(monkeypatch):
    """Ask for it before the yard. Set its `script` before each session."""
    with ModelServer("unscripted") as server:
        yield server.use(monkeypatch)


@pytest.fixture
def start(model, project):
    """Starts a fix of the project, which the model answers with these steps."""
    if not shutil.which("bwrap"):
        pytest.skip("code tasks need bubblewrap")

    def start(yard, *script, actor=SYSTEM, **asked):
        model.script = list(script) or model.script
        usual = {"repository": str(project.folder), "check": CHECK, "fix": True, "plan": "Mend add."}
        return start_code_task(yard, actor, CodeTask("add(2, 3) should be 5", **usual | asked))

    return start
