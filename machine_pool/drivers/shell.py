"""The one thing that a driver does: run a program on a machine."""

from collections.abc import Sequence
from typing import IO, Protocol


class Shell(Protocol):
    def execute(
        self, argv: Sequence[str], stdin: IO[bytes], stdout: IO[bytes], timeout: float
    ) -> tuple[int, str]:
        """Return the exit status and standard error, or raise `Unreachable` within `timeout` seconds.

        Both streams are real files.
        """
