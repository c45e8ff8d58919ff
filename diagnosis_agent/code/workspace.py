"""A checkout that the model may change, and the patch that its changes amount to."""

import shlex
import shutil
import subprocess
from pathlib import Path
from tempfile import mkdtemp

from diagnosis_agent.code.contract import MAX_PATCH_BYTES, Ran
from diagnosis_agent.code.patches import DIFF_OPTIONS, Patch
from diagnosis_agent.code.sandbox import HOME, WORKSPACE, CodeSandbox
from testyard_base.errors import AgentError

_GIT = f"git --git-dir=/record --work-tree={WORKSPACE}"
# Unpacking keeps a file's size and time but not its inode; without this git would read every file again.
_QUICK_STATUS = "[core]\ncheckStat = minimal\ntrustctime = false\n"


def unpack(checkout: Path) -> Path:
    """The tar file's tree, alone in a new folder of the run.

    It goes when the run's folder does. Deleting a large tree takes longer than a stopped agent has to report.
    """
    tree = Path(mkdtemp(dir=checkout.parent.parent), "tree")
    tree.mkdir()
    done = subprocess.run(["tar", "--no-same-owner", "-xf", checkout, "-C", tree], capture_output=True)
    if done.returncode:
        raise AgentError(f"The checkout could not be unpacked: {done.stderr[:500].decode(errors='replace')}")
    return tree


class Workspace:
    """The model owns the tree and its `.git`, so nothing in either is trusted.

    The patch comes from a second git folder that its commands never see, and even that git runs in the
    sandbox. Hooks and settings that it plants are therefore never read. Both share the objects, read-only.
    """

    def __init__(self, tree: Path, sandbox: CodeSandbox) -> None:
        self.tree = tree
        self._sandbox = sandbox
        self._objects, self._record, self._home = (tree.parent / n for n in ("objects", "record", "home"))
        (tree / ".git/objects").rename(self._objects)
        (tree / ".git/objects/info").mkdir(parents=True)
        (tree / ".git/objects/info/alternates").write_text("/objects\n")
        with (tree / ".git/config").open("a") as config:
            config.write(_QUICK_STATUS)
        shutil.copytree(tree / ".git", self._record)
        self._home.mkdir()

    def run(self, command: str, seconds: float) -> Ran:
        writable = {WORKSPACE: self.tree, HOME: self._home}
        return self._sandbox.run(command, writable, {"/objects": self._objects}, seconds=seconds)

    def switch(self, branch: str) -> None:
        ref = shlex.quote(f"refs/heads/{branch}")
        self.run(f"git update-ref {ref} HEAD && git symbolic-ref HEAD {ref}", 60)

    def apply(self, patch: bytes) -> None:
        if patch:
            (self._record / "patch").write_bytes(patch)
            self._git("apply --index --whitespace=nowarn /record/patch", first="update-index -q --refresh")

    def patch(self) -> Patch:
        """All that differs from the checkout, committed by the model or not, but for ignored files."""
        diff = f"diff --cached {' '.join(DIFF_OPTIONS)}"
        self._git(f"{diff} --binary --output=/record/patch HEAD", first="add --all")
        if (size := (self._record / "patch").stat().st_size) > MAX_PATCH_BYTES:
            raise AgentError(f"The patch has {size:,} bytes, over the limit of {MAX_PATCH_BYTES:,}.")
        self._git(f"{diff} --raw -z --output=/record/listing HEAD")
        listing = (self._record / "listing").read_text(errors="replace")
        return Patch((self._record / "patch").read_bytes(), listing)

    def remove(self) -> None:
        shutil.rmtree(self.tree.parent, ignore_errors=True)

    def _git(self, arguments: str, first: str | None = None) -> None:
        command = " && ".join(f"{_GIT} {step}" for step in (first, arguments) if step)
        writable = {WORKSPACE: self.tree, "/record": self._record}
        if not (ran := self._sandbox.run(command, writable, {"/objects": self._objects})).passed:
            raise AgentError(f"git failed: {ran.render()}")
