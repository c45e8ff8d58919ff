"""The identity that every use case is given, and checks."""

import getpass
import os
from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from sqlalchemy import ColumnElement, true

from testyard_base.errors import Forbidden

EVERY_PROJECT = "*"
SERVICE_PREFIX = "service:"  # of the names of programs
AIRFLOW = "airflow"


class Role(StrEnum):
    """Each role can do all that the ones before it can."""

    VIEWER = "viewer"
    DEVELOPER = "developer"
    MAINTAINER = "maintainer"

    def covers(self, other: Role) -> bool:
        return list(Role).index(self) >= list(Role).index(other)


@dataclass(frozen=True)
class Actor:
    name: str
    roles: Mapping[str, Role]  # by project, or under EVERY_PROJECT

    def can(self, role: Role, project: str) -> bool:
        return any(self.roles[key].covers(role) for key in (project, EVERY_PROJECT) if key in self.roles)

    def require(self, role: Role, project: str) -> None:
        """Pass EVERY_PROJECT for what no single project owns, such as draining a machine."""
        if not self.can(role, project):
            where = "every project" if project == EVERY_PROJECT else f"project {project}"
            raise Forbidden(f"{self.name} needs the {role} role in {where}")

    def require_any(self, role: Role = Role.VIEWER) -> None:
        """For what all projects share, such as the list of machines."""
        if not any(held.covers(role) for held in self.roles.values()):
            raise Forbidden(f"{self.name} needs the {role} role in some project")

    def sees(self, project: ColumnElement[Any]) -> ColumnElement[bool]:
        """A filter for lists: the rows of the projects in which this actor has any role."""
        self.require_any()
        return true() if EVERY_PROJECT in self.roles else project.in_(list(self.roles))


SYSTEM = Actor("testyard", {EVERY_PROJECT: Role.MAINTAINER})


def local_actor() -> Actor:
    """Has every right, since whoever can open the store could change it directly."""
    try:
        name = getpass.getuser()
    except KeyError, OSError:  # a container's user need not have a name
        name = f"uid-{os.getuid()}"
    return Actor(name, {EVERY_PROJECT: Role.MAINTAINER})
