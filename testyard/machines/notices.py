"""What people are told about machines and holds, in the transaction that makes it true."""

from collections.abc import Iterable
from datetime import datetime

from sqlalchemy import Connection

from machine_pool import addresses, machines, reservations
from machine_pool.holds import Hold
from machine_pool.states import Asker, Fault, HoldState, MachineState
from testyard.core import audit
from testyard.core.actor import EVERY_PROJECT, SYSTEM
from testyard.core.links import link
from testyard.core.yard import Yard
from testyard.machines import spells
from testyard.machines.pools import pool_named
from testyard.notifications.notices import Notice, alert
from testyard.outbox.events import Key


def quarantines(yard: Yard, conn: Connection, names: Iterable[str]) -> None:
    """Tell the maintainers of those machines that are in quarantine, once for each spell of trouble."""
    column = machines.table.c
    for machine in machines.find(
        conn, column.name.in_(list(names)), column.state == MachineState.QUARANTINED
    ):
        spells.note_quarantine(conn, machine)
        cure = (
            "It returns once they have been, and a worker keeps trying."
            if machine.fault is Fault.EVIDENCE
            else "It returns once it is well."
        )
        title, where = f"{machine.name} is in quarantine", link(yard.settings, "machine", machine.name)
        key = Key("machine", machine.name, f"{machine.trusted_since:.3f}", "machine.quarantined")
        alert(yard, conn, key, Notice(EVERY_PROJECT, title, f"Cause: {machine.reason}. {cure}", where), None)


def hold_settled(yard: Yard, conn: Connection, hold: Hold) -> None:
    if hold.state is HoldState.REFUSED:
        text = f"They are being cleaned, because {hold.note}. Its logs and probe output are in the archive."
        _tell(yard, conn, hold, "refused", "could not be preserved", text)
    elif hold.limited_by:
        text = f"The hold ends early, at {_expiry(yard, hold)}, because {hold.note}."
        _tell(
            yard,
            conn,
            hold,
            "shortened",
            "are preserved for a shorter time",
            text + _logins(yard, conn, hold),
        )
    else:
        text = f"{hold.reason}\nThe hold ends at {_expiry(yard, hold)}."
        news = f"are lent to {hold.owner}" if hold.asker is Asker.BORROWER else "are preserved"
        _tell(yard, conn, hold, "began", news, text + _logins(yard, conn, hold))


def hold_threatened(yard: Yard, conn: Connection, hold: Hold) -> None:
    text = (
        f"Its machines are promised to batch {hold.limited_by}, so the hold may be short or may not begin. "
        "Look at them while the batch runs, or cancel the waiting batch."
    )
    _tell(yard, conn, hold, "threatened", "may not be preserved for as long as you asked", text)


def hold_ending(yard: Yard, conn: Connection, hold: Hold) -> None:
    text = f"The hold ends at {_expiry(yard, hold)}. To keep them: testyard pool extend {hold.id}"
    _tell(yard, conn, hold, "expiring", "will soon be cleaned", text)


def logins(yard: Yard, conn: Connection, batch_id: int) -> dict[str, str]:
    """By machine, the command that opens the batch's working folder."""
    held = reservations.get(conn, batch_id)
    pool = pool_named(yard, held.pool)
    return {
        machine.name: addresses.login(pool, machine.name, machine.address, held.token or 0)
        for machine in held.machines
    }


def _logins(yard: Yard, conn: Connection, hold: Hold) -> str:
    return "".join(f"\n{name}: {command}" for name, command in logins(yard, conn, hold.id).items())


def _expiry(yard: Yard, hold: Hold) -> str:
    zone = pool_named(yard, hold.pool).holds.time_zone
    return f"{datetime.fromtimestamp(hold.expires_at or 0, zone):%a %Y-%m-%d %H:%M %Z}"


def _tell(yard: Yard, conn: Connection, hold: Hold, event: str, news: str, text: str) -> None:
    audit.record(conn, SYSTEM, f"hold.{event}", f"batch:{hold.id}", hold.project, note=hold.note)
    notice = Notice(
        hold.project, f"The machines of batch {hold.id} {news}", text, link(yard.settings, "hold", hold.id)
    )
    alert(yard, conn, Key("hold", hold.id, hold.version, f"hold.{event}"), notice, hold.owner)
