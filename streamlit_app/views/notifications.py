"""Notifications that could not be delivered, and those on their way."""

import json

from markupsafe import Markup

from streamlit_app.components import actions
from streamlit_app.components.address_bar import choice, paged
from streamlit_app.components.markup import h, link, outside, show
from streamlit_app.components.parts import (
    aside,
    badge,
    callout,
    empty,
    heading,
    panel,
    prose,
    rows,
    side_by_side,
    tone_of,
)
from streamlit_app.components.trail import who_did_what
from streamlit_app.components.words import count, spoken, when
from streamlit_app.session import call, linked, may
from testyard.core.actor import Role
from testyard.core.links import PAGES
from testyard.outbox.events import Event, EventState
from testyard.outbox.review import list_events, replay_destination, replay_event, show_event

STATES = {
    EventState.DEAD: "Undelivered",
    EventState.PENDING: "On the way",
    EventState.DELIVERED: "Delivered",
}
CHANNELS = {"alert": "An alert to {}", "digest": "In a digest to {}", "webhook": "To the webhook {}"}
NONE_YET = {
    EventState.DEAD: ("Nothing is stuck", "A notification that runs out of tries waits here to be replayed."),
    EventState.PENDING: ("Nothing is on its way", "Digests wait here for their hour."),
    EventState.DELIVERED: (
        "Nothing has been delivered",
        "Owners and webhooks are set under notifications in testyard.yaml.",
    ),
}


def main() -> None:
    if event_id := linked("event"):
        _one(call(show_event, event_id))
        return
    heading("Notifications", "Each is delivered at least once, so a replay may repeat one")
    bar = side_by_side()
    with bar:
        state = choice("view", STATES)
    with paged("events", lambda cursor: call(list_events, state, cursor, 25), state) as events:
        if not events:
            empty(*NONE_YET[state])
        for event in rows("events", events, lambda event: event.id):
            show(
                link("event", event.id, _title(event), style="name"),
                _gist(event),
                _error(event),
                _about(event),
            )
            _replay_button(event)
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


def _one(event: Event) -> None:
    with side_by_side():
        heading(
            _title(event),
            badge(STATES[event.state], tone_of(event.state)),
            _about(event),
            back=("notifications", "Notifications"),
        )
        _replay_button(event)
    if error := _error(event):
        callout("red", error)
    if {"text", "link"} <= event.payload.keys():
        panel(prose(event.payload["text"]), outside(event.payload["link"]))
    elif event.payload:
        show(h("div.output", json.dumps(event.payload, indent=2, ensure_ascii=False)))
    show(aside(("Its key is ", h("span.mono", event.key))))
    who_did_what(f"event:{event.id}")


def _title(event: Event) -> str:
    facts, (_, record) = event.payload, _source(event)
    match event.kind:
        case "batch.finished":
            ending = (facts.get("outcome") or facts.get("state") or "ended").replace("_", " ")
            return f"Batch {record} of {facts.get('title') or event.project}: {ending}"
        case "merge_request.changed":
            return f"Bringing merge request {facts['number']} on {facts['forge']} up to date"
        case "patch.due":
            return f"Publishing the patch of task {record}"
    return facts.get("title") or spoken(event.kind.replace(".", " "))


def _source(event: Event) -> tuple[str, str]:
    kind, record, *_ = event.key.split(":")
    return kind, record


def _gist(event: Event) -> Markup | None:
    said = event.payload.get("text") or event.payload.get("reason")
    return h("div.clip.muted", said.partition("\n")[0]) if said else None


def _subject(event: Event) -> Markup | None:
    kind, record = _source(event)
    # A merge request's key names what changed it, and not the request.
    return h("span", "about ", link(kind, record)) if kind in PAGES and kind != "merge_request" else None


def _destination(event: Event) -> str:
    channel, _, address = event.destination.partition(":")
    return CHANNELS[channel].format(address) if channel in CHANNELS else "To the forge"


def _error(event: Event) -> Markup | None:
    troubled = event.error and event.state is not EventState.DELIVERED
    return h("div.prose.toned.red", event.error) if troubled else None


def _about(event: Event) -> Markup:
    return aside(
        _destination(event),
        _subject(event),
        ("written ", when(event.created_at)),
        event.tries and count(event.tries, "try", "tries"),
        event.state is EventState.PENDING and ("due ", when(event.due_at)),
    )


def _replay_button(event: Event) -> None:
    if _replayable(event):
        seen = (event.id, event.version)
        actions.button(
            "Replay", seen, lambda: call(replay_event, *seen), "It is on its way again.", icon="replay"
        )


main()
