"""Who starts now, on which machines, and what the rest are promised. Nothing here does any I/O."""

from machine_pool.admission.durations import History, PastReservation
from machine_pool.admission.estimates import expected_starts
from machine_pool.admission.fleet import Fleet
from machine_pool.admission.ledger import Snapshot
from machine_pool.admission.model import Machine, Need, Promise, Quota, Request, Reservation
from machine_pool.admission.policy import Decision, HoldLimit, Reason, Start, admit, hold_limit
from machine_pool.admission.waits import Wait, explain, why_never

__all__ = [
    "Decision",
    "Fleet",
    "History",
    "HoldLimit",
    "Machine",
    "Need",
    "PastReservation",
    "Promise",
    "Quota",
    "Reason",
    "Request",
    "Reservation",
    "Snapshot",
    "Start",
    "Wait",
    "admit",
    "expected_starts",
    "explain",
    "hold_limit",
    "why_never",
]
