"""HTML in which text stays text.

Streamlit reads its labels, captions and messages as Markdown, where a log line could load an image. So they
are only ever given our own words, and everything else is shown through `h`, which escapes it.
"""

from collections.abc import Iterable
from urllib.parse import urlencode

import streamlit as st
from markupsafe import Markup, escape

from testyard.core.links import PAGES, Kind


def h(element: str, /, *children: object, **attributes: object) -> Markup:
    """`h("p.muted", text)`. Children may be nested in iterables. None, False and 0 leave nothing."""
    name, _, classes = element.partition(".")
    written = f' class="{escape(classes.replace(".", " ").strip())}"' if classes else ""
    for key, value in attributes.items():
        written += f' {key.replace("_", "-")}="{escape(value)}"'
    return Markup(f"<{name}{written}>{_flat(children)}</{name}>")


def _flat(child: object) -> str:
    if not child:
        return ""
    if isinstance(child, Markup):
        return child
    if isinstance(child, str) or not isinstance(child, Iterable):
        return escape(child)
    return "".join(map(_flat, child))


def show(*children: object) -> None:
    # st.html strips the indentation that lines have in common, so it is given one line.
    line = str(h("div", children)).replace("\n", "&#10;")
    st.html(line.encode(errors="replace").decode())  # a model's JSON can hold half of a surrogate pair


def joined(parts: Iterable[object], separator: str = " · ") -> Markup:
    return Markup(separator.join(flat for part in parts if (flat := _flat(part))))


def inside(address: str, *label: object, style: str = "", **attributes: object) -> Markup:
    """A link to one of the workbench's pages."""
    return h(f"a.{style}", label, href=f"./{address}", data_inside="", **attributes)


def address(kind: Kind, key: int | str, **more: object) -> str:
    return f"{PAGES[kind]}?{urlencode({kind: key, **more})}"


def link(kind: Kind, key: int | str, *label: object, style: str = "") -> Markup:
    return inside(address(kind, key), label or f"{kind.replace('_', ' ')} {key}", style=style)


def machine_links(names: Iterable[str], style: str = "") -> Markup:
    return joined((link("machine", name, name, style=style) for name in names), ", ")


def outside(url: str, label: str = "") -> Markup:
    """A link to a ticket, a forge or Airflow. Whatever is not a web address stays text."""
    if not url.startswith(("https://", "http://")):
        return escape(label or url)
    return h("a", label or url, href=url, target="_blank", rel="noopener noreferrer")
