"""The `code` section of the configuration."""

from typing import Annotated

from pydantic import BeforeValidator, Field

from testyard.core.fields import Duration, GitAddress, Section, Strings, as_list

_Addresses = Annotated[list[GitAddress], BeforeValidator(as_list)]

# A change to any of these would run, or approve itself, before a person has read it.
_RUN_BY_OTHERS = [
    "/.github/", "/.gitlab/", ".gitlab-ci.yml", "/.circleci/", "Jenkinsfile", "CODEOWNERS", ".gitmodules",
    ".githooks/", ".husky/", ".pre-commit-config.yaml",
]  # fmt: skip


class CodeSettings(Section):
    repositories: dict[str, _Addresses] = Field({}, description="By project, beside those of its suites")
    protected_branches: Strings = ["main", "master", "trunk", "develop", "release*", "stable*"]
    protected_paths: Strings = Field(_RUN_BY_OTHERS, description="Patterns as in .gitignore")
    toolchain: Strings = Field([], description="Folders that the sandbox may read, such as /opt/go")
    author: str = "Testyard"
    author_email: str = "testyard@localhost"

    steps: int = Field(100, gt=0, description="For each session, as are timeout and cost_usd")
    timeout: Duration = 3600
    cost_usd: float = Field(10, gt=0)
    check_timeout: Duration = 600
    codemap_steps: int = Field(30, gt=0)

    knowledge: str = Field("knowledge", description="Holds a folder of Markdown files for each project")
    experiments: Strings = []
    stale_after: Duration = 365 * 86400
    reference_life: Duration = 900
