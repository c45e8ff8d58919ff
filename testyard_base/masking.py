"""Mask secrets in text and files, without moving a line or breaking XML or JSON."""

import re
from collections.abc import Iterable, Iterator
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import IO, TYPE_CHECKING

from testyard_base.escapes import ESCAPES, Span, found_between_nuls, signs_of_escaped
from testyard_base.secret_fragments import Fragments
from testyard_base.secret_spellings import in_base64, spellings, values_of
from testyard_base.text_files import create_like, open_log
from testyard_base.token_forms import FORMS

if TYPE_CHECKING:
    from testyard_base.pattern_scanner import Scanner

MASK = b"***"
_CHUNK = 1 << 20
_LONGEST_MATCH = 32 << 10
_WORTH_COMPILING = 100_000  # bytes, after which Hyperscan has paid for its start
_MOST_CUES = 40_000

_KEY_CUE = rb"PRIVATE KEY"
_PRIVATE_KEY = rb'-----BEGIN [A-Z ]*PRIVATE KEY(?: BLOCK)?-----((?:(?!-----)[^<"]){0,16384})(-----END)?'
_KEY_LINE = rb"(?:(?<=\\n)|(?<![\\&#\w]))[A-Za-z0-9+/]{%d,}={0,2}(?=\s|\\[rn]|&#|$)"

# A password such as "test" or "error" must not take a report's own words with it.
_REPORT_WORDS = (
    b"testsuites testcase classname failures errors skipped disabled message system-out system-err "
    b"properties property value timestamp hostname type file line version encoding CDATA quot apos "
    b"Action Package Test Output Elapsed Time output pass true false null"
)
_OUTSIDE_MARKUP = rb'(?<![\w<&\[-])(?<!</)(?<!":)(?<!"Action":")%s(?![\w-]|=["\']|":)'
_JSON_NUMBER_START = rb'": ?(-?[\d.]*)$'
_JSON_NUMBER_END = rb"[\d.]*(?=\s*[,}])"
_WIDE_TEXT = rb"(?:[^\0]\0)+[^\0]"
_STARS = b"\0" + b"*" * 255

_CUES = (*(cue for cue, _ in FORMS), _KEY_CUE)
_compiled = cache(re.compile)


class Masker:
    """Replaces the given values, their escaped forms and common kinds of token with `***`."""

    def __init__(self, secrets: Iterable[str] = ()) -> None:
        values = {value for secret in secrets for value in values_of(secret)}
        encoded = {form for value in values for form in in_base64(value)}
        self._spellings = {spelling for value in values for spelling in spellings(value)}
        self._fragments = Fragments(values, encoded)
        self._literals = tuple(sorted({*self._spellings, *self._fragments.cues}))
        self._signs = tuple(sorted({sign for value in values for sign in signs_of_escaped(value)}))
        self._bytes_seen = 0

    def mask(self, text: str) -> str:
        data = text.encode(errors="surrogatepass")
        return self.mask_bytes(data).decode(errors="replace")

    def mask_bytes(self, data: bytes) -> bytes:
        return _blank(data, self._spans(data))

    def copy(self, source: Path, target: Path, *, keep_size: bool = False) -> None:
        """Write a masked copy of a file. A gzipped file is masked inside and stays gzipped."""
        with open_log(source) as reader, create_like(source, target) as writer:
            self.copy_stream(reader, writer, keep_size=keep_size)

    def copy_stream(self, source: IO[bytes], target: IO[bytes], *, keep_size: bool = False) -> None:
        """Mask a stream of any length, in constant memory. With `keep_size`, no byte moves."""
        margin = max(_LONGEST_MATCH, *map(len, self._literals), 0)
        held = b""
        known: list[Span] = []  # in what is held, from context that has been written since
        for chunk in iter(partial(source.read, _CHUNK), b""):
            held += chunk
            if len(held) > 2 * margin:
                spans = sorted({*known, *self._spans(held)})
                cut = _safe_cut(held, len(held) - margin, spans)
                target.write(_blank(held[:cut], [span for span in spans if span[0] < cut], keep_size))
                sure = len(held) - margin // 4
                held, known = held[cut:], [(a - cut, b - cut) for a, b in spans if cut <= a < sure]
        target.write(_blank(held, sorted({*known, *self._spans(held)}), keep_size))

    def _spans(self, data: bytes) -> list[Span]:
        spans = self._in_narrow_text(data)
        if b"\0" in data:
            spans += found_between_nuls(data, self._in_narrow_text)
        return sorted(spans)

    def _in_narrow_text(self, data: bytes) -> list[Span]:
        self._bytes_seen += len(data)
        spans = self._tokens(data)
        if self._literals:
            spans += self._declared(data)
            if self._bytes_seen <= _WORTH_COMPILING or _scanner(self._signs).scan(data, 1):
                for escape in ESCAPES:
                    spans += escape.found_behind(data, self._declared)
        return spans

    def _tokens(self, data: bytes) -> list[Span]:
        spans: list[Span] = []
        for index, (start, end) in self._places(data):
            if index < len(FORMS):
                matches = _compiled(FORMS[index][1]).finditer(data, start, end)
                spans += (match.span(match.lastindex or 0) for match in matches)
            else:
                spans += _key_lines(data)
        return spans

    def _places(self, data: bytes) -> list[tuple[int, Span]]:
        """Which cues occur, each with a stretch of the data to look in."""
        if self._bytes_seen > _WORTH_COMPILING:
            hits = _cue_scanner().scan(data, _MOST_CUES)
            if len(hits) < _MOST_CUES:
                return _lines_of(hits, data)
        return [(index, (0, len(data))) for index, cue in enumerate(_CUES) if _compiled(cue).search(data)]

    def _declared(self, data: bytes) -> list[Span]:
        if self._bytes_seen > _WORTH_COMPILING:
            present = [self._literals[index] for index, _ in _literal_scanner(self._literals).scan(data)]
        else:
            present = [literal for literal in self._literals if literal in data]
        whole = [span for each in present if each in self._spellings for span in _occurrences(data, each)]
        return whole + self._fragments.spans(data, present)


@cache
def _cue_scanner() -> Scanner:
    from testyard_base.pattern_scanner import Scanner

    return Scanner([cue.replace(b".{0,400}?", b".*") for cue in _CUES], once=False)  # which compiles faster


@lru_cache(maxsize=8)
def _literal_scanner(literals: tuple[bytes, ...]) -> Scanner:
    return _scanner(tuple(b"".join(b"\\x%02x" % byte for byte in literal[:32]) for literal in literals))


@lru_cache(maxsize=16)
def _scanner(patterns: tuple[bytes, ...]) -> Scanner:
    from testyard_base.pattern_scanner import Scanner

    return Scanner(patterns)


def _lines_of(hits: list[tuple[int, int]], data: bytes) -> list[tuple[int, Span]]:
    """A token form is looked for in the lines that hold its cue, and a private key once in all the data."""
    places: list[tuple[int, Span]] = []
    reached: dict[int, int] = {}
    for index, at in hits:
        if at > reached.get(index, 0):
            line = (data.rfind(b"\n", 0, at) + 1, data.find(b"\n", at) + 1 or len(data))
            places.append((index, line if index < len(FORMS) else (0, len(data))))
            reached[index] = places[-1][1][1]
    return places


def _occurrences(data: bytes, spelling: bytes) -> Iterator[Span]:
    pattern = re.escape(spelling)
    for match in re.finditer(_OUTSIDE_MARKUP % pattern if spelling in _REPORT_WORDS else pattern, data):
        start, end = match.span()
        # Where the first letter completes an escape such as \n, it stays.
        yield start + (data[start - 1 : start] == b"\\" and spelling[:1] in b"bfnrt"), end


def _key_lines(data: bytes) -> Iterator[Span]:
    for key in _compiled(_PRIVATE_KEY).finditer(data):
        shortest = 2 if key[2] else 40  # with no end marker, ordinary text may follow
        for line in _compiled(_KEY_LINE % shortest).finditer(data, *key.span(1)):
            yield line.span()


def _safe_cut(data: bytes, latest: int, spans: list[Span]) -> int:
    """Where to end a piece: at a line's end if one is near, and never inside a secret."""
    cut = data.rfind(b"\n", latest - _LONGEST_MATCH // 2, latest) + 1 or latest
    for start, end in spans:
        if start < cut < end:
            cut = end
    return cut


def _blank(data: bytes, spans: list[Span], keep_size: bool = False) -> bytes:
    pieces: list[bytes] = []
    done = 0
    for start, end in _joined(spans):
        secret, mask = data[start:end], MASK
        if keep_size or b"\0" in secret:
            can_shrink = not keep_size and _compiled(_WIDE_TEXT).fullmatch(secret)
            mask = b"*\0*\0*" if can_shrink else secret.translate(_STARS)
        elif secret.isdigit() and (number := _json_number(data, start, end)):
            (start, end), mask = number, b'"%s"' % MASK
        if start >= done:
            pieces += (data[done:start], mask)
        done = max(done, end)
    return b"".join((*pieces, data[done:]))


def _joined(spans: list[Span]) -> list[Span]:
    joined: list[Span] = []
    for start, end in spans:
        if joined and start < joined[-1][1]:
            joined[-1] = joined[-1][0], max(end, joined[-1][1])
        else:
            joined.append((start, end))
    return joined


def _json_number(data: bytes, start: int, end: int) -> Span | None:
    """The whole number, if the digits are part of a JSON value that has no quotes around it."""
    before = _compiled(_JSON_NUMBER_START).search(data, max(start - 30, 0), start)
    after = _compiled(_JSON_NUMBER_END).match(data, end)
    if before and after and data[before.start() - 1 : before.start()] != b"\\":
        return before.start(1), after.end()
    return None
