import pytest

from tests.support.git_project import GitProject
from tests.support.gitlab_server import GitLabServer
from tests.support.suites import GREEN, write_suite
from tests.support.yards import run_suite
from testyard.git import checkouts
from testyard.git.checkouts import SubmoduleRefused, checkout
from testyard_base.git import GitError, git


def link(project, path, url, commit, more=""):
    listed = project.folder / ".gitmodules"
    earlier = listed.read_text() if listed.exists() else ""
    (project.folder / path).mkdir(parents=True, exist_ok=True)
    project.git("update-index", "--add", "--cacheinfo", f"160000,{commit},{path}")
    return project.commit(
        {".gitmodules": f'{earlier}[submodule "{path}"]\npath = {path}\nurl = {url}\n{more}'}
    )


def head(project):
    return project.git("rev-parse", "HEAD")


@pytest.fixture
def app(tmp_path):
    return GitProject(tmp_path / "app", {"README": "app"})


@pytest.fixture
def library(tmp_path):
    return GitProject(tmp_path / "library", {"version": "1"})


@pytest.fixture
def tree(tmp_path):
    (tmp_path / "tree").mkdir()
    return tmp_path / "tree"


def test_a_batch_gets_nested_submodules_at_their_pinned_commits(yard, tmp_path, app, library):
    codec = GitProject(tmp_path / "codec", {"name": "codec"})
    link(app, "third party/library", "../library", link(library, "codec", codec.folder, head(codec)))
    link(app, "optional", "../missing", head(codec), "update = none\n")
    library.commit({"version": "2"})
    look = "cat third*/library/version third*/library/codec/name; git status -s; ls optional"
    command = f"({look}) >{tmp_path}/seen 2>&1 && git submodule update --init && {GREEN}"

    [batch] = run_suite(yard, write_suite(tmp_path, repository="app", command=command)).batches

    assert ((tmp_path / "seen").read_text(), batch.outcome) == ("1codec", "passed")


def test_a_branch_cannot_name_a_repository_that_the_default_branch_never_did(yard, tmp_path, app, library):
    app.git("switch", "-c", "change")
    link(app, "library", "../library", head(library))
    app.git("switch", "main")
    suite = write_suite(
        tmp_path, repository="app", branch="change", command=f"cat library/version && {GREEN}"
    )

    [refused] = run_suite(yard, suite).batches

    assert refused.outcome == "no_results" and "never named ../library" in refused.reason
    assert len(list((yard.settings.home / "mirrors").iterdir())) == 1
    app.commit({".gitmodules": app.git("show", "change:.gitmodules")})
    app.commit({".gitmodules": None})
    assert run_suite(yard, suite).outcome == "passed"


def test_a_submodule_on_a_forge_is_fetched_with_its_token(
    make_yard, tmp_path, monkeypatch, app, library, tree
):
    with GitLabServer(tmp_path / "forge") as forge:
        forge.push(library)
        yard = make_yard(forges={"library": forge.settings(monkeypatch)})
        checkout(yard, str(app.folder), link(app, "library", forge.git_url, head(library)), tree)
    assert (tree / "library/version").read_text() == "1"
    assert not git(tree / "library", "remote")


@pytest.mark.parametrize("form", ["{}", "file://{}", "ext::cat {}"])
def test_a_hosted_repository_cannot_name_a_local_one(
    make_yard, tmp_path, monkeypatch, app, library, tree, form
):
    commit = link(app, "library", form.format(library.folder), head(library))
    with GitLabServer(tmp_path / "forge") as forge:
        forge.push(app)
        yard = make_yard(forges={"app": forge.settings(monkeypatch)})
        with pytest.raises(SubmoduleRefused, match="is not an http, https, ssh or git address"):
            checkout(yard, forge.git_url, commit, tree)


def test_a_pinned_commit_that_was_never_pushed_is_named_and_leaves_no_head(yard, app, library, tree):
    with pytest.raises(GitError, match="submodule library cannot be had at 111111111111"):
        checkout(yard, str(app.folder), link(app, "library", "../library", "1" * 40), tree)
    with pytest.raises(GitError):
        git(tree, "rev-parse", "--verify", "HEAD")


def test_too_many_submodules_are_refused(yard, app, library, tree, monkeypatch):
    monkeypatch.setattr(checkouts, "MOST_SUBMODULES", 1)
    link(app, "one", "../library", head(library))
    with pytest.raises(SubmoduleRefused, match="more than 1 submodules"):
        checkout(yard, str(app.folder), link(app, "two", "../library", head(library)), tree)


@pytest.mark.parametrize(
    ("origin", "relative", "url"),
    [
        ("https://example.com/db/core.git", "../lib.git", "https://example.com/db/lib.git"),
        ("https://example.com/db/core", "../../../../lib", "https://example.com/lib"),
        ("git@example.com:db/core.git", "../../tools/lib.git", "git@example.com:tools/lib.git"),
    ],
)
def test_a_relative_address_stays_on_the_host_of_the_origin(app, origin, relative, url):
    app.git("remote", "add", "origin", origin)
    assert checkouts._beside(origin, relative) == checkouts._beside(str(app.folder), relative) == url
