"""From a machine's address to the way of reaching it."""

import shlex
from collections.abc import Mapping

from machine_pool.control import MachineControl
from machine_pool.drivers.local import LocalShell
from machine_pool.pools import LOCAL, Pool

# The reservation's mark, as `machine.sh` keeps it. Cleaning ends every process that has inherited it.
_MARKED = "export TESTYARD_MARK=$(head -n 1 ../marks)"


def control(pool: Pool, name: str, address: str, token: int = 0) -> MachineControl:
    if address == LOCAL:
        return MachineControl(name, "127.0.0.1", LocalShell(), str(pool.folder / name), token, pool.sandbox)
    from machine_pool.drivers.ssh.shell import SshShell  # paramiko is slow to import

    shell = SshShell.shared(address, pool.ssh)
    return MachineControl(name, shell.hostname, shell, f"{pool.ssh.root}/{name}", token)


def login(pool: Pool, name: str, address: str, token: int) -> str:
    """The command that puts a person in a reservation's working folder."""
    enter = f"cd {shlex.quote(control(pool, name, address, token).workdir)}"
    if address == LOCAL:
        return enter
    from machine_pool.drivers.ssh.shell import SshShell

    ssh = SshShell.shared(address, pool.ssh).command()
    return shlex.join([*ssh, f"{enter} && {_MARKED} && exec $SHELL -l"])


def entry(
    pool: Pool, name: str, address: str, token: int, env: Mapping[str, str], command: str, terminal: bool
) -> list[str]:
    """The program that runs a person's command in a reservation's working folder, or else their shell."""
    workdir = control(pool, name, address, token).workdir
    steps = [
        f"cd {shlex.quote(workdir)} && {_MARKED} || exit 255",
        "ulimit -S -m $((TESTYARD_MARK / 1024)) 2>/dev/null",
        shlex.join(
            ["export", *(f"{key}={value}" for key, value in env.items()), f"TESTYARD_WORKDIR={workdir}"]
        ),
        command or 'exec "${SHELL:-sh}" -l',
    ]
    program = ["sh", "-c", "; ".join(steps)]
    if address == LOCAL:
        return program
    from machine_pool.drivers.ssh.shell import SshShell

    return [*SshShell.shared(address, pool.ssh).command(terminal), shlex.join(program)]
