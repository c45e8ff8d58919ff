"""Working folders in the home, which outlive a killed process only until the next sweep."""

import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal, get_args

from testyard.core.locks import StillLocked, locked
from testyard.core.yard import Yard

Purpose = Literal["uploading", "receiving"]


@contextmanager
def scratch_folder(yard: Yard, purpose: Purpose) -> Iterator[Path]:
    """A folder that is locked for as long as it is in use."""
    sweep_scratch(yard)
    home = yard.settings.home
    with ExitStack() as stack:
        with locked(home):  # so that no sweep finds it before it is locked
            folder = Path(stack.enter_context(TemporaryDirectory(dir=home, prefix=f"{purpose}-")))
            stack.enter_context(locked(folder))
        yield folder


def sweep_scratch(yard: Yard) -> None:
    home = yard.settings.home
    for folder in (found for purpose in get_args(Purpose) for found in home.glob(f"{purpose}-*")):
        with suppress(StillLocked, OSError):
            with locked(home), locked(folder, seconds=0):
                pass
            shutil.rmtree(folder, ignore_errors=True)
