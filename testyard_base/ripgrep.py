"""Run ripgrep, whose time is linear whatever the pattern."""

import shutil
import subprocess
import sysconfig
import tempfile
import threading
from collections.abc import Generator, Sequence
from pathlib import Path

from testyard_base.errors import BadInput

# The wheel's program, whether or not its environment is activated.
PROGRAM = shutil.which("rg", path=sysconfig.get_path("scripts")) or "rg"
# So that a result depends on the tree alone, and not on its parents or the user's settings.
_OPTIONS = ("--no-config", "--no-ignore-parent", "--no-ignore-global", "--no-require-git", "--hidden")


class Incomplete(BadInput):
    """The search left something out. What it did find stands."""


def ripgrep(folder: Path, arguments: Sequence[str], seconds: float = 30) -> Generator[bytes]:
    """Stream ripgrep's lines. Closing the stream ends the search."""
    command = [PROGRAM, *_OPTIONS, *arguments]
    with (
        tempfile.TemporaryFile() as errors,
        subprocess.Popen(
            command, cwd=folder, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=errors
        ) as process,
    ):
        timer = threading.Timer(seconds, process.kill)
        timer.start()
        try:
            yield from process.stdout or ()
            status = process.wait()
        finally:
            timer.cancel()
            process.kill()
        errors.seek(0)
        if status < 0:
            raise Incomplete(f"the search was stopped after {seconds:g} s")
        if status > 1:
            complaint = errors.read(1000).decode(errors="replace").strip().removeprefix("rg: ")
            raise BadInput(complaint) if complaint else Incomplete("some files could not be read")
