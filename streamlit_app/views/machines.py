"""The machines: who holds what, who waits, and what is out of service."""

import time
from collections.abc import Callable

import streamlit as st
from markupsafe import Markup

from streamlit_app.components import actions
from streamlit_app.components.address_bar import choice, dropdown, paged
from streamlit_app.components.holds import show_holds
from streamlit_app.components.loans import borrow_from, borrow_machine
from streamlit_app.components.markup import h, joined, link, machine_links, show
from streamlit_app.components.parts import (
    aside,
    badge,
    empty,
    facts,
    figure,
    figures,
    heading,
    muted,
    panel,
    prose,
    rows,
    section,
    side_by_side,
    table,
)
from streamlit_app.components.timeline import show_timeline
from streamlit_app.components.trail import who_did_what
from streamlit_app.components.words import count, duration, sentence, when
from streamlit_app.session import call, call_once, linked, may
from testyard.batches.queue import list_queue
from testyard.core.actor import EVERY_PROJECT, Role
from testyard.machines.maintenance import drain_machine
from testyard.machines.overview import (
    MachineView,
    PoolView,
    ResourceView,
    get_machine,
    list_machines,
    list_pools,
    machine_timeline,
)
from testyard.machines.preserving import get_hold, list_holds
from testyard.pipeline.rescue import return_machine

OUT = ("quarantined", "draining", "offline")
HOURS = {24: "24 hours", 3: "3 hours", 168: "7 days"}
LANES = 40
BACK = ("machines", "Machines")


def main() -> None:
    if name := st.query_params.get("machine"):
        _machine(call(get_machine, name))
    elif batch_id := linked("hold"):
        heading(f"The hold of batch {batch_id}", back=BACK)
        if hold := call(get_hold, batch_id):
            show_holds([hold])
        else:
            empty("This batch has no hold")
    else:
        _pools()


def _pools() -> None:
    pools = {pool.name: pool for pool in call(list_pools)}
    with side_by_side():
        heading("Machines", "Who holds what, who waits, and what is out of service")
        name = next(iter(pools))
        if len(pools) > 1:
            name = dropdown("pool", list(pools), name) or name
        machines = call(list_machines, name)
        borrow_from(name, machines)
    _figures(pools[name])
    with paged("holds", lambda cursor: call(list_holds, False, cursor, 20)) as holds:
        if holds:
            section("Holds and loans", "Kept for people, until released or expired")
            show_holds(holds)
    _out_of_service([machine for machine in machines if machine.state in OUT])
    _resources(pools[name])
    _queue(name)
    _timeline(name, machines)


def _out_of_service(machines: list[MachineView]) -> None:
    if machines:
        section("Out of service")
    for machine in rows("out", machines, lambda machine: machine.name):
        title = (badge(machine.state), machine_links([machine.name], "name"), muted(when(machine.since)))
        show(h("div.row", title), prose(machine.reason), _still_doing(machine))
        _upkeep(machine)


def _resources(pool: PoolView) -> None:
    if pool.resources:
        section("Devices and licences")
        columns: dict[str, Callable[[ResourceView], object]] = {
            "Resource": lambda each: each.name,
            "In use": lambda each: f"{len(each.batch_ids)} of {each.count}",
            "By": lambda each: joined(link("batch", id) for id in dict.fromkeys(each.batch_ids)),
        }
        table(pool.resources, columns, wide="By")


def _still_doing(machine: MachineView) -> Markup | None:
    if machine.state != "draining" or not machine.batch_id:
        return None
    return aside((f"Still {machine.doing} for ", link("batch", machine.batch_id), ", and offline after that"))


def _figures(pool: PoolView) -> None:
    def number(*states: str) -> int:
        return sum(pool.machines.get(state, 0) for state in states)

    usage = (
        f"{use.project} has {use.machines} of its {use.machine_quota}"
        for use in pool.usage
        if use.machine_quota
    )
    figures(
        figure("Free", number("free"), f"of {sum(pool.machines.values())} in {pool.name}"),
        figure("At work", number("reserved", "busy", "dirty", "cleaning"), joined(usage)),
        figure("Preserved", pool.preserved, tone="violet" if pool.preserved else ""),
        figure("Out of service", number(*OUT), tone="red" if number("quarantined") else ""),
        figure("Waiting batches", pool.waiting, tone="amber" if pool.waiting else ""),
    )


def _timeline(pool: str, machines: list[MachineView]) -> None:
    with side_by_side():
        section("Timeline")
        hours = choice("period", HOURS)
    if not machines:
        empty("This pool has no machines", "Add some with ", h("span.mono", "testyard pool import"), ".")
        return
    lanes = st.container()
    page = st.pagination(-(-len(machines) // LANES), key=f"lanes-{pool}") if len(machines) > LANES else 1
    with lanes:
        show_timeline(
            machines[(page - 1) * LANES : page * LANES], call_once(machine_timeline, pool, hours), time.time()
        )


def _queue(pool: str) -> None:
    if not (queue := call_once(list_queue, pool)):
        return
    section("Queue")
    table(
        queue,
        {
            "Batch": lambda wait: (
                link("batch", wait.batch_id, wait.title, style="name"),
                muted(f" #{wait.batch_id}"),
            ),
            "Needs": lambda wait: count(wait.machines, "machine"),
            "Waited": lambda wait: duration(max(0, time.time() - wait.first_wait)),
            "Why": lambda wait: (
                sentence(wait.message),
                aside(*(("behind ", link("batch", id)) for id in wait.behind[:5])),
            ),
            "Expected start": lambda wait: (
                when(wait.expected_start),
                wait.latest_start and aside((when(wait.earliest_start), " to ", when(wait.latest_start))),
            ),
            "Promised by": lambda wait: when(wait.promised_start),
        },
        wide="Why",
    )


def _machine(machine: MachineView) -> None:
    with side_by_side():
        heading(
            machine.name,
            badge(machine.state),
            when(machine.since),
            h("span.prose", machine.reason),
            back=BACK,
        )
        if machine.state not in OUT:
            borrow_machine(machine.name)
        _upkeep(machine)
    known = {
        "Pool": machine.pool,
        "Address": machine.address,
        "CPUs": machine.cpus,
        "Labels": ", ".join(machine.labels),
        "Held for": machine.batch_id and link("batch", machine.batch_id),
        "Free at the latest": machine.free_by and when(machine.free_by),
    }
    panel(facts(known))
    if machine.doing == "preserved":
        show_holds([hold for hold in call(list_holds, limit=200).items if machine.name in hold.logins])
    section("Timeline", "Up to 24 hours back")
    spans = [span for span in call_once(machine_timeline, machine.pool) if span.machine == machine.name]
    show_timeline([machine], spans, time.time())
    who_did_what(f"machine:{machine.name}")


def _upkeep(machine: MachineView) -> None:
    if not may(EVERY_PROJECT, Role.MAINTAINER):
        return
    name, version = machine.name, machine.version
    if machine.state == "draining":
        actions.button(
            "Stop draining",
            (name, version),
            lambda: call(return_machine, name, version),
            f"{name} stays in service.",
        )
    elif machine.state in OUT:
        with actions.asking("Return to service", name) as form:
            show(
                h(
                    "p",
                    h("b", name),
                    " is cleaned first, which removes its files, and must pass its health check.",
                )
            )
            form.submit(
                "Clean and return",
                lambda: call(return_machine, name, version),
                f"{name} is not back yet. It is cleaned and checked first, and quarantined if that fails.",
            )
    else:
        with actions.asking("Drain", name) as form:
            reason = form.text("Why should it get no more work?")
            form.submit(
                "Drain", lambda: call(drain_machine, name, reason(), version), f"{name} gets no more work."
            )


main()
