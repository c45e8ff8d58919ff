"""Confine untrusted code with bubblewrap: it sees the system's programs, its own folders and no more."""

import shutil
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64")
_IN_ETC = (
    "alternatives", "ld.so.cache", "passwd", "group", "hosts", "nsswitch.conf", "resolv.conf", "localtime",
    "os-release", "ssl/certs", "ssl/openssl.cnf", "fonts", "chromium", "chromium.d", "java-*",
)  # fmt: skip

Mounts = Mapping[str, Path | str]
"""Which folder of the host appears at which path."""


@dataclass(frozen=True)
class Sandbox:
    hidden: Sequence[str] = ()
    """Folders that must stay out of sight even if they lie in one that is shown."""
    readable: Sequence[str] = ()
    """More folders to show, read-only."""
    network: bool = False
    proc: bool = True
    """Most containers forbid a new /proc. Without one, it is left empty."""

    def command(self, writable: Mounts, read_only: Mounts) -> list[str]:
        """The bubblewrap command that confines whatever is appended to it."""
        argv = [shutil.which("bwrap") or "bwrap", "--unshare-all", *["--share-net"] * self.network]
        argv += ["--cap-drop", "ALL", "--dev", "/dev", "--tmpfs", "/tmp"]
        argv += ["--proc" if self.proc else "--tmpfs", "/proc", *self._system()]
        for option, folders in (("--bind", writable), ("--ro-bind", read_only)):
            for inner, outer in folders.items():
                argv += [option, str(outer), inner]
        return argv

    def shows(self, path: Path) -> bool:
        return any(path.is_relative_to(folder) for folder in self._shown())

    def _shown(self) -> list[Path]:
        settings = [str(path) for name in _IN_ETC for path in Path("/etc").glob(name)]
        wanted = dict.fromkeys(map(Path, (*_SYSTEM, *settings, sys.base_prefix, sys.prefix, *self.readable)))
        shown = [folder for folder in wanted if folder != Path("/")]
        # A virtual environment's interpreter is a link, which may pass through a folder such as ~/.local/bin.
        interpreter = Path(getattr(sys, "_base_executable", sys.executable))
        if not any(interpreter.is_relative_to(folder) for folder in shown):
            shown.append(interpreter)
        return shown

    def _system(self) -> Iterator[str]:
        shown = self._shown()
        for folder in shown:
            yield from ("--ro-bind-try", str(folder), str(folder))
        for secret in (Path(folder).resolve() for folder in self.hidden):
            for folder in shown:
                if secret.is_dir() and secret.is_relative_to(folder.resolve()):
                    yield from ("--tmpfs", str(folder / secret.relative_to(folder.resolve())))
