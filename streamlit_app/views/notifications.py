"""Notifications that could not be delivered, and those on their way."""

from streamlit_app.components import actions
from streamlit_app.components.markup import h, show
from streamlit_app.components.paging import paged
from streamlit_app.components.parts import aside, badge, choice, empty, heading, rows, side_by_side
from streamlit_app.components.words import count, spoken, when
from streamlit_app.session import call, may
from testyard.access.actor import Role
from testyard.outbox.events import Event, EventState
from testyard.outbox.review import list_events, replay_destination, replay_event

VIEWS = {
    EventState.DEAD: "Undelivered",
    EventState.PENDING: "On their way",
    EventState.DELIVERED: "Delivered",
}
NONE_YET = {
    EventState.DEAD: ("Nothing is stuck", "A notification that runs out of tries waits here to be replayed."),
    EventState.PENDING: ("Nothing is on its way", "Digests wait here for their hour."),
    EventState.DELIVERED: (
        "Nothing has been delivered",
        "Owners and webhooks are set under notifications in testyard.yaml.",
    ),
}


def main() -> None:
    heading("Notifications", "Each is delivered at least once, so a replay may repeat one")
    bar = side_by_side()
    with bar:
        state = choice("view", VIEWS)
    with paged("events", lambda cursor: call(list_events, state, cursor, 25), state) as events:
        if not events:
            empty(*NONE_YET[state])
        for event in rows("events", events, lambda event: event.id):
            _event(event)
    if destinations := {event.destination: event.destination for event in events if _replayable(event)}:
        with bar, actions.asking("Replay a destination", "") as form:
            destination = form.one_of("Everything undelivered to", destinations)
            form.submit(
                "Replay all",
                lambda: call(replay_destination, destination()),
                lambda n: f"Replaying {count(n, 'notification')}.",
            )


def _replayable(event: Event) -> bool:
    return event.state is EventState.DEAD and may(event.project, Role.MAINTAINER)


def _event(event: Event) -> None:
    about = aside(
        f"to {event.destination}",
        ("written ", when(event.created_at)),
        event.tries and count(event.tries, "try", "tries"),
        event.state is EventState.PENDING and ("due ", when(event.due_at)),
    )
    kind = spoken(event.kind.replace(".", " "))
    error = event.state is not EventState.DELIVERED and event.error and h("div.prose.toned.red", event.error)
    show(h("b", event.payload.get("title") or kind), error, h("div.row", badge(kind), about))
    if _replayable(event):
        seen = (event.id, event.version)
        actions.button(
            "Replay", seen, lambda: call(replay_event, *seen), "It is on its way again.", icon="replay"
        )


main()
