"""Machines borrowed through a site's own commands, and the record that keeps a crash from leaking one.

A loan's key is stored before any call. An acquire call whose caller died may still take effect after
the release, so a key is forgotten only after a release that began when no call could be under way.
"""

import math
import os
import subprocess
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from tempfile import TemporaryFile

from sqlalchemy import ColumnElement, Connection, exists, select

from machine_pool import pools
from machine_pool.errors import Unreachable
from machine_pool.inventory import check_address
from machine_pool.machines import Machine
from machine_pool.pools import Pool, Provider
from machine_pool.tables import loans, machines

TIMED_OUT = (-9, 137)


@dataclass(frozen=True)
class Loan:
    key: str
    machine: str


def acquire(pool: Pool, provider: Provider, machine: Machine, timeout: float) -> str:
    """Borrow a machine. The command's last line is its address; with no output, the inventory's holds."""
    if timeout <= 0:
        raise Unreachable("there was no time left to borrow it")
    asked = {"TESTYARD_LABELS": ",".join(machine.labels), "TESTYARD_CPUS": str(machine.cpus)}
    lines = _call(
        pool, provider, "acquire", Loan(machine.loan or "", machine.name), asked, timeout
    ).splitlines()
    try:
        return check_address(lines[-1].strip()) if lines else machine.address
    except ValueError as error:
        raise Unreachable(f"the acquire command's last line is no address: {error}") from None


def release(pool: Pool, provider: Provider, loan: Loan) -> None:
    _call(pool, provider, "release", loan, {}, pool.clean_timeout)


def _call(
    pool: Pool, provider: Provider, verb: str, loan: Loan, env: Mapping[str, str], timeout: float
) -> str:
    names = {"TESTYARD_KEY": loan.key, "TESTYARD_POOL": pool.name, "TESTYARD_MACHINE": loan.machine}
    seconds = max(1, math.floor(timeout))
    # `timeout` ends the command's whole process group, even if this process has died by then.
    argv = ["timeout", "-s", "KILL", str(seconds), "sh", "-c", getattr(provider, verb)]
    with TemporaryFile("w+", errors="replace") as output, TemporaryFile("w+", errors="replace") as errors:
        status = subprocess.call(
            argv,
            cwd=provider.folder,
            env={**os.environ, **names, **env},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=errors,
            start_new_session=True,
        )
        output.seek(0)
        errors.seek(0)
        if status in TIMED_OUT:
            raise Unreachable(f"the {verb} command took more than {seconds} s")
        if status:
            said = " ".join(errors.read()[-500:].split())
            raise Unreachable(f"the {verb} command ended with status {status}: {said}")
        return output.read().strip()


def calls_begin(conn: Connection, borrowed: Iterable[Machine], end: float) -> None:
    for machine in borrowed:
        update = loans.update().where(loans.c.id == machine.loan)
        conn.execute(update.values(open_calls=loans.c.open_calls + 1, calls_end=end))


def call_ended(conn: Connection, machine: Machine, address: str | None) -> None:
    """Note where a machine was lent. If its loan was closed meanwhile, reopen it to be released again."""
    pools.lock(conn, machine.pool)
    update = loans.update().where(loans.c.id == machine.loan)
    if not conn.execute(update.values(open_calls=loans.c.open_calls - 1)).rowcount:
        conn.execute(loans.insert(), {"id": machine.loan, "pool": machine.pool, "machine": machine.name})
    if address:
        conn.execute(machines.update().where(machines.c.loan == machine.loan).values(lent_address=address))


def quiet(conn: Connection, now: float, *where: ColumnElement[bool]) -> dict[Loan, int]:
    """Loans for which no acquire call can be under way, with their count of calls never heard from."""
    query = select(loans).where((loans.c.open_calls <= 0) | (loans.c.calls_end < now), *where)
    return {Loan(row.id, row.machine): row.open_calls for row in conn.execute(query)}


def strays(conn: Connection, now: float, pool: Pool) -> dict[Loan, int]:
    """Quiet loans that no machine has any more, which need a last release."""
    return quiet(conn, now, loans.c.pool == pool.name, ~exists().where(machines.c.loan == loans.c.id))


def close(conn: Connection, loan: Loan, open_calls: int) -> None:
    """Forget a released key, unless a late call has reported since the release began."""
    conn.execute(loans.delete().where(loans.c.id == loan.key, loans.c.open_calls == open_calls))
