"""Programs that the tests install from conda-forge, once for each machine."""

import fcntl
import os
import shutil
import subprocess
from pathlib import Path

import pytest


def program(name, *packages):
    prefix = Path("/var/tmp") / f"testyard-{packages[0].removesuffix('-server')}-{os.getuid()}"
    with prefix.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (prefix / "bin" / name).exists() and shutil.which("micromamba"):
            subprocess.run(["micromamba", "create", "-qy", "-p", prefix, "-c", "conda-forge", *packages])
    found = shutil.which(name, path=f"{prefix / 'bin'}{os.pathsep}{os.environ['PATH']}")
    return found or pytest.skip(f"no {name} on the PATH, and no micromamba to install one")
