"""The spots that each commit between a good revision and a bad one changed."""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from failure_analysis.suspects.blame import Deed, Mark, blame
from failure_analysis.suspects.commits import Commit, main_line
from failure_analysis.suspects.outline import Block
from failure_analysis.suspects.tree import Role, Tree, is_source, role_of
from testyard_base.git import commit_of

_REMARK = re.compile(r"\s*(//(?!go:)|/\*|#(?!\s*(define|undef|if|include|el|endif|pragma)))")
_COMMENT = re.compile(rf"{_REMARK.pattern}|\s*(\*( |/|$)|$)")


@dataclass(eq=False, slots=True)
class Spot:
    """What one commit changed within one function, where that stands in the bad revision."""

    number: int  # its place in `History.spots`
    commit: int  # a place in `History.commits`
    path: str
    blocks: tuple[Block, ...]  # around it, outermost first
    role: Role
    fresh: bool  # or else the commit only moved the lines, or they have been rewritten since
    marks: dict[int, Mark] = field(default_factory=dict)  # by line
    text: dict[int, str] = field(default_factory=dict)  # by line: what it wrote or removed, less comments

    @property
    def place(self) -> str:
        return f"{self.blocks[-1].name} in {self.path}" if self.blocks else self.path

    def wrote(self, line: int) -> bool:
        return line in self.marks and self.marks[line].deed is Deed.WROTE


class History:
    def __init__(self, repo: Path, good: str, bad: str) -> None:
        self.good, self.bad = commit_of(repo, good), commit_of(repo, bad)
        self.line = main_line(repo, self.good, self.bad)
        self.landings = {each: step for step in self.line for each in (*step.merged, step)}
        self.commits: list[Commit] = list(self.landings)
        """Oldest first."""
        self.submodules = {file.path for each in self.line for file in each.files if file.submodule}
        self.tree = Tree(repo, self.bad)
        self.spots = self._spots()
        """Only those that can matter: none is a comment or a document, or was reverted."""
        self.by_path: dict[str, list[Spot]] = defaultdict(list)
        self.by_commit: list[list[Spot]] = [[] for _ in self.commits]
        for spot in self.spots:
            self.by_commit[spot.commit].append(spot)
            self.by_path[spot.path].append(spot)

    def _spots(self) -> list[Spot]:
        marks = [each for each in blame(self.line) if role_of(each[0]) is not Role.PROSE]
        self.tree.load(path for path, _, _ in marks if is_source(path))
        places = {each: place for place, each in enumerate(self.commits)}
        spots: dict[object, Spot] = {}
        for path, line, mark in marks:
            blocks, text = self._read(path, line, mark)
            if text or not line:
                key = (places[mark.commit], path, blocks, mark.deed is not Deed.TOUCHED)
                if key not in spots:
                    role = Role.PRODUCT if path in self.submodules else role_of(path)
                    spots[key] = Spot(len(spots), *key[:3], role, key[3])
                spots[key].marks.setdefault(line, mark)
                spots[key].text.setdefault(line, text)
        return list(spots.values())

    def _read(self, path: str, line: int, mark: Mark) -> tuple[tuple[Block, ...], str]:
        """The blocks around a mark, and the code that it stands for."""
        cut, written = mark.deed is Deed.CUT, "".join(mark.edit.added[mark.offset : mark.offset + 1])
        if not is_source(path):
            return (), ("\n".join(mark.edit.removed) if cut else written).strip()
        outline = self.tree.outline(path)
        blocks = outline.around(line - cut) or outline.around(line)
        if cut or (not mark.offset and mark.deed is Deed.WROTE and _REMARK.match(written)):  # commented out
            return blocks, "\n".join(each for each in mark.edit.removed if not _COMMENT.match(each))
        return blocks, (outline.lines[line] if line < len(outline.lines) else written).strip()
