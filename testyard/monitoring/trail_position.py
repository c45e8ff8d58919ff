"""A reader's place in the audit trail.

MySQL hands out ids at insertion, not at commit, so entry 7 can appear after entry 8. A place is therefore the
highest id read and the gaps below it. A gap that stays empty was a rollback, and is forgotten.
"""

import re
from dataclasses import dataclass
from typing import NamedTuple

from testyard_base.errors import BadInput

GAP_SECONDS = 600  # far longer than any transaction
MAX_GAPS = 100

_NUMBER = r"[0-9]{1,18}"
_WRITTEN = re.compile(rf"{_NUMBER}(_{_NUMBER}-{_NUMBER}-{_NUMBER}){{0,{MAX_GAPS}}}")


class Gap(NamedTuple):
    first: int
    last: int
    noticed_at: int


@dataclass(frozen=True)
class Position:
    highest: int
    gaps: tuple[Gap, ...] = ()

    @classmethod
    def parse(cls, text: str) -> Position:
        if not _WRITTEN.fullmatch(text):
            raise BadInput(f"{text!r:.60} is not the id of an event; use one that was sent, or 0")
        highest, *gaps = text.split("_")
        return cls(int(highest), tuple(Gap(*map(int, gap.split("-"))) for gap in gaps))

    def __str__(self) -> str:
        return "_".join([str(self.highest), *("-".join(map(str, gap)) for gap in self.gaps)])

    def after(self, entry_id: int, at: float) -> Position:
        """The place once this entry, written at that time, has been read."""
        if entry_id == self.highest + 1:
            return Position(entry_id, self.gaps)
        parts = [
            part
            for gap in (*self.gaps, Gap(self.highest + 1, entry_id, int(at)))
            for part in (
                gap._replace(last=min(gap.last, entry_id - 1)),
                gap._replace(first=max(gap.first, entry_id + 1)),
            )
            if part.first <= part.last
        ]
        return Position(max(self.highest, entry_id), tuple(parts[-MAX_GAPS:]))

    def settled(self, now: float) -> Position:
        """The place without its old gaps, which must have been read once more since `now`."""
        return Position(self.highest, tuple(gap for gap in self.gaps if now - gap.noticed_at < GAP_SECONDS))
