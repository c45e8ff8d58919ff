"""A batch's machines, each in its role, and the jobs that run on them."""

from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from machine_pool import resources
from machine_pool.control import Job, JobState, JobStatus, MachineControl
from testyard.batches.progress import Ending
from testyard.batches.requirements import time_after_tests
from testyard.batches.states import Outcome
from testyard.core.fields import format_duration
from testyard.machines import reserving
from testyard.pipeline.lease import Lease
from testyard.suites.suite import Role

MAX_PARALLEL = 32


class Ended(Exception):
    """Raised by whichever step sees the end first."""

    def __init__(self, ending: Ending) -> None:
        self.ending = ending


@dataclass(frozen=True)
class AssignedMachine:
    control: MachineControl
    role_name: str
    role: Role
    index: int  # within its role, from 0

    @property
    def name(self) -> str:
        return self.control.name


class BatchMachines:
    """`primary` runs the tests or the build, and its command's end is the end of the batch's work."""

    def __init__(self, lease: Lease) -> None:
        with lease.yard.store.read() as conn:
            reservation = reserving.reservation(conn, lease.batch.id)
            self._units = resources.units_of(conn, lease.batch.id) if lease.suite.resources else []
        assert reservation and reservation.work_until
        controls = reserving.controls(lease.yard, lease.batch.id)
        self.lease, self.work_until = lease, reservation.work_until
        self.boots = {machine.name: machine.boot_id for machine in reservation.machines}
        self.main_job = "build" if lease.batch.is_build else "test"
        self.tests_until = self.work_until - time_after_tests(lease.yard.settings)
        self.all = [
            AssignedMachine(control, name, role, index)
            for name, role in lease.roles.items()
            for index, control in enumerate(controls[name])
        ]
        self.primary = next(machine for machine in self.all if machine.role.driver)
        self.servers = [machine for machine in self.all if machine.role.command and not machine.role.driver]

    def each[Result](
        self, act: Callable[[AssignedMachine], Result], group: Iterable[AssignedMachine] | None = None
    ) -> list[Result]:
        chosen = list(self.all if group is None else group)
        if len(chosen) < 2:
            return [act(machine) for machine in chosen]
        with ThreadPoolExecutor(MAX_PARALLEL) as threads:
            return list(threads.map(act, chosen))

    def run_job(
        self,
        machine: AssignedMachine,
        name: str,
        command: str,
        limit: float,
        env: Mapping[str, str] | None = None,
    ) -> JobStatus:
        """Starts the job unless it has been started, and looks at it. Ends the batch if it cannot finish."""
        status = machine.control.status(name)
        if status.state is JobState.ABSENT:
            self.start(machine, name, command, limit, env)
            status = JobStatus(JobState.RUNNING)
        return self.look(machine, name, limit) if status.state is not JobState.EXITED else status

    def start(
        self,
        machine: AssignedMachine,
        name: str,
        command: str,
        limit: float | None,
        env: Mapping[str, str] | None = None,
    ) -> None:
        if limit is not None:
            left = self.tests_until - self.lease.yard.store.now()
            if left < 1:
                raise self.out_of_time()
            limit = min(limit, left)
        machine.control.launch(
            Job(name, command, {**self.env(machine), **(env or {})}, limit, machine.role.on_timeout)
        )

    def look(self, machine: AssignedMachine, name: str, limit: float) -> JobStatus:
        """A job that is running or has exited. Any other state ends the batch."""
        status = machine.control.status(name, self.lease.patience)
        if status.state is JobState.TIMED_OUT:
            if status.started and status.ended and status.ended - status.started < limit - 1:
                raise self.out_of_time()
            reason = f"the {name} command was still running after {format_duration(limit)}"
            raise Ended(Ending(outcome=Outcome.TIMED_OUT, reason=reason, machine=machine.name, job=name))
        if status.state in (JobState.LOST, JobState.ABSENT):
            raise _lost(machine, name)
        return status

    def check_servers(self, servers: Iterable[AssignedMachine]) -> None:
        chosen = list(servers)
        statuses = self.each(lambda machine: machine.control.status("server"), chosen)
        for machine, status in zip(chosen, statuses, strict=True):
            if status.state is JobState.EXITED:
                reason = f"the {machine.role_name} on {machine.name} exited early, with status {status.code}"
                raise Ended(Ending(outcome=Outcome.FAILED, reason=reason, machine=machine.name, job="server"))
            if status.state is not JobState.RUNNING:
                raise _lost(machine, "server")

    def out_of_time(self) -> Ended:
        reason = "the reservation ran out before the tests had their full time"
        return Ended(Ending(outcome=Outcome.INFRASTRUCTURE_ERROR, reason=reason))

    def env(self, machine: AssignedMachine) -> dict[str, str]:
        batch = self.lease.batch
        told = {
            "BATCH": batch.id,
            "SUITE": self.lease.suite.name,
            "BRANCH": batch.branch or self.lease.suite.branch or "",
            "COMMIT": batch.commit or "",
            "SHARD": batch.shard,
            "SHARDS": batch.shards,
            "ROLE": machine.role_name,
            "INDEX": machine.index,
            "MACHINE": machine.name,
            "ADDRESS": machine.control.address,
            "WORKDIR": machine.control.workdir,
            "HOSTS": " ".join(each.control.address for each in self.all),
        }
        for name in self.lease.roles:
            addresses = (each.control.address for each in self.all if each.role_name == name)
            told[f"HOSTS_{name.upper().replace('-', '_')}"] = " ".join(addresses)
        return {
            **machine.role.env,
            **self.lease.secrets,
            **resources.variables(self._units),
            **{f"TESTYARD_{k}": str(v) for k, v in told.items()},
        }


def _lost(machine: AssignedMachine, job: str) -> Ended:
    reason = f"{machine.name} rebooted, or lost the processes of its {job} command"
    return Ended(
        Ending(
            outcome=Outcome.INFRASTRUCTURE_ERROR,
            reason=reason,
            machine=machine.name,
            job=job,
            suspects=[machine.name],
        )
    )
