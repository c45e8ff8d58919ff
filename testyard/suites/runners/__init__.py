"""The test runners that a suite can name."""

from typing import Literal

from testyard.suites.runners.cpp import CTest, Googletest
from testyard.suites.runners.go import Go
from testyard.suites.runners.javascript import Jest, Node, Vitest
from testyard.suites.runners.jvm import Gradle, Maven
from testyard.suites.runners.postgres import PgRegress
from testyard.suites.runners.python import Pytest
from testyard.suites.runners.runner import Runner
from testyard.suites.runners.rust import Cargo, Nextest

RunnerName = Literal[
    "googletest", "ctest", "cargo", "nextest", "go", "maven",
    "gradle", "jest", "vitest", "node", "pg_regress", "pytest",
]  # fmt: skip

RUNNERS: dict[str, Runner] = {
    "googletest": Googletest(),
    "ctest": CTest(),
    "cargo": Cargo(),
    "nextest": Nextest(),
    "go": Go(),
    "maven": Maven(),
    "gradle": Gradle(),
    "jest": Jest(),
    "vitest": Vitest(),
    "node": Node(),
    "pg_regress": PgRegress(),
    "pytest": Pytest(),
}
