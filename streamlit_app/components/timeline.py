"""Who had which machine, and when."""

from collections import defaultdict
from collections.abc import Sequence

from markupsafe import Markup

from machine_pool.states import MachineState
from machine_pool.timeline import Span
from streamlit_app.components.markup import address, h, machine_links, show
from streamlit_app.components.parts import badge, tone_of
from streamlit_app.components.words import clock, duration, spoken
from testyard.machines.overview import MachineView

KEY = ("busy", "preserved", "cleaning", "quarantined")
TICKS = 6


def show_timeline(machines: Sequence[MachineView], spans: Sequence[Span], now: float) -> None:
    """It begins with the first thing that happened, so that a young pool's work is not a sliver."""
    used = [span for span in spans if span.state is not MachineState.FREE]
    start = min([now - 60 * TICKS, *(span.start for span in used)])
    lanes = defaultdict(list)
    for span in used:
        lanes[span.machine].append(_span(span, start, now - start))
    form = "%H:%M" if now - start < 86400 else "%a %H:%M"
    ticks = [clock(start + (now - start) * tick / TICKS, form) for tick in range(TICKS)]
    each = (
        (
            machine_links([machine.name], "name"),
            h("div", badge(machine.state)),
            h("div.lane", lanes[machine.name]),
        )
        for machine in machines
    )
    key = h(
        "div.row.muted",
        (h(f"span.key.{tone_of(state)}", spoken(state)) for state in KEY),
        style="grid-column:3",
    )
    show(h("div.panel.lanes", each, h("div.axis.muted", (h("span", tick) for tick in [*ticks, "now"])), key))


def _span(span: Span, start: float, length: float) -> Markup:
    share = (span.end - span.start) / length
    place = f"left:{(span.start - start) / length:.3%};width:{share:.3%}"
    told = (
        f"{spoken(span.state)} for {duration(span.end - span.start)} from {clock(span.start)}. {span.reason}"
    )
    if span.batch_id is None:
        return h(f"span.{tone_of(span.state)}", style=place, title=told)
    label = f"batch {span.batch_id}" if share > 0.08 else span.batch_id if share > 0.025 else ""
    where, tone = address("batch", span.batch_id), tone_of(span.state)
    return h(
        f"a.{tone}", label, href=where, data_inside="", style=place, title=f"Batch {span.batch_id}. {told}"
    )
