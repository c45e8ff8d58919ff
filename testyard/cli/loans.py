"""`testyard pool borrow` and `testyard pool shell`."""

import os
import shlex
import signal
import sys
import time
from collections import Counter
from typing import TYPE_CHECKING, Annotated

import typer

from testyard.cli import arguments, session
from testyard.cli.output import AsJson, note, print_json, say, when
from testyard_base.errors import BadInput

if TYPE_CHECKING:
    from testyard.batches.loans import Loan, LoanRequest

NOT_LENT = 3


def borrow(
    reason: Annotated[str, typer.Option(help="Why the machines are needed.")],
    length: Annotated[str, typer.Option("--for", help="Counted from when they are ready.")] = "1h",
    count: Annotated[int | None, typer.Option(help="How many machines. By default, one.")] = None,
    labels: Annotated[
        list[str] | None, typer.Option("--label", help="They must have it. Repeatable.")
    ] = None,
    machines: Annotated[list[str] | None, typer.Option("--machine", help="This one. Repeatable.")] = None,
    resources: Annotated[
        list[str] | None, typer.Option("--resource", help="One of it too. Repeatable.")
    ] = None,
    pool: Annotated[str | None, typer.Option(help="Needed if there are several.")] = None,
    project: Annotated[str | None, typer.Option(help="Whose quota it counts against.")] = None,
    suite: Annotated[str | None, typer.Option(help="Deliver this suite's checkout, build and setup.")] = None,
    branch: Annotated[str | None, typer.Option(help="With --suite, instead of its own.")] = None,
    commit: Annotated[str | None, typer.Option(help="With --suite, instead of the branch's tip.")] = None,
    cell: Annotated[list[str] | None, typer.Option(help="With --suite, NAME=VALUE of its matrix.")] = None,
    like: Annotated[int | None, typer.Option(help="Prepare them as they were for this batch.")] = None,
    wait: Annotated[bool, typer.Option(help="Stay until they are ready, or leave it to the stack.")] = True,
    as_json: AsJson = False,
) -> None:
    """Queue for machines, and keep them for a while.

    Exit status: 0 lent or queued, 2 bad input, 3 not lent.
    """
    from testyard.batches import loans

    request = loans.LoanRequest(
        reason,
        arguments.seconds(length, "--for"),
        count=count,
        labels=[label for given in labels or () for label in given.replace(",", " ").split()],
        machines=[name for given in machines or () for name in given.replace(",", " ").split()],
        resources=dict(Counter(resources or ())),
        pool=pool,
        project=project,
        suite=suite,
        branch=branch,
        commit=commit,
        cell={name: value for name, _, value in (pair.partition("=") for pair in cell or ())},
        like=like,
    )
    if not wait:
        loan = session.call(loans.borrow, request)
    else:
        loan = _await_remotely(request) if session.is_remote() else _await_here(request)
    if as_json:
        print_json(loan)
    else:
        _show(loan)
    raise typer.Exit(NOT_LENT if loan.state is loans.LoanState.ENDED else 0)


def _await_here(request: LoanRequest) -> Loan:
    from testyard.batches.loans import get_loan, place_loan
    from testyard.batches.states import AdvancedBy
    from testyard.cli.narration import Narrator
    from testyard.foreground import Attendant

    yard, actor, narrator = session.local_yard(), session.local_user(), Narrator(session.call)
    loan = place_loan(actor, yard, request, AdvancedBy.CALLER)
    attendant = Attendant(yard, actor, loan.submission_id)
    attendant.stop_on_signals()
    attendant.run(lambda: narrator.tell(loan.submission_id))
    return get_loan(yard, actor, loan.batch_id)


def _await_remotely(request: LoanRequest) -> Loan:
    from testyard.batches import loans
    from testyard.batches.cancel import cancel_submission
    from testyard.cli.narration import Narrator

    loan, narrator = session.call(loans.borrow, request), Narrator(session.call)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        while not narrator.tell(loan.submission_id):
            time.sleep(1)
    except KeyboardInterrupt:
        session.call(cancel_submission, loan.submission_id, "interrupted")
        raise
    return session.call(loans.get_loan, loan.batch_id)


def _show(loan: Loan) -> None:
    number = loan.batch_id
    if loan.state == "ended":
        return note(f"No machine was lent: {loan.note}.")
    if loan.state != "lent":
        return say(f"Queued as batch {number}. `testyard pool holds` shows how to log in once it has begun.")
    say(f"Lent to {loan.borrower} until {when(loan.expires_at)}, as batch {number}.", bold=True)
    if loan.note:
        say(f"  But {loan.note}; see `testyard batch show {number}`.", colour="yellow")
    for machine, login in loan.logins.items():
        say(f"  {machine}: {login}")
    return say(f"Next: `testyard pool shell {loan.machines[0]}`, and later `testyard pool release {number}`.")


def shell(
    machine: Annotated[
        str | None, typer.Argument(help="Its name, or a held batch. Not needed if you have one hold.")
    ] = None,
    command: Annotated[list[str] | None, typer.Argument(help="After `--`. By default, a shell.")] = None,
) -> None:
    """Open a shell, or run a command, on a machine that you hold. It exits as the command does."""
    from testyard.batches.shells import open_shell

    words = command or []
    if machine and sys.argv[-len(words) - 2 :] == ["--", machine, *words]:  # no machine came before the `--`
        words, machine = [machine, *words], None
    text = words[0] if len(words) == 1 else shlex.join(words)
    way = session.call(open_shell, machine, text, sys.stdin.isatty() and sys.stdout.isatty())
    if way.is_local and session.is_remote():
        raise BadInput(f"{way.machine} is a folder on the server; run this there, without TESTYARD_SERVER")
    if not session.is_remote():
        session.local_yard().store.close()
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # which Python ignores, and the program would too
    try:
        os.execvp(way.program[0], way.program)
    except OSError as error:
        raise BadInput(f"cannot run `{way.program[0]}`: {error.strerror}") from None
