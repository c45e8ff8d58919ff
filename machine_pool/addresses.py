"""From a machine's address to the way of reaching it."""

import shlex

from machine_pool.control import MachineControl
from machine_pool.drivers.local import LocalShell
from machine_pool.pools import LOCAL, Pool


def control(pool: Pool, name: str, address: str, token: int = 0) -> MachineControl:
    if address == LOCAL:
        return MachineControl(name, "127.0.0.1", LocalShell(), str(pool.folder / name), token, pool.sandbox)
    from machine_pool.drivers.ssh.shell import SshShell  # paramiko is slow to import

    shell = SshShell.shared(address, pool.ssh)
    return MachineControl(name, shell.hostname, shell, f"{pool.ssh.root}/{name}", token)


def login(pool: Pool, name: str, address: str, token: int) -> str:
    """The command that puts a person in a reservation's working folder."""
    reached = control(pool, name, address, token)
    enter = f"cd {shlex.quote(reached.workdir)}"
    if address == LOCAL:
        return enter
    from machine_pool.drivers.ssh.shell import SshShell

    return shlex.join([*SshShell.shared(address, pool.ssh).command(), f"{enter} && exec $SHELL -l"])
