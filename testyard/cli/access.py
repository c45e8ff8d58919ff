"""Commands for tokens, notifications and the audit trail."""

from typing import Annotated

import typer

from testyard.cli.arguments import choice
from testyard.cli.output import AsJson, Cursor, note, print_json, print_table, say, say_next, when
from testyard.cli.session import call

app = typer.Typer()
token = typer.Typer(help="Tokens for services and for the remote command line.", no_args_is_help=True)
outbox = typer.Typer(help="Notifications that wait, were delivered or were parked.", no_args_is_help=True)
app.add_typer(token, name="token")
app.add_typer(outbox, name="outbox")


@token.command("create")
def create_token(
    name: str,
    projects: Annotated[list[str], typer.Option("--project", help="Repeat for several; '*' means all.")],
    role: Annotated[str, typer.Option(help="viewer, developer or maintainer.")] = "viewer",
    days: Annotated[float | None, typer.Option(help="Let it expire after this many days.")] = None,
    as_json: AsJson = False,
) -> None:
    """Make a token and print it, this once."""
    from testyard.access import tokens
    from testyard.core.actor import Role

    made = call(tokens.create_token, name, choice(Role, role, "--role"), projects, days)
    if as_json:
        return print_json(made)
    note(f"Token {name} is a {made.token.role} of {', '.join(projects)}. It will not be shown again.")
    return say(made.secret)


@token.command("list")
def list_tokens(as_json: AsJson = False) -> None:
    """List the tokens of the projects that you maintain."""
    from testyard.access import tokens

    found = call(tokens.list_tokens)
    if as_json:
        return print_json(found)
    return print_table(
        ["NAME", "ROLE", "PROJECTS", "MADE BY", "EXPIRES", "REVOKED"],
        [
            [t.name, t.role, ",".join(t.projects), t.created_by, when(t.expires_at), when(t.revoked_at)]
            for t in found
        ],
    )


@token.command("revoke")
def revoke_token(name: str) -> None:
    """End a token."""
    from testyard.access import tokens

    call(tokens.revoke_token, name)
    say(f"Token {name} is revoked.")


@app.command()
def whoami(as_json: AsJson = False) -> None:
    """Show who commands run as, and with which roles."""
    from testyard.access.people import who_am_i

    actor = call(who_am_i)
    if as_json:
        return print_json(actor)
    say(actor.name, bold=True)
    return print_table(["PROJECT", "ROLE"], list(actor.roles.items()), empty="No roles.")


@outbox.command("list")
def list_events(
    state: Annotated[str, typer.Option(help="dead, pending or delivered.")] = "dead",
    cursor: Cursor = None,
    as_json: AsJson = False,
) -> None:
    """List notifications, by default those that were parked."""
    from testyard.outbox import review
    from testyard.outbox.events import EventState

    found = call(review.list_events, choice(EventState, state, "--state"), cursor)
    if as_json:
        return print_json(found)
    print_table(
        ["ID", "MADE", "KEY", "DESTINATION", "TRIES", "LAST ERROR"],
        [[e.id, when(e.created_at), e.key, e.destination, e.tries, e.error] for e in found.items],
    )
    return say_next(found.next)


@outbox.command("replay")
def replay_events(
    ids: Annotated[list[int] | None, typer.Argument(help="Parked events.")] = None,
    destination: Annotated[str | None, typer.Option(help="All that are parked for this destination.")] = None,
) -> None:
    """Deliver parked notifications again."""
    from testyard.outbox import review

    if not ids and not destination:
        raise typer.BadParameter("name some events, or a --destination")
    events = [call(review.show_event, each) for each in ids or []]
    for event in events:
        call(review.replay_event, event.id, event.version)
    count = len(events) + (call(review.replay_destination, destination) if destination else 0)
    say(f"Queued again: {count}.")
