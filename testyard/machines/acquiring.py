"""Phase two of a reservation: borrow, claim and probe every machine, with no transaction open."""

import time
from concurrent.futures import ThreadPoolExecutor

from machine_pool import addresses, machines, providers, reservations
from machine_pool.errors import Fenced, Unreachable
from machine_pool.machines import Machine
from machine_pool.pools import Pool
from machine_pool.reservations import Reservation, ReservedMachine
from machine_pool.states import ReservationState
from testyard.core.store import clock
from testyard.core.yard import Yard
from testyard.machines import notices
from testyard.machines.pools import all_pools, pool_named
from testyard.machines.reserving import AT_ONCE

TOO_SLOW = "its machines were not acquired in time"


def acquire(yard: Yard, batch_id: int) -> bool:
    """Whether the batch now has all its machines. If one fails, all go back and the batch waits again."""
    with yard.store.write() as conn:
        granted = reservations.locked(conn, batch_id)
        if granted.state is not ReservationState.ACQUIRING:
            return granted.state is ReservationState.ACTIVE
        pool = pool_named(yard, granted.pool)
        end = (granted.granted_at or 0) + pool.acquire_timeout
        # Whoever comes this late says nothing about the machines by running out of time.
        if (left := end - clock(conn)) < pool.acquire_timeout / 4:
            reservations.roll_back(conn, clock(conn), pool, granted, TOO_SLOW, {})
            return False
        reserved = machines.find(conn, reservations.owned_by(batch_id))
        if pool.provider:
            providers.calls_begin(conn, reserved, end + 5)
    deadline = time.monotonic() + left
    with ThreadPoolExecutor(AT_ONCE) as threads:
        answers = list(threads.map(lambda machine: _prepare(yard, pool, machine, deadline), reserved))
    return _conclude(
        yard, pool, granted, {m.name: answer for m, answer in zip(reserved, answers, strict=True)}
    )


def _prepare(yard: Yard, pool: Pool, machine: Machine, deadline: float) -> ReservedMachine | str:
    """The machine, ready; or what is wrong with it."""
    try:
        address = _borrow(yard, pool, machine, deadline)
        control = addresses.control(pool, machine.name, address, machine.token)
        control.claim()
    except (Unreachable, Fenced) as error:
        return str(error).removeprefix(f"{machine.name}: ")
    probe = control.probe(pool.health.command, max(1, deadline - time.monotonic()))
    return ReservedMachine(machine.name, address, probe.boot_id) if probe.ok else probe.reason


def _borrow(yard: Yard, pool: Pool, machine: Machine, deadline: float) -> str:
    if not (pool.provider and machine.loan):
        return machine.address
    address = None
    try:
        address = providers.acquire(pool, pool.provider, machine, deadline - time.monotonic())
    finally:
        with yard.store.write() as conn:
            providers.call_ended(conn, machine, address)
    return address


def _conclude(
    yard: Yard, pool: Pool, granted: Reservation, answers: dict[str, ReservedMachine | str]
) -> bool:
    ready = {name: answer for name, answer in answers.items() if isinstance(answer, ReservedMachine)}
    faulty = {name: answer for name, answer in answers.items() if isinstance(answer, str)}
    with yard.store.write() as conn:
        if not faulty:
            return reservations.confirm(conn, clock(conn), granted, ready)
        why = "; ".join(f"{name}: {reason}" for name, reason in list(faulty.items())[:5])
        reservations.roll_back(conn, clock(conn), pool, granted, why, faulty)
        notices.quarantines(yard, conn, faulty)
    return False


def roll_back_stalled(yard: Yard) -> None:
    """Take back the machines of grants whose acquirer died, or never came."""
    for pool in all_pools(yard):
        with yard.store.read() as conn:
            stalled = reservations.stalled(conn, clock(conn), pool)
        for granted in stalled:
            with yard.store.write() as conn:
                reservations.roll_back(conn, clock(conn), pool, granted, TOO_SLOW, {})
