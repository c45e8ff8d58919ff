"""`testyard pool`: machines, the queue and holds."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from testyard.cli import arguments, loans, session
from testyard.cli.output import AsJson, note, print_json, print_table, say, when

if TYPE_CHECKING:
    from testyard.machines.overview import MachineView
    from testyard.machines.preserving import HoldView

app = typer.Typer()
group = typer.Typer(help="See and manage machines, their queue and holds.", no_args_is_help=True)
app.add_typer(group, name="pool")

OnePool = Annotated[str | None, typer.Option("--pool", help="Only this pool.")]
MachineName = Annotated[str, typer.Argument(metavar="MACHINE")]
BatchId = Annotated[int, typer.Argument(metavar="BATCH", min=1, max=2**63 - 1)]
Length = Annotated[
    str | None, typer.Option("--for", help="Such as 4h. By default, until noon of the next working day.")
]


MAX_MACHINES = 100_000


def simulate(
    trace: Annotated[
        Path, typer.Argument(help="CSV with job, submit_s, machines, runtime_s, limit_s and user.")
    ],
    machines: Annotated[int, typer.Option(min=1, max=MAX_MACHINES, help="The size of the pool.")],
    schedule: Annotated[Path | None, typer.Option(help="Write each job's start to this CSV file.")] = None,
    promises: Annotated[Path | None, typer.Option(help="Write each promise to this CSV file.")] = None,
    as_json: AsJson = False,
) -> None:
    """Replay a trace of jobs through the scheduler, to see how long they would wait."""
    from machine_pool import simulation

    files = [os.path.realpath(path) for path in (trace, schedule, promises) if path]
    if len(set(files)) < len(files):
        raise typer.BadParameter("the trace, --schedule and --promises must be different files")
    jobs = simulation.read_trace(trace, machines)
    result = simulation.simulate(jobs, machines)
    if schedule:
        simulation.write_schedule(schedule, result)
    if promises:
        simulation.write_promises(promises, result)
    summary = simulation.summarise(jobs, result)
    if as_json:
        print_json(summary)
    else:
        say(
            f"{summary.jobs} jobs: mean wait {summary.mean_wait_s:.0f} s, "
            f"longest wait {summary.max_wait_s:.0f} s, "
            f"mean bounded slowdown {summary.mean_bounded_slowdown:.2f}"
        )


@group.command("list")
def list_(pool: OnePool = None, as_json: AsJson = False) -> None:
    """Show every machine and what it is doing."""
    from testyard.machines.overview import list_machines

    machines = session.call(list_machines, pool)
    if as_json:
        return print_json(machines)
    rows = (
        (
            m.pool,
            m.name,
            m.state,
            m.batch_id,
            when(m.free_by),
            m.address,
            m.cpus,
            ",".join(m.labels),
            m.reason,
        )
        for m in machines
    )
    header = ("POOL", "MACHINE", "STATE", "BATCH", "FREE BY", "ADDRESS", "CPUS", "LABELS", "NOTE")
    return print_table(header, rows, "No machines; `testyard pool import` adds some.")


@group.command()
def resources(as_json: AsJson = False) -> None:
    """Show the shared devices and licences, and which batches have them."""
    from testyard.machines.overview import list_pools

    shared = [(pool.name, each) for pool in session.call(list_pools) for each in pool.resources]
    if as_json:
        return print_json([{"pool": pool, **vars(each)} for pool, each in shared])
    rows = (
        (pool, r.name, r.count, len(r.batch_ids), ", ".join(map(str, dict.fromkeys(r.batch_ids))))
        for pool, r in shared
    )
    return print_table(
        ("POOL", "RESOURCE", "COUNT", "IN USE", "BATCHES"), rows, "No pool declares `resources`."
    )


@group.command()
def queue(
    pool: OnePool = None,
    limit: Annotated[int, typer.Option(help="How many of the longest waiters to show.")] = 200,
    as_json: AsJson = False,
) -> None:
    """Show the waiting batches: why each waits, and when it should start."""
    from testyard.batches.queue import list_queue

    waiting = session.call(list_queue, pool, limit)
    if as_json:
        return print_json(waiting)
    rows = (
        (
            w.batch_id,
            w.title,
            w.pool,
            w.machines,
            *map(when, (w.first_wait, w.expected_start, w.earliest_start, w.latest_start, w.promised_start)),
            w.message,
        )
        for w in waiting
    )
    header = ("BATCH", "SUITE", "POOL", "MACHINES", "SINCE", "EXPECTED", "FROM", "TO", "PROMISED", "WHY")
    return print_table(header, rows, "No batch is waiting for machines.")


@group.command("import")
def import_(
    file: Annotated[Path, typer.Argument(help="CSV or YAML with name, address, labels and cpus.")],
    pool: Annotated[str, typer.Option(help="For machines whose pool the file does not name.")] = "lab",
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show what would change.")] = False,
    prune: Annotated[
        bool, typer.Option("--prune", help="Remove imported machines that are not listed.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Add or update machines from an inventory. Those in use are not disturbed."""
    from machine_pool.errors import Refused
    from testyard.machines.inventory_files import read_inventory
    from testyard.machines.maintenance import import_machines

    listed, ignored = read_inventory(file, pool)
    if ignored:
        note(f"{file}: ignoring the columns {', '.join(ignored)}")
    try:
        diffs = session.call(import_machines, listed, dry_run, prune)
    except Refused as error:
        raise Refused(f"{file}: {error}") from None
    if as_json:
        return print_json(diffs)
    for name, diff in diffs.items():
        for entry in diff.added:
            say(
                f"+ {entry.name}  {entry.address}  cpus {entry.cpus}  {','.join(entry.labels)}".rstrip(),
                colour="green",
            )
        for machine, change in diff.changed.items():
            say(f"~ {machine}  {change}", colour="yellow")
        for machine in diff.removed:
            say(f"- {machine}", colour="red")
        counts = f"{len(diff.added)} added, {len(diff.changed)} changed, {len(diff.removed)} removed"
        say(
            f"Pool {name}: {counts}, {diff.unchanged} unchanged"
            + (" (dry run: nothing saved)." if dry_run else ".")
        )
    return None


@group.command()
def drain(
    machine: MachineName,
    reason: Annotated[str, typer.Option(help="Shown beside the machine.")] = "",
    as_json: AsJson = False,
) -> None:
    """Give a machine no more work. What it is doing goes on."""
    from testyard.machines.maintenance import drain_machine

    _show_machine(session.call(drain_machine, machine, reason), as_json)


@group.command("return")
def return_(
    machine: MachineName,
    discard: Annotated[
        bool, typer.Option("--discard", help="Delete its files even if they cannot be archived.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Clean a drained or quarantined machine, and put it back to work."""
    from testyard.machines.overview import get_machine
    from testyard.pipeline.rescue import return_machine

    session.call(return_machine, machine, discard=discard)
    _clean_now()
    _show_machine(session.call(get_machine, machine), as_json)


@group.command()
def remove(machine: MachineName) -> None:
    """Take an imported machine off the inventory, once its present work is over."""
    from testyard.machines.maintenance import remove_machine

    session.call(remove_machine, machine)
    say(f"{machine} gets no more work, and leaves the pool as soon as it is idle.")


@group.command()
def holds(as_json: AsJson = False) -> None:
    """Show the holds and loans: whose they are, how to log in, and what they cost the queue."""
    from testyard.core.paging import MAX_LIMIT
    from testyard.machines.preserving import list_holds

    found = session.call(list_holds, limit=MAX_LIMIT).items
    if as_json:
        return print_json(found)
    for each in found:
        _show_hold(each, as_json=False)
    return None if found else say("No machines are held.")


@group.command()
def hold(
    batch: BatchId,
    reason: Annotated[str, typer.Option(help="Why the machines are needed.")],
    length: Length = None,
    as_json: AsJson = False,
) -> None:
    """Preserve a batch's machines when it ends."""
    from testyard.machines.preserving import hold_batch

    _show_hold(session.call(hold_batch, batch, reason, _seconds(length)), as_json)


@group.command()
def extend(batch: BatchId, length: Length = None, as_json: AsJson = False) -> None:
    """Keep preserved or borrowed machines longer."""
    from testyard.machines.preserving import extend_hold

    _show_hold(session.call(extend_hold, batch, _seconds(length)), as_json)


@group.command()
def release(batch: BatchId, as_json: AsJson = False) -> None:
    """End a hold or a loan, so that its machines are cleaned and reused."""
    from testyard.machines.preserving import release_hold

    ended = session.call(release_hold, batch)
    _clean_now(batch)
    return print_json(ended) if as_json else say(f"No machines are kept for batch {batch} from now on.")


group.command()(loans.borrow)
group.command()(loans.shell)
group.command("simulate")(simulate)


def _clean_now(batch: int | None = None) -> None:
    """On this host there may be no worker to do it. In the batch's own shell, cleaning would end itself."""
    if not session.is_remote() and os.environ.get("TESTYARD_BATCH") != str(batch):
        from testyard.machines.cleaning import clean

        clean(session.local_yard(), batch)


def _seconds(length: str | None) -> float | None:
    return None if length is None else arguments.seconds(length, "--for")


def _show_machine(machine: MachineView, as_json: bool) -> None:
    if as_json:
        return print_json(machine)
    return say(f"{machine.name} is {machine.state}" + (f" ({machine.reason})." if machine.reason else "."))


def _show_hold(hold: HoldView, as_json: bool) -> None:
    from testyard.core.fields import format_duration

    if as_json:
        return print_json(hold)
    if hold.state not in ("pending", "active"):
        return say(f"Batch {hold.batch_id} is not held: {hold.note}.")
    kept, begins = ("a loan to", "its turn") if hold.asker == "borrower" else ("held for", "when it ends")
    period = f"until {when(hold.expires_at)}" if hold.state == "active" else f"from {begins}"
    say(f"Batch {hold.batch_id} is {kept} {hold.owner} {period}: {hold.reason}", bold=True)
    if hold.limited_by:
        say(f"  Shortened, because {hold.note}." if hold.state == "active" else f"  But {hold.note}.")
    for machine, login in hold.logins.items():
        say(f"  {machine}: {login}")
    if hold.resources:
        say(f"  It also keeps {', '.join(hold.resources)}.")
    if hold.delays:
        total = format_duration(sum(hold.delays.values()))
        say(f"  It delays batch {', '.join(map(str, list(hold.delays)[:10]))}, by {total} in all.")
    return None
