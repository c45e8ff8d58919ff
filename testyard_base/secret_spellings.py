"""The ways in which a secret's value shows up in output."""

import base64
import json
import re
from collections.abc import Iterator
from html import escape
from urllib.parse import quote, quote_plus

SHORTEST_SECRET = 4
_SHORTEST_ENCODED = 8


def values_of(secret: str) -> set[str]:
    """Each line of a secret counts as a secret of its own."""
    values = {secret, secret.strip(), *(line.strip() for line in secret.splitlines())}
    return {value for value in values if len(value) >= SHORTEST_SECRET}


def spellings(value: str) -> Iterator[bytes]:
    """None holds a line feed."""
    raw = value.encode(errors="surrogateescape")
    forms = {quote(raw), quote(raw, safe=""), quote_plus(raw), repr(raw)[2:-1], *_escaped(value)}
    if len(raw) >= _SHORTEST_ENCODED:
        forms |= {raw.hex(), raw.hex().upper()}
    encoded = {form.encode(errors="surrogateescape") for form in forms}
    encoded |= {form.encode("ascii", "xmlcharrefreplace") for form in forms}
    encoded.add(value.encode("latin-1", "backslashreplace"))
    # UTF-16 is searched with its NULs taken out.
    encoded |= {value.encode(wide, "replace").replace(b"\0", b"") for wide in ("utf-16-le", "utf-16-be")}
    if not value.isascii():
        encoded |= {_in_legacy(value, encoding) or raw for encoding in ("cp1252", "gbk", "shift_jis")}
    return (form for form in encoded if b"\n" not in form)


def in_base64(value: str) -> Iterator[bytes]:
    """Inside a longer base64 text the value may start at any of three offsets."""
    raw = value.encode(errors="surrogateescape")
    for skip in range(3 if len(raw) >= _SHORTEST_ENCODED else 0):
        whole_groups = raw[skip : skip + (len(raw) - skip) // 3 * 3]
        yield from {base64.b64encode(whole_groups), base64.urlsafe_b64encode(whole_groups)}


def _in_legacy(value: str, encoding: str) -> bytes | None:
    encoded = value.encode(encoding, "ignore")
    return encoded if encoded.decode(encoding) == value else None


def _escaped(value: str) -> Iterator[str]:
    """As a shell, JSON or Python quotes it, and each of those as XML then escapes it."""
    in_json = {json.dumps(value, ensure_ascii=ascii_only)[1:-1] for ascii_only in (True, False)}
    for form in {value, repr(value)[1:-1], value.replace("'", "'\\''"), *in_json}:
        in_xml = escape(form, quote=False)
        yield from (form, form.replace("/", "\\/"), in_xml.replace("&gt;", ">"))
        yield re.sub("[<>&]", lambda match: f"\\u{ord(match[0]):04x}", form)  # Go's JSON
        for double in ('"', "&quot;", "&#34;"):
            for single in ("'", "&apos;", "&#39;", "&#x27;"):
                yield in_xml.replace('"', double).replace("'", single)
