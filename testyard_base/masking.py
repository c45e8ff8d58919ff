"""Mask secrets in text and files, without moving a line or breaking XML or JSON."""

import codecs
import re
from collections.abc import Iterable, Iterator
from functools import cache, lru_cache, partial
from itertools import chain
from pathlib import Path
from typing import IO, TYPE_CHECKING

from testyard_base.secret_spellings import spellings
from testyard_base.text_files import as_utf8, create_like, is_utf16, open_log

if TYPE_CHECKING:
    from testyard_base.pattern_scanner import Scanner

MASK = b"***"
_CHUNK = 1 << 20
_LONGEST_MATCH = 32 << 10
_LONGEST_LEAD = 160
_WORTH_COMPILING = 200_000  # bytes, after which Hyperscan has paid for its start
_MOST_CUES = 40_000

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

Span = tuple[int, int]


class Masker:
    """Replaces the given values, their escaped forms and common kinds of token with `***`."""

    def __init__(self, secrets: Iterable[str] = ()) -> None:
        self._spellings = tuple(sorted({spelling for secret in secrets for spelling in spellings(secret)}))
        self._bytes_seen = 0

    def mask(self, text: str) -> str:
        data = text.encode(errors="surrogatepass")
        return self.mask_bytes(data).decode(errors="replace")

    def mask_bytes(self, data: bytes) -> bytes:
        return _blank(data, self._spans(data))

    def copy(self, source: Path, target: Path) -> None:
        """Write a masked copy of a file. A gzipped file is masked inside and stays gzipped."""
        with open_log(source) as reader, create_like(source, target) as writer:
            self.copy_stream(reader, writer)

    def copy_stream(self, source: IO[bytes], target: IO[bytes]) -> None:
        """Mask a stream of any length, in constant memory."""
        start = source.read(2)
        chunks = chain([start], iter(partial(source.read, _CHUNK), b""))
        if is_utf16(start):
            masked = self._masked(as_utf8(chunks))
            target.writelines(codecs.iterencode(codecs.iterdecode(masked, "utf-8", "replace"), "utf-16"))
        else:
            target.writelines(self._masked(chunks))

    def _masked(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        margin = max(_LONGEST_MATCH, *map(len, self._spellings), 0)
        held = b""
        for chunk in chunks:
            held += chunk
            if len(held) > 2 * margin:
                spans = self._spans(held)
                cut = _safe_cut(held, len(held) - margin, spans)
                yield _blank(held[:cut], [span for span in spans if span[1] <= cut])
                held = held[cut:]
        yield self.mask_bytes(held)

    def _spans(self, data: bytes) -> list[Span]:
        spans: list[Span] = []
        for index, (start, end) in self._places(data):
            if index < len(_TOKEN_FORMS):
                spans += (
                    match.span(1) for match in _compiled(_TOKEN_FORMS[index][1]).finditer(data, start, end)
                )
            elif index == len(_TOKEN_FORMS):
                spans += _key_lines(data)
            else:
                spans += _occurrences(data, self._spellings[index - len(_CUES)])
        return sorted(spans)

    def _places(self, data: bytes) -> list[tuple[int, Span]]:
        """Which cues or spellings occur, each with a stretch of the data to look in."""
        whole = (0, len(data))
        self._bytes_seen += len(data)
        if self._bytes_seen > _WORTH_COMPILING:
            hits = _scanner(self._spellings).scan(data, _MOST_CUES)
            if len(hits) < _MOST_CUES:
                return _lines_of(hits, data)
        present = [bool(_compiled(cue).search(data)) for cue in _CUES]
        present += (spelling in data for spelling in self._spellings)
        return [(index, whole) for index, found in enumerate(present) if found]


_CUES = (*(cue for cue, _ in _TOKEN_FORMS), _KEY_CUE)
_compiled = cache(re.compile)


@lru_cache(maxsize=8)
def _scanner(literals: tuple[bytes, ...]) -> Scanner:
    from testyard_base.pattern_scanner import Scanner

    starts = (b"".join(b"\\x%02x" % byte for byte in literal[:32]) for literal in literals)
    return Scanner([*_CUES, *starts], once=False)


def _lines_of(hits: list[tuple[int, int]], data: bytes) -> list[tuple[int, Span]]:
    """A token form is looked for in the lines that hold its cue, and anything else once in all the data."""
    places: list[tuple[int, Span]] = []
    reached: dict[int, int] = {}
    for index, at in hits:
        if at > reached.get(index, 0):
            line = (data.rfind(b"\n", 0, at) + 1, data.find(b"\n", at) + 1 or len(data))
            places.append((index, line if index < len(_TOKEN_FORMS) else (0, len(data))))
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
    """Where to end a piece: at a line's end if one is near, and never inside a secret or a private key."""
    cut = data.rfind(b"\n", latest - _LONGEST_MATCH // 2, latest) + 1 or latest
    # A secret is known by what precedes it, such as a name or a key's header, so the two stay together.
    opening = data.rfind(b"-----BEGIN ", max(cut - _LONGEST_MATCH // 2, 0), cut + 10)
    cut = cut if opening < 0 else opening
    for start, end in reversed(spans):
        if start - _LONGEST_LEAD < cut < end and data[max(cut - 1, 0)] != ord("\n"):
            cut = start - _LONGEST_LEAD
    # Secrets so dense that they leave no gap are cut after one of them.
    return cut if cut > 0 else max((end for start, end in spans if start <= latest), default=latest)


def _blank(data: bytes, spans: list[Span]) -> bytes:
    pieces: list[bytes] = []
    done = 0
    for start, end in spans:
        mask = MASK
        if data[start:end].isdigit() and (number := _json_number(data, start, end)):
            (start, end), mask = number, b'"%s"' % MASK
        if start >= done:
            pieces += (data[done:start], mask)
        done = max(done, end)
    return b"".join((*pieces, data[done:]))


def _json_number(data: bytes, start: int, end: int) -> Span | None:
    """The whole number, if the digits are part of a JSON value that has no quotes around it."""
    before = _compiled(_JSON_NUMBER_START).search(data, max(start - 30, 0), start)
    after = _compiled(_JSON_NUMBER_END).match(data, end)
    if before and after and data[before.start() - 1 : before.start()] != b"\\":
        return before.start(1), after.end()
    return None
