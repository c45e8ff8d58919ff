"""What a person wants tested beyond a pushed commit: a patch, a working tree, or other parameters."""

import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from testyard.batches.patching import MAX_PATCH_CHARACTERS, parameters_in
from testyard.batches.queries import get_batch, list_configured
from testyard.batches.submit import Submission, Submitted
from testyard.cli import session
from testyard.cli.output import note
from testyard.git.patches import working_changes
from testyard.git.repositories import uncommitted_files
from testyard_base.errors import BadInput, NotFound


def with_changes(
    request: Submission,
    patch: Path | None,
    working_tree: bool,
    parameters: list[str] | None,
    repository: Callable[[], str | None],
) -> Submission:
    request = replace(request, parameters=parameters_in(parameters or []))
    if working_tree:
        if patch or request.commit:
            raise BadInput("--working-tree: brings its own commit and patch")
        if not (address := repository()):
            raise BadInput("--working-tree: the suite has no `repository`")
        commit, changes = working_changes(Path(), address)
        return replace(request, commit=commit, patch=changes)
    return replace(request, patch=_read(patch)) if patch else request


def repository_of(suite: str | None) -> str | None:
    """Of a configured suite, which need not be named if it is the only one."""
    suites = session.call(list_configured).suites
    found = [each for each in suites if each.name == suite or (suite is None and len(suites) == 1)]
    if not found and suite:
        raise NotFound(f"no suite is named {suite!r}; `testyard suites` lists them")
    return found[0].repository if found else None


def left_out_of(submitted: Submitted) -> list[str]:
    batch = session.call(get_batch, submitted.batch_ids[0])
    return uncommitted_files(batch.repository, batch.commit)


def note_left_out(files: list[str]) -> None:
    if files:
        more = f" and {len(files) - 1} more" if files[1:] else ""
        note(
            f"Testing the last commit, without your uncommitted changes to {files[0]}{more}."
            " Add --working-tree to test them."
        )


def _read(patch: Path) -> str:
    """The bytes of a patch are those of the files that it changes, so only Unicode is decoded."""
    from testyard_base.decoding import decode

    with sys.stdin.buffer if str(patch) == "-" else patch.open("rb") as file:
        data = file.read(MAX_PATCH_CHARACTERS + 1)
    if len(data) > MAX_PATCH_CHARACTERS:
        raise BadInput(f"{patch}: is over the limit of {MAX_PATCH_CHARACTERS // 1_000_000} MB for a patch")
    text, encoding = decode(data)
    return text if encoding == "utf_16" else data.decode("utf-8-sig", "surrogateescape")
