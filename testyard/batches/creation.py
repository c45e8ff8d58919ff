"""Writes new batches: the shards of a matrix cell, the build that they wait for, retries and uploads."""

import hashlib
import json
from collections.abc import Mapping
from typing import Any

from sqlalchemy import Connection, RowMapping, select

from testyard.batches.progress import BatchProgress
from testyard.batches.states import AdvancedBy, Origin, Outcome, State, Step
from testyard.batches.tables import batches, submissions, test_lists
from testyard.core.store import clock
from testyard.suites.suite import Suite
from testyard_base.sql import insert_if_new

_INHERITED = (
    "submission_id", "project", "suite", "title", "owner", "origin", "is_build", "spec", "cell",
    "configuration", "shard", "shards", "test_list_id", "repository", "branch", "commit", "pool", "priority",
    "trusted", "gets_secrets", "build_id", "build_key", "submitted_by", "submitted_at", "first_wait",
)  # fmt: skip


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()


def add_test_list(conn: Connection, requested: list[str] | None, shards: int) -> int | None:
    if requested is None and shards == 1:
        return None
    return conn.execute(test_lists.insert(), {"requested": requested, "durations": None}).lastrowid


def add_batches(
    conn: Connection,
    suite: Suite,
    cell: dict[str, str],
    shards: int,
    test_list_id: int | None,
    common: Mapping[str, Any],
    note: str = "",
) -> None:
    row = {**common, **_describe(suite, cell), "shards": shards, "test_list_id": test_list_id}
    row["title"] += note
    row["build_id"] = _build(conn, suite, cell, common) if suite.build else None
    titles = [f"{row['title']} {n}/{shards}" for n in range(1, shards + 1)] if shards > 1 else [row["title"]]
    conn.execute(batches.insert(), [{**row, "shard": n, "title": title} for n, title in enumerate(titles, 1)])


def add_retry(conn: Connection, failed: RowMapping, avoid: list[str]) -> int:
    """A batch that takes the failed one's place: in the queue, and for whatever waits on it."""
    conn.execute(batches.update().where(batches.c.id == failed["id"]).values(build_key=None))
    before = BatchProgress.model_validate(failed["progress"])
    row = {name: failed[name] for name in _INHERITED}
    row.update(state=State.WAITING, step=Step.BUILD, retry_of=failed["id"], driven_at=clock(conn))
    row["driver"] = AdvancedBy.CALLER if failed["driver"] == AdvancedBy.CALLER else AdvancedBy.WORKER
    avoid = sorted({*before.avoid, *avoid})
    row["progress"] = BatchProgress(
        tries=before.tries + 1, avoid=avoid, until_failure=before.until_failure
    ).stored()
    retry = conn.execute(batches.insert(), row).lastrowid
    conn.execute(batches.update().where(batches.c.build_id == failed["id"]).values(build_id=retry))
    return retry


def add_upload(conn: Connection, by: str, key: str | None, row: dict[str, Any]) -> int:
    """It is born ended and without results, so that a crash leaves nothing stuck and no false pass."""
    now = clock(conn)
    common = {"project": row["project"], "origin": Origin.UPLOAD, "submitted_by": by, "submitted_at": now}
    added = conn.execute(insert_if_new(submissions), {**common, "key": key})
    if not added.rowcount:
        earlier = select(batches.c.id).join(submissions).where(submissions.c.key == key)
        return int(conn.execute(earlier).scalar_one())
    row = {**row, **common, "submission_id": added.lastrowid}
    row.update(state=State.DONE, step=Step.FINISHED, driver=AdvancedBy.CALLER, finished_at=now)
    row.update(outcome=Outcome.NO_RESULTS, reason="the upload has not finished")
    return conn.execute(batches.insert(), row).lastrowid


def _describe(suite: Suite, cell: dict[str, str]) -> dict[str, Any]:
    values = ", ".join(f"{name}={value}" for name, value in cell.items())
    copied = ("project", "owner", "repository", "branch", "commit", "pool", "priority")
    return {
        **{name: getattr(suite, name) for name in copied},
        "suite": suite.name,
        "title": f"{suite.name} [{values}]" if cell else suite.name,
        "spec": suite.model_dump(mode="json", exclude_defaults=True),
        "cell": cell,
        "configuration": digest(cell, suite.env)[:16],
        "state": State.WAITING,
        "step": Step.BUILD,
    }


def _build(conn: Connection, suite: Suite, cell: dict[str, str], common: Mapping[str, Any]) -> int:
    """The build of this commit and configuration: one under way or passed, or else a new one."""
    build = suite.as_build()
    recipe = build.model_dump(mode="json", include={"project", "pool", "build", "env", "secrets"})
    # Without a commit, nothing says that an earlier submission built the same thing.
    version = suite.commit or common["submission_id"]
    key = digest(recipe, version, cell, common["trusted"], common["gets_secrets"])
    columns = batches.c.id, batches.c.outcome, batches.c.cancelled_by, batches.c.state
    if found := conn.execute(select(*columns).where(batches.c.build_key == key).with_for_update()).first():
        failed = found.state == State.DONE and found.outcome != Outcome.PASSED
        if not (failed or found.cancelled_by):
            return int(found.id)
        conn.execute(batches.update().where(batches.c.id == found.id).values(build_key=None))
    row = {**common, **_describe(build, cell), "is_build": True, "build_key": key}
    return conn.execute(batches.insert(), {**row, "title": f"build of {row['title']}"}).lastrowid
