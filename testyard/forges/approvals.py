"""The commits of forks that a maintainer has let onto the pool."""

from sqlalchemy import Connection, select

from testyard.forges.tables import merge_requests


def is_approved(conn: Connection, project: str, commit: str) -> bool:
    return bool(conn.scalar(select(merge_requests.c.id).filter_by(project=project, approved_commit=commit)))
