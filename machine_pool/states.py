"""The states of machines, reservations and holds, and the moves between them."""

from enum import StrEnum


class MachineState(StrEnum):
    FREE = "free"
    RESERVED = "reserved"
    BUSY = "busy"
    PRESERVED = "preserved"
    DIRTY = "dirty"
    CLEANING = "cleaning"
    QUARANTINED = "quarantined"
    OFFLINE = "offline"


_M = MachineState
MACHINE_MOVES = {
    _M.FREE: {_M.RESERVED, _M.QUARANTINED, _M.OFFLINE},
    _M.RESERVED: {_M.BUSY, _M.DIRTY, _M.QUARANTINED},
    _M.BUSY: {_M.PRESERVED, _M.DIRTY, _M.QUARANTINED},
    _M.PRESERVED: {_M.DIRTY, _M.QUARANTINED},
    _M.DIRTY: {_M.CLEANING},
    _M.CLEANING: {_M.CLEANING, _M.FREE, _M.QUARANTINED, _M.OFFLINE},  # the only way to be free again
    _M.QUARANTINED: {_M.DIRTY},
    _M.OFFLINE: {_M.DIRTY},
}
OWNED = (_M.RESERVED, _M.BUSY, _M.PRESERVED)
UNCLEAN = (_M.DIRTY, _M.CLEANING)
OUT_OF_SERVICE = (_M.QUARANTINED, _M.OFFLINE)


class Fault(StrEnum):
    """Why a machine is in quarantine, or will be once its batch lets it go."""

    PROBE = "probe"
    CLEAN = "clean"
    FAILURES = "failures"
    EVIDENCE = "evidence"  # its files are the only copy, so only a person brings it back


class Leaving(StrEnum):
    """What becomes of a machine once its present work is cleaned away."""

    DRAIN = "drain"
    REMOVE = "remove"


class ReservationState(StrEnum):
    WAITING = "waiting"
    ACQUIRING = "acquiring"
    ACTIVE = "active"
    HELD = "held"
    RELEASED = "released"
    REFUSED = "refused"  # the pool shrank, and can no longer meet its needs


_R = ReservationState
RESERVATION_MOVES = {
    _R.WAITING: {_R.ACQUIRING, _R.RELEASED, _R.REFUSED},
    _R.ACQUIRING: {_R.WAITING, _R.ACTIVE, _R.RELEASED},
    _R.ACTIVE: {_R.HELD, _R.RELEASED},
    _R.HELD: {_R.RELEASED},
    _R.RELEASED: set(),
    _R.REFUSED: set(),
}


class HoldState(StrEnum):
    PENDING = "pending"  # begins when its batch ends
    ACTIVE = "active"
    ENDED = "ended"
    REFUSED = "refused"


class Asker(StrEnum):
    PERSON = "person"
    SUITE = "suite"
    AGENT = "agent"
    BORROWER = "borrower"  # the hold is a loan, and its time was reserved with its machines


PEOPLE = (Asker.PERSON, Asker.BORROWER)
