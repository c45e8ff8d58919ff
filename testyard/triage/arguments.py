"""Checks on the arguments of triage's use cases."""

from sqlalchemy import ColumnElement

from testyard.core.actor import Actor, Role
from testyard_base.errors import BadInput


def one_line(field: str, text: str, limit: int = 190, *, required: bool = True) -> str:
    text = " ".join(text.split())
    if required and not text:
        raise BadInput(f"{field}: should not be empty")
    return within(field, text, limit)


def within(field: str, text: str, limit: int) -> str:
    if len(text) > limit:
        raise BadInput(f"{field}: should have at most {limit} characters, not {len(text)}")
    return text.strip()


def ticket_link(text: str) -> str:
    """A web address or a tracker's key. Pages make links of these, so no other scheme gets in."""
    ticket = one_line("ticket", text, 2000, required=False)
    if ":" in ticket and not ticket.lower().startswith(("https://", "http://")):
        raise BadInput("ticket: write an http or https address, or a key such as DB-123")
    return ticket


def visible(actor: Actor, column: ColumnElement[str], project: str | None) -> ColumnElement[bool]:
    """A filter for lists: the one project that was asked for, or all that the actor may see."""
    if not project:
        return actor.sees(column)
    actor.require(Role.VIEWER, project)
    return column == project
