"""Mask secrets in text and files, without moving a line or breaking XML or JSON."""

import base64
import json
import re
from collections.abc import Iterable, Iterator
from functools import cache, cached_property
from html import escape
from pathlib import Path
from typing import IO
from urllib.parse import quote, quote_plus

MASK = "***"
SHORTEST_SECRET = 4
_SHORTEST_INSIDE_WORDS = 8
_CHUNK = 4 << 20
_LONGEST_MATCH = 64 << 10

# No class here takes a quote, a backslash, an ampersand or an angle bracket, so a mask never eats markup.
_VALUE = rb"[\w+/=.~!@#%^*$-]"
_QUOTE = rb"(?:\\?[\"']|&quot;|&#34;|&apos;)"
_NAME = rb"(?i:password|passwd|secret|token|api[_-]?key|(?:access|secret|private|account)[_-]?key)"
_SHOUTED_NAME = rb"(?:PASSWORD|PASSWD|SECRET|TOKEN|API_?KEY|(?:ACCESS|SECRET|PRIVATE)_KEY)"
_START = rb"(?:(?<![A-Za-z0-9])|(?<=\\[nrt])|(?<=\dm))"  # also after an escaped newline or a colour code

# Each form is a cue that is cheap to look for, and a pattern whose group 1 is the secret.
_TOKEN_FORMS = (
    (rb"gh[pousr]_\w{8}|github_pat_", rb"(gh[pousr]_[A-Za-z0-9]{20,255}|github_pat_\w{20,255})"),
    (rb"gl(?:pat|rt|dt|ptt|cbt)-", rb"(gl(?:pat|rt|dt|ptt|cbt)-[\w-]{16,255}(?:\.\w{2}\.\w{9})?)"),
    (rb"AKIA|ASIA", rb"(A[KS]IA[A-Z0-9]{16})(?![A-Z0-9])"),
    (rb"xox[abeprs]-", rb"(xox[abeprs]-[\w-]{10,255})"),
    (rb"hooks\.slack\.com", rb"hooks\.slack\.com/services/([\w/]{20,255})"),
    (rb"sk-[\w-]{8}", _START + rb"(sk-(?=[\w-]{0,64}[A-Z\d])[\w-]{20,255})"),
    (rb"[sr]k_(?:live|test)_", rb"([sr]k_(?:live|test)_[A-Za-z0-9]{16,255})"),
    (rb"AIza", rb"(AIza[\w-]{35})"),
    (rb"npm_\w{8}|hf_\w{8}|pypi-AgE", rb"((?:npm|hf)_[A-Za-z0-9]{34,255}|pypi-AgE[\w-]{50,1024})"),
    (rb"\.eyJ", rb"(eyJ[\w-]{8,1024}\.eyJ[\w-]{4,8192}\.[\w-]{0,2048})"),
    (rb"://[\w.%+-]*:[^\s/]+@", rb"://[\w.%+-]{0,128}:([^\s/\"'<>\\]{1,512})@"),
    (rb"(?i:bearer) ", rb"(?i:bearer) (?=%s{0,64}[\d_.-])(%s{16,8192})" % (_VALUE, _VALUE)),
    (
        rb"(?i:authorization)",
        rb"(?i:authorization%s?[:=] ?%s?(?:basic|bearer|token)) (%s{6,8192})" % (_QUOTE, _QUOTE, _VALUE),
    ),
    (_SHOUTED_NAME + b"=", _SHOUTED_NAME + rb"=%s?(?![$*/])(%s{6,2048})" % (_QUOTE, _VALUE)),
    # In lower case a name is often source code or prose, so the value must hold a digit and a letter.
    (
        _NAME + rb"(?:\\?[\"']|&[#\w]+;)? ?[:=]",
        rb"%s%s? ?[:=] ?%s?(?![$*/])(?=%s{0,64}\d)(?=%s{0,64}[A-Za-z])(%s{7,2048}+)(?![(\[])"
        % (_NAME, _QUOTE, _QUOTE, _VALUE, _VALUE, _VALUE),
    ),
)
_KEY_CUE = rb"PRIVATE KEY"
_PRIVATE_KEY = rb"-----BEGIN [A-Z ]{0,20}PRIVATE KEY(?: BLOCK)?-----((?:(?!-----)[^<\"]){0,16384})(-----END)?"
_KEY_LINE = rb"(?:(?<=\\n)|(?<![\\&#\w]))[A-Za-z0-9+/]{%d,}={0,2}(?=\s|\\[rn]|&#|$)"

Span = tuple[int, int]


class Masker:
    """Replaces the given values, their escaped forms and common kinds of token with `***`."""

    def __init__(self, secrets: Iterable[str] = ()) -> None:
        self._spellings = sorted({spelling for secret in secrets for spelling in _spellings(secret)})

    def mask(self, text: str) -> str:
        data = text.encode(errors="surrogatepass")
        return self.mask_bytes(data).decode(errors="surrogatepass")

    def mask_bytes(self, data: bytes) -> bytes:
        return _blank(data, self._spans(data))

    def copy(self, source: Path, target: Path) -> None:
        """Write a masked copy of a file. A gzipped file is masked inside and stays gzipped."""
        from diagnosis_agent.logs.files import create_like, open_log

        with open_log(source) as reader, create_like(source, target) as writer:
            self.copy_stream(reader, writer)

    def copy_stream(self, source: IO[bytes], target: IO[bytes]) -> None:
        """Mask a stream of any length, in constant memory."""
        held = b""
        while chunk := source.read(_CHUNK):
            data = held + chunk
            if len(data) <= 2 * _LONGEST_MATCH:
                held = data
                continue
            spans = self._spans(data)
            cut = _safe_cut(data, spans)
            target.write(_blank(data[:cut], [span for span in spans if span[1] <= cut]))
            held = data[cut:]
        target.write(self.mask_bytes(held))

    @cached_property
    def _cues(self) -> tuple[bytes, ...]:
        literals = (re.escape(spelling[:32]) for spelling in self._spellings)
        return (*(cue for cue, _ in _TOKEN_FORMS), _KEY_CUE, *literals)

    def _spans(self, data: bytes) -> list[Span]:
        spans: list[Span] = []
        for index, cue in enumerate(self._cues):
            if not _compiled(cue).search(data):
                continue
            if index < len(_TOKEN_FORMS):
                spans += (match.span(1) for match in _compiled(_TOKEN_FORMS[index][1]).finditer(data))
            elif index == len(_TOKEN_FORMS):
                spans += _key_lines(data)
            else:
                spans += _occurrences(data, self._spellings[index - len(_TOKEN_FORMS) - 1])
        return sorted(spans)


_compiled = cache(re.compile)


def _spellings(secret: str) -> Iterator[bytes]:
    """The ways in which a value shows up in output. Each line of it counts as a secret of its own."""
    for value in {secret, secret.strip(), *(line.strip() for line in secret.splitlines())}:
        if len(value) < SHORTEST_SECRET:
            continue
        raw = value.encode(errors="surrogateescape")
        quoted = {
            value,
            json.dumps(value)[1:-1],
            json.dumps(value, ensure_ascii=False)[1:-1],
            repr(value)[1:-1],
        }
        forms = {
            quote(raw),
            quote(raw, safe=""),
            quote_plus(raw),
            value.replace("'", "'\\''"),
            repr(raw)[2:-1],
        }
        for form in quoted:
            plain = escape(form, quote=False)
            forms |= {form, plain, plain.replace("&gt;", ">"), form.replace("/", "\\/")}
            forms.add(re.sub("[<>&]", lambda match: f"\\u{ord(match[0]):04x}", form))  # Go's JSON
            for double in ("&quot;", "&#34;"):
                for single in ("'", "&apos;", "&#39;", "&#x27;"):
                    forms.add(plain.replace('"', double).replace("'", single))
        encoded = {form.encode(errors="surrogateescape") for form in forms}
        encoded.add(escape(value, quote=False).encode("ascii", "xmlcharrefreplace"))
        yield from (form for form in encoded if b"\n" not in form)
        if len(raw) >= _SHORTEST_INSIDE_WORDS:
            # Inside a longer base64 text the value may start at any of three offsets.
            for skip in range(3):
                yield base64.b64encode(raw[skip : skip + (len(raw) - skip) // 3 * 3])


def _occurrences(data: bytes, spelling: bytes) -> Iterator[Span]:
    for match in _compiled(re.escape(spelling)).finditer(data):
        yield match.span()


def _key_lines(data: bytes) -> Iterator[Span]:
    for key in _compiled(_PRIVATE_KEY).finditer(data):
        shortest = 2 if key[2] else 40  # with no end marker, ordinary text may follow
        for line in _compiled(_KEY_LINE % shortest).finditer(data, *key.span(1)):
            yield line.span()


def _safe_cut(data: bytes, spans: list[Span]) -> int:
    cut = len(data) - _LONGEST_MATCH
    cut = data.rfind(b"\n", cut - _LONGEST_MATCH, cut) + 1 or cut
    for start, end in spans:
        if start < cut < end:
            cut = end
    return cut


def _blank(data: bytes, spans: list[Span]) -> bytes:
    pieces, done = [], 0
    for start, end in spans:
        if start >= done:
            pieces += (data[done:start], MASK.encode())
        done = max(done, end)
    return b"".join((*pieces, data[done:]))
