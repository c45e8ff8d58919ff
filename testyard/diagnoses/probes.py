"""Read-only looks at a failed batch's machines. Their output is archived, so reports can cite it."""

import secrets
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cached_property

from machine_pool.control import Job, JobState, MachineControl
from machine_pool.debugging import QUESTIONS, debugger_command
from machine_pool.errors import PoolError
from machine_pool.states import ReservationState
from testyard.batches.batch import load_batch, load_setup
from testyard.batches.files import is_kept, keep_text
from testyard.batches.secrets import masker_of
from testyard.core.yard import Yard
from testyard.machines import reserving
from testyard_base.errors import BadInput
from testyard_base.masking import Masker

BUILT_IN = {
    "disk": "df -hP; df -iP .",
    "memory": "head -n 25 /proc/meminfo",
    "load": "cat /proc/loadavg; nproc; cat /proc/pressure/* 2>/dev/null; true",
    # Names only: other processes' arguments may hold secrets that we cannot know to mask.
    "processes": "ps -eo pid,ppid,user,stat,etime,pcpu,rss,comm --sort=-rss | head -n 80",
    "kernel_log": "{ dmesg -T || journalctl -k -n 200 --no-pager; } 2>&1 | tail -n 200",
    "core_files": "cat /proc/sys/kernel/core_pattern; find . /var/crash /var/lib/systemd/coredump "
    r"-maxdepth 4 -type f \( -name core -o -name 'core.*' -o -name '*.core' -o -name '*.crash' \) "
    "-ls 2>/dev/null | head -n 50",
}
PROBE_SECONDS = 25  # inside a tool call's 30, so that the model hears of the timeout and sees the output
SAVING_SECONDS = 5
OUTPUT_BYTES = 128 * 1024


def probe_commands(yard: Yard) -> dict[str, str]:
    return BUILT_IN | yard.settings.agent.probes


def save_probes(yard: Yard, batch_id: int) -> None:
    """Archives every probe of every machine once, to stand in for the machines after their release."""
    machines = _Machines(yard, batch_id)

    def save(machine: str) -> None:
        with suppress(PoolError):  # an unreachable machine is waited for once
            for probe in probe_commands(yard):
                if not is_kept(yard, batch_id, name := _saved_name(machine, probe)):
                    machines.keep(machine, name, machines.run(machine, probe, SAVING_SECONDS, lambda: True))

    with ThreadPoolExecutor(reserving.AT_ONCE) as threads:
        list(threads.map(save, machines.controls))


def run_probe(
    yard: Yard, batch_id: int, machine: str, probe: str, wanted: Callable[[], bool]
) -> tuple[str, str]:
    """The archived file with the output, and where it came from. It is killed once no longer `wanted`."""
    if probe not in probe_commands(yard) and not debugger_command(probe, ""):
        known = ", ".join([*probe_commands(yard), *QUESTIONS])
        raise BadInput(f"There is no such probe. The probes are: {known}. Put numbers for the capitals.")
    machines, why = _Machines(yard, batch_id), "the batch no longer holds that machine"
    if machine in machines.controls:
        try:
            output = machines.run(machine, probe, PROBE_SECONDS, wanted)
        except PoolError as error:
            why = str(error)
        else:
            name = f"{machine}/probes/{probe.replace(' ', '-')}-{secrets.token_hex(3)}.txt"
            machines.keep(machine, name, output)
            return name, "Live output."
    if not is_kept(yard, batch_id, name := _saved_name(machine, probe)):
        raise BadInput(f"No output was saved, and {why}.")
    return name, f"Saved when the batch failed, since {why}."


def _saved_name(machine: str, probe: str) -> str:
    return f"{machine}/probes/{probe}.txt"


class _Machines:
    """The machines that a batch still has, as it left them."""

    def __init__(self, yard: Yard, batch_id: int) -> None:
        self._yard, self._batch_id = yard, batch_id
        with yard.store.read() as conn:
            held = reserving.reservation(conn, batch_id)
            self._trusted, self._setup = load_batch(conn, batch_id).trusted, load_setup(conn, batch_id)
        live = held and held.state in (ReservationState.ACTIVE, ReservationState.HELD)
        roles = reserving.controls(yard, batch_id) if live else {}
        self.controls: dict[str, MachineControl] = {
            control.name: control for controls in roles.values() for control in controls
        }
        self._roles = {control.name: role for role, controls in roles.items() for control in controls}

    def run(self, machine: str, probe: str, seconds: float, wanted: Callable[[], bool]) -> str:
        """As a job, since closing a connection would leave the command running."""
        control, job = self.controls[machine], f"probe-{secrets.token_hex(4)}"
        command = debugger_command(probe, control.workdir) or probe_commands(self._yard)[probe]
        control.launch(Job(job, command, time_limit=seconds, sandboxed=not self._trusted))
        while (status := control.status(job, wait=0.5)).state is JobState.RUNNING:
            if not wanted():
                control.kill(job)
                raise BadInput("The probe was stopped.")
        output = control.read_log(job, limit=OUTPUT_BYTES + 1)
        if len(output) > OUTPUT_BYTES:  # at a line's end, since half a secret would escape the mask
            output = output.rpartition(b"\n")[0] + f"\n[truncated at {OUTPUT_BYTES:,} bytes]\n".encode()
        ended = f"killed after {seconds:g} s" if status.state is JobState.TIMED_OUT else f"exit {status.code}"
        return f"{self._masker.mask(output.decode(errors='replace')).rstrip()}\n[{ended}]\n".lstrip("\n")

    def keep(self, machine: str, name: str, output: str) -> None:
        where = {"machine": machine, "role": self._roles[machine]}
        keep_text(self._yard, self._batch_id, name, output, kind="probe", **where)

    @cached_property
    def _masker(self) -> Masker:
        return masker_of(self._yard.settings, vars(self._setup))
