"""A batch's machines, each in its role, and the jobs that run on them."""

from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from machine_pool.control import Job, JobState, JobStatus, MachineControl
from testyard.batches.requirements import time_after_tests
from testyard.batches.states import Outcome
from testyard.core.fields import format_duration
from testyard.pipeline.ending import Ended, Ending
from testyard.pipeline.lease import Lease
from testyard.suites.suite import Role

MAX_PARALLEL = 32


@dataclass(frozen=True)
class AssignedMachine:
    control: MachineControl
    role_name: str
    role: Role
    index: int  # within its role, from 0


class BatchMachines:
    def __init__(
        self,
        lease: Lease,
        controls: Mapping[str, list[MachineControl]],
        boots: Mapping[str, str],
        work_until: float,
    ) -> None:
        self.lease, self.boots, self.work_until = lease, boots, work_until
        self.tests_until = work_until - time_after_tests(lease.yard.settings)
        self.members = [
            AssignedMachine(control, name, role, index)
            for name, role in lease.roles.items()
            for index, control in enumerate(controls[name])
        ]
        self.driver = next(member for member in self.members if member.role.driver)
        self.servers = [member for member in self.members if member.role.command and not member.role.driver]

    def each[Result](
        self, act: Callable[[AssignedMachine], Result], members: Iterable[AssignedMachine] | None = None
    ) -> list[Result]:
        chosen = list(self.members if members is None else members)
        if len(chosen) < 2:
            return [act(member) for member in chosen]
        with ThreadPoolExecutor(MAX_PARALLEL) as threads:
            return list(threads.map(act, chosen))

    def run_job(
        self,
        member: AssignedMachine,
        name: str,
        command: str,
        limit: float,
        env: Mapping[str, str] | None = None,
    ) -> JobStatus:
        """Starts the job unless it has been started, and looks at it. Ends the batch if it cannot finish."""
        status = member.control.status(name)
        if status.state is JobState.ABSENT:
            self.start(member, name, command, limit, env)
            status = JobStatus(JobState.RUNNING)
        return self.look(member, name, limit) if status.state is not JobState.EXITED else status

    def start(
        self,
        member: AssignedMachine,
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
        member.control.launch(
            Job(name, command, {**self.env(member), **(env or {})}, limit, member.role.on_timeout)
        )

    def look(self, member: AssignedMachine, name: str, limit: float) -> JobStatus:
        """A job that is running or has exited. Any other state ends the batch."""
        status, machine = member.control.status(name, self.lease.patience), member.control.name
        if status.state is JobState.TIMED_OUT:
            if status.started and status.ended and status.ended - status.started < limit - 1:
                raise self.out_of_time()
            reason = f"the {name} command was still running after {format_duration(limit)}"
            raise Ended(Ending(outcome=Outcome.TIMED_OUT, reason=reason, machine=machine, job=name))
        if status.state in (JobState.LOST, JobState.ABSENT):
            raise lost(member, name)
        return status

    def check_servers(self, servers: Iterable[AssignedMachine]) -> None:
        chosen = list(servers)
        statuses = self.each(lambda member: member.control.status("server"), chosen)
        for member, status in zip(chosen, statuses, strict=True):
            if status.state is JobState.EXITED:
                machine = member.control.name
                reason = f"the {member.role_name} on {machine} exited early, with status {status.code}"
                raise Ended(Ending(outcome=Outcome.FAILED, reason=reason, machine=machine, job="server"))
            if status.state is not JobState.RUNNING:
                raise lost(member, "server")

    def out_of_time(self) -> Ended:
        reason = "the reservation ran out before the tests had their full time"
        return Ended(Ending(outcome=Outcome.INFRASTRUCTURE_ERROR, reason=reason))

    def env(self, member: AssignedMachine) -> dict[str, str]:
        batch = self.lease.batch
        told = {
            "BATCH": batch.id,
            "SUITE": batch.suite,
            "BRANCH": batch.branch or "",
            "COMMIT": batch.commit or "",
            "SHARD": batch.shard,
            "SHARDS": batch.shards,
            "ROLE": member.role_name,
            "INDEX": member.index,
            "MACHINE": member.control.name,
            "ADDRESS": member.control.address,
            "WORKDIR": member.control.workdir,
            "HOSTS": " ".join(each.control.address for each in self.members),
        }
        for name in self.lease.roles:
            addresses = (each.control.address for each in self.members if each.role_name == name)
            told[f"HOSTS_{name.upper().replace('-', '_')}"] = " ".join(addresses)
        return {**member.role.env, **self.lease.secrets, **{f"TESTYARD_{k}": str(v) for k, v in told.items()}}


def lost(member: AssignedMachine, job: str) -> Ended:
    machine = member.control.name
    reason = f"{machine} rebooted, or lost the processes of its {job} command"
    return Ended(
        Ending(
            outcome=Outcome.INFRASTRUCTURE_ERROR, reason=reason, machine=machine, job=job, suspects=[machine]
        )
    )
