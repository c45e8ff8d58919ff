"""What crashed or hung, its backtrace, and the tests that it took with it."""

from failure_analysis.crashes.crash import CrashReport
from failure_analysis.logs.lines import Line
from streamlit_app.components import logs
from streamlit_app.components.markup import h, show
from streamlit_app.components.words import count


def show_crash(crash: CrashReport) -> None:
    frames = [Line(at, line.partition(" ")[2].lstrip()) for at, line in enumerate(crash.backtrace)]
    backtrace = logs.numbered(frames, lambda frame: "red" if frame.number == crash.blamed else "")
    victims = crash.victims and h(
        "details",
        h("summary.muted", f"{count(len(crash.victims), 'test')} only met the dead process"),
        h("ul", (h("li.wraps", name) for name in crash.victims)),
    )
    show(h("div.evidence", frames and logs.excerpt(h("b", "Backtrace"), backtrace), victims))
