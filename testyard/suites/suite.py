"""A suite: what to run, on which machines, and what to keep."""

import itertools
import math
import re
from string import Template
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, ByteSize, Field, field_validator, model_validator

from testyard.core.fields import Duration, GitAddress, SecretReference, Section, Strings, composed, matching
from testyard.core.sections.pools import Resources
from testyard.suites.printed import OwnHarness, Printed
from testyard.suites.runner_ids import check_pattern
from testyard.suites.runners import RUNNERS, RunnerName
from testyard.suites.runners.runner import Runner

MAX_BATCHES = 1000
ONLY_ROLE = "main"


Title = Annotated[
    str,
    AfterValidator(composed),
    matching(r"\w[\w .+/-]{0,99}", "use up to 100 letters, digits, spaces, dots, dashes and slashes"),
]
Variable = Annotated[
    str,
    matching(
        r"(?!TESTYARD_)[A-Za-z_][A-Za-z0-9_]*",
        "a variable's name has ASCII letters, digits and underscores, and does not start with TESTYARD_",
    ),
]
RoleName = Annotated[
    str, matching(r"[A-Za-z][A-Za-z0-9_-]{0,39}", "use letters, digits, dashes and underscores")
]
Value = Annotated[str, BeforeValidator(lambda value: value or ""), matching(r"[^\0]*", "remove the NUL")]
Command = Annotated[str, matching(r"\s*[^\s\0][^\0]*", "write a shell command")]
Revision = Annotated[str, matching(r"[^\s\0:-][^\s\0:]{0,189}", "name a branch, a tag or a commit")]
Priority = Annotated[int, Field(ge=-1000, le=1000)]


class Hardware(Section):
    labels: Strings = []
    cpus: int = Field(0, ge=0, description="At least this many on each machine")


class Housekeeping(Hardware):
    """What a suite says for all its machines, and a role for its own."""

    setup: Command | None = None
    teardown: Command | None = Field(None, description="Runs as part of cleaning, after any hold")
    on_timeout: Command | None = Field(None, description="Captures stacks before anything is killed")
    env: dict[Variable, Value] = {}
    logs: Strings = Field([], description="Text files to archive, mask and search for evidence")
    artifacts: Strings = []
    data: Strings = Field([], description="Paths outside the working folder that cleaning removes")
    services: Strings = Field([], description="Services that cleaning stops")


class Role(Housekeeping):
    count: int = Field(1, ge=1)
    command: Command | None = None
    ready: Command | None = Field(None, description="Repeated until it exits 0; then the next role starts")
    ready_timeout: Duration = 120
    driver: bool = False


class Build(Hardware):
    command: Command
    outputs: Strings = Field(min_length=1)
    timeout: Duration = 3600
    pool: str | None = None
    resources: Resources = {}

    @field_validator("outputs")
    @classmethod
    def _inside(cls, outputs: list[str]) -> list[str]:
        if any(path.startswith("/") or ".." in path.split("/") for path in outputs):
            raise ValueError("name paths inside the working folder, such as build/bin")
        return outputs


class Suite(Housekeeping):
    name: Title
    project: Title = "default"
    owner: str | None = Field(None, max_length=190)
    pool: str = "local"
    priority: Priority = 0

    repository: GitAddress | None = None
    branch: Revision | None = None
    commit: Revision | None = None
    build: Build | None = None

    command: Command | None = None
    machines: int = Field(1, ge=1)
    roles: dict[RoleName, Role] = {}
    resources: Resources = Field({}, description="Of its pool's devices and licences, as names or counts")
    secrets: dict[Variable, SecretReference] = {}
    parameters: dict[Variable, Value] = Field({}, description="Variables that a run may set, with defaults")
    timeout: Duration = 3600
    setup_timeout: Duration = 600

    runner: RunnerName | None = None
    reports: Strings = []
    printed: Printed | None = Field(None, description="Patterns for a harness that prints its results")
    diffs: Strings = Field([], description="Files of differences from the expected output")
    max_artifact_size: ByteSize = ByteSize(2_000_000_000)

    matrix: dict[Variable, Annotated[Strings, Field(min_length=1)]] = {}
    shards: int = Field(1, ge=1)
    list_tests: Command | None = Field(None, description="Prints one test id a line; a runner needs none")
    test_id: str | None = Field(None, description="A runner, or a pattern such as {classname}#{name}")

    reruns: int = Field(0, ge=0, le=10, description="Times to rerun failed tests, to find flaky ones")
    retries: int = Field(2, ge=0, le=10, description="Times to try other machines after their fault")
    preserve: Literal["never", "on_failure", "always"] | None = None
    bisect: bool | None = Field(None, description="By default on idle machines, within a budget")

    @field_validator("test_id")
    @classmethod
    def _known_fields(cls, pattern: str | None) -> str | None:
        return pattern and check_pattern(pattern)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        self._check_roles()
        if (self.branch or self.commit) and not self.repository:
            raise ValueError("repository: is missing; a branch or commit needs one")
        if both := sorted(self.parameters.keys() & {*self.matrix, *self.secrets}):
            raise ValueError(f"parameters: {both[0]} is also in `matrix` or `secrets`; rename one")
        if self.runner and (self.printed or self.test_id):
            raise ValueError("runner: brings its own ids and patterns; remove `printed` and `test_id`")
        if self.runner and self.reports and not self.harness.takes_reports:
            raise ValueError(f"reports: cannot go with {self.runner}, which reports by itself; remove one")
        if self.shards > 1 and not (self.list_tests or self.chooser):
            raise ValueError(
                "shards: add `runner`, or `list_tests`, a command that prints one test id a line"
            )
        if (count := math.prod(map(len, self.matrix.values())) * self.shards) > MAX_BATCHES:
            raise ValueError(f"matrix and shards: make {count} batches; the limit is {MAX_BATCHES}")
        return self

    def _check_roles(self) -> None:
        if not self.roles:
            if not self.command:
                raise ValueError("command: is missing; add the shell command that runs the tests")
            return
        if self.machines != 1:
            raise ValueError("machines: cannot go with roles; give each role a `count`")
        *earlier, (name, last) = self.roles.items()
        if any(role.driver for _, role in earlier):
            raise ValueError("roles: they start in order and the driver ends the test, so put it last")
        if bool(last.command) == bool(self.command):
            raise ValueError(f"roles.{name}.command: give the driver's command once, here or at the top")

    @property
    def driver(self) -> str:
        """The role whose first machine runs the tests: the last one to start."""
        return next(reversed(self.roles), ONLY_ROLE)

    @property
    def id_pattern(self) -> str:
        command = self.cast()[self.driver].command or ""
        if self.runner:
            return "nextest" if self.runner == "cargo" and re.search(r"\bnextest r", command) else self.runner
        if self.printed and not self.printed.has_classes:
            return self.test_id or "{name}"
        return self.test_id or ("pytest" if re.search(r"\bpy\.?test\b", command) else "{classname}::{name}")

    @property
    def harness(self) -> Runner:
        """What reads the command's results."""
        if self.runner:
            return RUNNERS[self.id_pattern]
        # A googletest program that crashes writes no report, and a loop over several would hide that.
        driver = self.cast()[self.driver]
        if not self.printed and "gtest_output" in f"{driver.command} {list(driver.env)}".lower():
            return RUNNERS["googletest"]
        return OwnHarness(self.printed, self.name)

    @property
    def chooser(self) -> Runner | None:
        """What lists and filters the tests. With None, the command reads $TESTYARD_TESTS itself."""
        return RUNNERS[self.id_pattern] if self.runner or self.id_pattern == "pytest" else None

    @property
    def is_judged_by_exit(self) -> bool:
        return not (self.runner or self.reports or self.printed)

    def cells(self) -> list[dict[str, str]]:
        choices = (dict.fromkeys(values) for values in self.matrix.values())
        return [dict(zip(self.matrix, values, strict=True)) for values in itertools.product(*choices)]

    def cast(self, cell: dict[str, str] | None = None) -> dict[str, Role]:
        """The roles in starting order, each completed with what the suite says for all of them."""
        roles = self.roles or {ONLY_ROLE: Role(count=self.machines)}
        return {name: self._complete(role, name == self.driver, cell or {}) for name, role in roles.items()}

    def as_build(self) -> Suite:
        """The build step as a suite of its own, which a batch can run like any other."""
        assert self.build
        shared = "name project owner priority repository branch commit secrets retries reports build"
        own = self.build.model_dump(exclude={"outputs"}) | {"pool": self.build.pool or self.pool}
        own["env"] = {**self.env, **self.parameters}
        return Suite(**{key: getattr(self, key) for key in shared.split()}, **own)

    def _complete(self, role: Role, driver: bool, cell: dict[str, str]) -> Role:
        lists = {
            key: [*getattr(self, key), *getattr(role, key)]
            for key in ("labels", "logs", "artifacts", "data", "services")
        }
        lists["labels"] = [composed(Template(label).safe_substitute(cell)) for label in lists["labels"]]
        commands = {
            key: getattr(role, key) or getattr(self, key) for key in ("setup", "teardown", "on_timeout")
        }
        return role.model_copy(
            update={
                **lists,
                **commands,
                "cpus": role.cpus or self.cpus,
                "env": {**self.env, **role.env, **self.parameters, **cell},
                "command": role.command or (self.command if driver else None),
                "driver": driver,
            }
        )
