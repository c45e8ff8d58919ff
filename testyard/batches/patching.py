"""A suite as one person wants to try it: with a patch that is not pushed, or with other parameters."""

import shlex

from testyard.core.yard import Yard
from testyard.git.patches import Author, commit_as_saved, commit_patch
from testyard.git.repositories import default_branch, mirror
from testyard.suites.suite import Suite
from testyard_base.errors import BadInput
from testyard_base.git import git

MAX_PATCH_CHARACTERS = 10_000_000
MAX_VALUE_CHARACTERS = 10_000


def changed_parameters(suite: Suite, given: dict[str, str]) -> dict[str, str]:
    if unknown := sorted(given.keys() - suite.parameters.keys()):
        declared = ", ".join(suite.parameters) or "none"
        raise BadInput(f"parameters: {unknown[0]} is not one of the suite's, which are: {declared}")
    for name, value in given.items():
        if len(value) > MAX_VALUE_CHARACTERS or "\0" in value:
            raise BadInput(f"parameters: {name} takes up to {MAX_VALUE_CHARACTERS:,} characters, and no NUL")
    return {name: value for name, value in given.items() if value != suite.parameters[name]}


def parameters_in(lines: list[str]) -> dict[str, str]:
    """As people type them, in the form NAME=VALUE."""
    if bad := [line for line in lines if "=" not in line]:
        raise BadInput(f"parameters: write NAME=VALUE, not {bad[0]!r}")
    return {name.strip(): value for name, _, value in (line.partition("=") for line in lines)}


def patched(yard: Yard, suite: Suite, patch: str | None, parameters: dict[str, str]) -> Suite:
    """Parameters alone get a commit too, or a test that they break would look flaky on the base."""
    suite = suite.model_copy(update={"parameters": {**suite.parameters, **parameters}})
    if not (suite.repository and suite.commit):
        if patch is not None:
            raise BadInput("patch: the suite has no `repository` to apply it to")
        return suite
    if patch and len(patch) > MAX_PATCH_CHARACTERS:
        raise BadInput(f"patch: is over the limit of {MAX_PATCH_CHARACTERS:,} characters")
    folder, code = mirror(yard, suite.repository, having=suite.commit), yard.settings.code
    # With the base's date, the same patch is the same commit, and its build is used again.
    when = git(folder, "log", "-1", "--no-show-signature", "--format=%ct", suite.commit)
    author = Author(code.author, code.author_email, int(when))
    settings = [f"{name}={shlex.quote(value)}" for name, value in sorted(parameters.items())]
    message = " ".join(["Unpushed change" if patch else "Parameters", *settings])
    if patch is None:
        commit = commit_patch(folder, suite.commit, "", message, author, "--allow-empty")
    else:
        commit = commit_as_saved(folder, suite.commit, patch, message, author)
    branch = suite.branch or default_branch(yard, suite.repository)  # what it is compared with
    return suite.model_copy(update={"commit": commit, "branch": branch})
