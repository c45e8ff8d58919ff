"""What a run stood on besides its code, and how that differs between two runs."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection, select

from testyard.batches.batch import load_setup
from testyard.batches.creation import digest
from testyard.triage.tables import fingerprints, installed_versions
from testyard_base.masking import Masker
from testyard_base.sql import insert_if_new

MACHINE, SUITE_FILE = "machine", "suite file"
# A submission sets these, or they have no bearing on how a test goes.
_BESIDE_THE_POINT = ("branch", "commit", "priority", "owner", "preserve", "bisect", "retries", "reruns")
_LONGEST_VALUE = 200


@dataclass(frozen=True)
class Difference:
    name: str  # such as "kernel", "deb libssl3", "python numpy" or "suite file: command"
    before: str | None  # None if it was not there
    after: str | None

    @property
    def is_dependency(self) -> bool:
        return self.name != MACHINE and not self.name.startswith(SUITE_FILE)

    def __str__(self) -> str:
        if self.before is None or self.after is None:
            return f"{self.name} {self.before or self.after} was {'added' if self.after else 'removed'}"
        return f"{self.name} went from {self.before} to {self.after}"


def record_fingerprint(conn: Connection, batch_id: int, machines: str, versions: Mapping[str, str]) -> None:
    """Runs that had the same versions share one row."""
    key = digest(versions)
    if not conn.scalar(select(installed_versions.c.digest).filter_by(digest=key)):
        conn.execute(insert_if_new(installed_versions), {"digest": key, "versions": versions})
    conn.execute(insert_if_new(fingerprints), {"batch_id": batch_id, "machines": machines, "installed": key})


def differences(conn: Connection, good_batch_id: int, bad_batch_id: int, masker: Masker) -> list[Difference]:
    """Dependencies first."""
    both = (good_batch_id, bad_batch_id)
    before, after = (dict(_suite_file(load_setup(conn, each).spec or {})) for each in both)
    if not (before and after):
        return []
    found = list(_between(before, after, masker))
    query = select(fingerprints, installed_versions.c.versions).where(fingerprints.c.batch_id.in_(both))
    query = query.join(installed_versions, installed_versions.c.digest == fingerprints.c.installed)
    rows = {row.batch_id: {MACHINE: row.machines, **row.versions} for row in conn.execute(query)}
    found += _between(rows[good_batch_id], rows[bad_batch_id], masker) if len(rows) == 2 else ()
    return sorted(found, key=lambda each: not each.is_dependency)


def what_else(found: Sequence[Difference]) -> str:
    """The end of a sentence that begins "The code did not change, but". Empty if nothing else did."""
    if not (causes := [each for each in found if each.name != MACHINE]):
        return ""
    what = "a dependency" if causes[0].is_dependency else "the suite file"
    more = f", and {len(causes) - 1:,} more changed" if causes[1:] else ""
    moved = [f" It ran on {each.after}, not {each.before}." for each in found if each.name == MACHINE]
    return f"{what} did: {str(causes[0]).removeprefix(f'{SUITE_FILE}: ')}{more}.{''.join(moved)}"


def on_other_versions(
    conn: Connection, batch_id: int, others: Collection[int], *, same_machines: bool = False
) -> set[int]:
    """Those of the other batches that are known to have had something else installed."""
    mine, theirs = fingerprints.alias(), fingerprints.c
    query = select(theirs.batch_id).join(mine, mine.c.installed != theirs.installed)
    query = query.where(mine.c.batch_id == batch_id, theirs.batch_id.in_(others))
    return set(conn.scalars(query.where(mine.c.machines == theirs.machines) if same_machines else query))


def _suite_file(spec: Mapping[str, Any], within: str = "") -> Iterator[tuple[str, str]]:
    for key, value in spec.items():
        if isinstance(value, dict):
            yield from _suite_file(value, f"{within}{key}.")
        elif within or key not in _BESIDE_THE_POINT:
            yield f"{SUITE_FILE}: {within}{key}", str(value)


def _between(before: Mapping[str, str], after: Mapping[str, str], masker: Masker) -> Iterator[Difference]:
    for name in sorted(before.keys() | after.keys()):
        if before.get(name) != after.get(name):
            old, new = (masker.mask(each.get(name, ""))[:_LONGEST_VALUE] or None for each in (before, after))
            yield Difference(name, old, new)
