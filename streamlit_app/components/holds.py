"""Preserved machines, with the buttons that keep or release them."""

from collections.abc import Sequence

from markupsafe import Markup

from machine_pool.states import PEOPLE, Asker, HoldState
from streamlit_app.components import actions
from streamlit_app.components.markup import h, link, machine_links, show
from streamlit_app.components.parts import aside, badge, callout, rows
from streamlit_app.components.words import count, duration, sentence, when
from streamlit_app.session import call, may
from testyard.batches.batch import Batch
from testyard.machines.preserving import HoldView, extend_hold, get_hold, hold_batch, release_hold

LIVE = (HoldState.ACTIVE, HoldState.PENDING)
LENGTHS: dict[float | None, str] = {
    None: "Until noon of the next working day",
    3600: "1 hour",
    4 * 3600: "4 hours",
    86400: "1 day",
}


def show_holds(holds: Sequence[HoldView]) -> None:
    for hold in rows("holds", holds, lambda hold: hold.batch_id):
        show(_described(hold))
        if hold.state in LIVE and may(hold.project):
            _buttons(hold)


def batch_hold(batch: Batch) -> bool:
    """Shows the batch's hold and says so or, while it has machines to hold, a button that asks for one."""
    hold = call(get_hold, batch.id)
    if hold and hold.state in LIVE:
        show_holds([hold])
        return True
    if hold and hold.state is HoldState.REFUSED:
        callout("amber", f"Its machines could not be preserved, because {hold.note}.")
    if batch.pool and not (batch.ended or batch.is_loan) and may(batch.project):
        _preserve("Preserve its machines", batch.id, hold.version if hold else None)
    return False


def _described(hold: HoldView) -> tuple[Markup | None, ...]:
    machines = machine_links(hold.logins, "name")
    active = hold.state is HoldState.ACTIVE
    askers = {Asker.PERSON: f"by {hold.owner}", Asker.SUITE: "by its suite", Asker.AGENT: "by a diagnosis"}
    askers[Asker.BORROWER] = askers[Asker.PERSON]
    lent = hold.asker is Asker.BORROWER
    title = h("span", machines or h("b", "The machines"), " of ", link("batch", hold.batch_id))
    longest = duration(max(hold.delays.values(), default=0))
    cost = hold.delays and f"delays {count(len(hold.delays), 'batch', 'batches')} by up to {longest}"
    return (
        h(
            "div.row",
            badge("lent" if lent else "preserved", "violet") if active else badge(hold.state),
            title,
        ),
        h("p.prose", sentence(hold.reason)),
        aside(
            (link("hold", hold.batch_id, "Loan" if lent else "Hold"), f" asked for {askers[hold.asker]}"),
            active and ("expires ", when(hold.expires_at)),
            hold.state is HoldState.PENDING
            and ("waits for its turn" if lent else "begins when the batch ends"),
            active and (h("span.toned.amber", cost) if cost else "delays nobody"),
            hold.cluster and hold.cluster.isdigit() and link("cluster", hold.cluster, "its cluster"),
            hold.resources and f"keeps {', '.join(hold.resources)}",
            hold.note,
        ),
        h("div.output", "\n".join(hold.logins.values())) if hold.logins else None,
    )


def _buttons(hold: HoldView) -> None:
    id, version = hold.batch_id, hold.version
    if hold.asker not in PEOPLE:
        _preserve("Take over", id, version)
    if hold.state is HoldState.ACTIVE and hold.extensions_left:
        actions.menu(
            "Extend", (id, version), LENGTHS, lambda seconds: call(extend_hold, id, seconds, version), _kept
        )
    if hold.state is HoldState.ACTIVE:
        _release(hold)
    else:
        actions.button(
            "Call off",
            (id, version),
            lambda: call(release_hold, id, version),
            f"Called off. No machines will be kept for batch {id}.",
        )


def _release(hold: HoldView) -> None:
    id, machines = hold.batch_id, ", ".join(hold.logins)
    # A code span is the one place in a label where Markdown is not read.
    names = " ".join(machines.replace("`", "").split())
    label = f"Release `{names}`" if len(hold.logins) < 3 else f"Release {len(hold.logins)} machines"
    with actions.asking(label, id, "lock_open") as form:
        lost = "The processes and files that are there now cannot be brought back."
        show(h("p", "This cleans ", h("b", machines), f" at once. {lost}"))
        form.submit(
            "Clean and release", lambda: call(release_hold, id, hold.version), f"Released {machines}."
        )


def _preserve(label: str, batch_id: int, version: int | None) -> None:
    with actions.asking(label, batch_id) as form:
        reason = form.text("Why are the machines needed?")
        seconds = form.one_of("For how long?", LENGTHS)
        form.submit("Preserve", lambda: call(hold_batch, batch_id, reason(), seconds(), version), _kept)


def _kept(hold: HoldView) -> object:
    if hold.state is HoldState.PENDING:
        but = f", but {hold.note}" if hold.note else ""
        return f"The machines of batch {hold.batch_id} will be preserved when it ends{but}."
    return (
        f"The hold on {', '.join(hold.logins)} expires ",
        when(hold.expires_at),
        f". {sentence(hold.note)}",
    )
