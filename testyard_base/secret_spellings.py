"""The ways in which a secret's value shows up in output."""

import base64
import json
import re
from collections.abc import Iterator
from html import escape
from urllib.parse import quote, quote_plus

SHORTEST_SECRET = 4
_SHORTEST_IN_BASE64 = 8


def spellings(secret: str) -> Iterator[bytes]:
    """None holds a line feed. Each line of a secret counts as a secret of its own."""
    for value in {secret, secret.strip(), *(line.strip() for line in secret.splitlines())}:
        if len(value) < SHORTEST_SECRET:
            continue
        raw = value.encode(errors="surrogateescape")
        forms = {quote(raw), quote(raw, safe=""), quote_plus(raw), repr(raw)[2:-1], *_escaped(value)}
        encoded = {form.encode(errors="surrogateescape") for form in forms}
        encoded |= {form.encode("ascii", "xmlcharrefreplace") for form in forms}
        encoded.add(value.encode("latin-1", "backslashreplace"))
        yield from (form for form in encoded if b"\n" not in form)
        if len(raw) >= _SHORTEST_IN_BASE64:
            # Inside a longer base64 text the value may start at any of three offsets.
            for skip in range(3):
                yield base64.b64encode(raw[skip : skip + (len(raw) - skip) // 3 * 3])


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
