"""Cleaning machines, in parallel and under a lease, and giving borrowed ones back."""

import logging
import time
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait

from machine_pool import addresses, cleaning, machines, pools, providers, tables
from machine_pool.errors import Fenced, Unreachable
from machine_pool.machines import Machine
from machine_pool.pools import Pool
from machine_pool.providers import Loan
from machine_pool.states import Fault
from testyard.core.store import clock
from testyard.core.yard import Yard
from testyard.machines import notices, spells
from testyard.machines.pools import all_pools
from testyard.machines.reserving import AT_ONCE

log = logging.getLogger(__name__)

Trouble = tuple[Fault, str]


def clean(yard: Yard, batch_id: int | None = None) -> bool:
    """Clean what one batch left, or all that is dirty. False if some is still another cleaner's to do."""
    known = all_pools(yard)
    working: dict[Future[None], tuple[Pool, Machine]] = {}
    renewed = time.monotonic()
    with ThreadPoolExecutor(AT_ONCE) as threads:
        while True:  # Machines that turn dirty meanwhile join in, so that a slow one delays no other.
            for pool in known:
                for machine in _claim(yard, pool, batch_id, AT_ONCE - len(working)):
                    working[threads.submit(_clean, yard, pool, machine)] = pool, machine
            if not working:
                break
            for done in wait(working, 1, FIRST_COMPLETED).done:
                del working[done]
                done.result()
            if time.monotonic() > renewed + cleaning.LEASE / 4:
                renewed = time.monotonic()
                _renew(yard, list(working.values()))
    with yard.store.read() as conn:
        return not any(machines.find(conn, cleaning.unclean(pool, batch_id)) for pool in known)


def _claim(yard: Yard, pool: Pool, batch_id: int | None, most: int) -> list[Machine]:
    with yard.store.read() as conn:
        if not most or not cleaning.due(conn, clock(conn), pool, batch_id):
            return []
    with yard.store.write() as conn:
        return cleaning.claim(conn, clock(conn), pool, batch_id, most)


def _renew(yard: Yard, working: list[tuple[Pool, Machine]]) -> None:
    for pool in {pool.name: pool for pool, _ in working}.values():
        with yard.store.write() as conn:
            cleaning.renew(conn, clock(conn), pool, [machine for of, machine in working if of is pool])


def _clean(yard: Yard, pool: Pool, machine: Machine) -> None:
    trouble = _scrub(pool, machine) if machine.lent_address or not pool.provider else None
    if machine.loan:
        with yard.store.read() as conn:
            quiet = providers.quiet(conn, clock(conn), tables.loans.c.id == machine.loan)
        loan = Loan(machine.loan, machine.name)
        trouble = _give_back(yard, pool, loan, quiet.get(loan)) or trouble
    with yard.store.write() as conn:
        pools.lock(conn, pool.name)
        if trouble and (person := spells.returned_by(conn, machine.name)):
            trouble = trouble[0], f"{person} returned it, but it still fails: {trouble[1]}"
        cleaning.finish(conn, clock(conn), pool, machine, trouble)
        if trouble:
            notices.quarantines(yard, conn, [machine.name])
        else:
            spells.note_if_back(conn, machine.name)


def _scrub(pool: Pool, machine: Machine) -> Trouble | None:
    control = addresses.control(pool, machine.name, machine.reached_at, machine.token)
    try:
        if said := control.clean(pool.reset, pool.clean_timeout / 2):
            log.info("cleaning %s after batch %s: %s", machine.name, machine.holder, said[-2000:])
    except (Unreachable, Fenced) as error:
        return Fault.CLEAN, f"cleaning failed: {str(error).removeprefix(f'{machine.name}: ')}"
    if pool.health.command and not pool.provider and not (probe := control.probe(pool.health.command)).ok:
        return Fault.PROBE, probe.reason
    return None


def _give_back(yard: Yard, pool: Pool, loan: Loan, open_calls: int | None) -> Trouble | None:
    """Release a loan. It stays on record if that fails, or if it was not quiet (`open_calls` is None)."""
    if pool.provider is None:
        return None
    try:
        providers.release(pool, pool.provider, loan)
    except Unreachable as error:
        log.warning("%s: %s", loan.machine, error)
        return Fault.CLEAN, str(error)
    if open_calls is not None:
        with yard.store.write() as conn:
            providers.close(conn, loan, open_calls)
    return None


def give_back_strays(yard: Yard) -> None:
    """Release again whatever a crash or a failed release may have left borrowed."""
    for pool in all_pools(yard):
        with yard.store.read() as conn:
            strays = providers.strays(conn, clock(conn), pool)
        for loan, open_calls in strays.items():
            _give_back(yard, pool, loan, open_calls)
