"""The forms through which people borrow machines."""

from collections.abc import Sequence

from streamlit_app.components import actions
from streamlit_app.components.markup import link, show
from streamlit_app.components.parts import muted
from streamlit_app.session import actor, call
from testyard.batches.loans import Loan, LoanRequest, borrow
from testyard.batches.queries import list_configured
from testyard.core.actor import EVERY_PROJECT, Role
from testyard.machines.overview import MachineView

LENGTHS = {3600: "1 hour", 4 * 3600: "4 hours", 86400: "1 day"}
MOST_OFFERED = 20


def borrow_from(pool: str, machines: Sequence[MachineView]) -> None:
    if not machines or not (projects := _projects()):
        return
    labels, key = sorted({label for machine in machines for label in machine.labels}), actions.turn()
    with actions.asking("Borrow", pool, "key") as form:
        reason, seconds = form.text("What for?"), form.one_of("For how long?", LENGTHS)
        count = form.one_of("How many?", {n + 1: str(n + 1) for n in range(min(len(machines), MOST_OFFERED))})
        wanted = form.some_of("With these labels", {label: label for label in labels}) if labels else list
        project = form.one_of("Project", projects)

        def ask() -> Loan:
            request = LoanRequest(
                reason(), seconds(), count(), wanted(), pool=pool, project=project(), key=key
            )
            return call(borrow, request)

        form.submit("Join the queue", ask, _queued)


def borrow_machine(name: str) -> None:
    if not (projects := _projects()):
        return
    key = actions.turn()
    with actions.asking("Borrow", name, "key") as form:
        reason, seconds = form.text("What for?"), form.one_of("For how long?", LENGTHS)
        project = form.one_of("Project", projects)

        def ask() -> Loan:
            return call(borrow, LoanRequest(reason(), seconds(), machines=[name], project=project(), key=key))

        form.submit("Join the queue", ask, _queued)


def borrow_like(batch_id: int, purpose: str) -> None:
    key = actions.turn()
    with actions.asking("Borrow a machine", batch_id, "key") as form:
        show(muted(f"Like those of batch {batch_id}, with its checkout, build and setup."))
        reason, seconds = form.text("What for?", purpose), form.one_of("For how long?", LENGTHS)

        def ask() -> Loan:
            return call(borrow, LoanRequest(reason(), seconds(), like=batch_id, key=key))

        form.submit("Join the queue", ask, _queued)


def _projects() -> dict[str, str]:
    """Those whose quota this person may use."""
    known = {*actor().roles, *(suite.project for suite in call(list_configured).suites)} - {EVERY_PROJECT}
    return {name: name for name in sorted(known or {"default"}) if actor().can(Role.DEVELOPER, name)}


def _queued(loan: Loan) -> object:
    return ("Queued as ", link("batch", loan.batch_id), ". Its page shows how to log in once it has begun.")
