"""Local servers that follow GitLab's and GitHub's documents, for one repository, with git over HTTP.

    with GitLabServer(tmp_path / "forge") as server:  # the fixture `forge_server` is each in turn
        server.push(project)  # a GitProject's branches
        yard = make_yard(forges={"app": server.settings(monkeypatch)})

`server.git_url` is what suites and tasks name, and `server.bare` is its folder. `server.pulls[number]` has
`title`, `body`, `state` (open, merged, closed) and `comments`.
"""

import pytest

from tests.support.github_server import GitHubServer
from tests.support.gitlab_server import GitLabServer


@pytest.fixture(params=[GitLabServer, GitHubServer], ids=["gitlab", "github"])
def forge_server(request, tmp_path):
    with request.param(tmp_path / "forge") as server:
        yield server
