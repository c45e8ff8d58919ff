"""Answers the agent's questions about the code, from git's objects: no path is ever opened."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby
from pathlib import Path
from typing import Any

from diagnosis_agent.diagnose.case import (
    CheckedSource,
    CheckSource,
    ReadSource,
    SearchSource,
    ShowCommit,
)
from diagnosis_agent.diagnose.terse import shortened
from failure_analysis.diagnosis import SourceCitation
from failure_analysis.suspects.tree import Tree, stem
from testyard_base.errors import BadInput
from testyard_base.git import GitError, commit_of, git
from testyard_base.masking import Masker

LARGEST_FILE = 10_000_000
LARGEST_DIFF = 20_000  # changed lines
DEFAULT_LINES, MOST_LINES = 150, 600
MOST_FILES, HITS_A_FILE = 20, 8
WIDEST_CITATION = 60
LINE_WIDTH = 400
_STAT = ("--stat=120,90,40", "--stat-graph-width=8")
_PLAIN = ("--no-color", "--no-ext-diff", "--no-textconv")


@dataclass(frozen=True)
class Source:
    """The tested commit and its history. A mirror also has other branches, which stay out of reach."""

    repo: Path
    commit: str
    last_good: str | None = None
    masker: Masker = field(default_factory=Masker)

    def answer(self, name: str, /, **arguments: Any) -> Any:
        match name:
            case "read_source":
                asked = ReadSource(**arguments)
                return self.read(asked.path, asked.first, asked.last)
            case "search_source":
                return self._search(SearchSource(**arguments))
            case "show_commit":
                shown = ShowCommit(**arguments)
                return self.diff(shown.commit, shown.path)
            case "blame_source":
                return self._blame(ReadSource(**arguments))
            case "check_source":
                return self._check(CheckSource(**arguments)).model_dump()
        raise BadInput(f"There is no question {name!r}.")

    def read(self, asked: str, first: int, last: int | None) -> str:
        path, lines = self._file(asked)
        numbers = _range(path, lines, first, last)
        more = f"\n[lines {numbers.stop} to {len(lines)} are not shown]" * (numbers.stop <= len(lines))
        return f"== {path}\n{_numbered(lines, numbers)}{more}"

    def diff(self, asked: str, path: str | None = None) -> str:
        """A merge is shown as what it brought to its first parent."""
        scope = ("--diff-merges=first-parent", self._in_history(asked), "--", *filter(None, [path]))
        heading = self._git("show", *_PLAIN, "--format=%H%n%aN, %as%n%n%B", *_STAT, *scope)
        counts = re.findall(r"^(\d+)\t(\d+)", self._git("show", "--format=", "--numstat", *scope), re.M)
        if not heading:
            raise BadInput(f"That commit does not change {path}.")
        if sum(int(count) for pair in counts for count in pair) > LARGEST_DIFF:
            return f"{self.masker.mask(heading)}\n[The diff is too large to show. Ask for a narrower path.]"
        rows = self._git("show", *_PLAIN, "--format=", *scope).split("\n")
        # A private key is known by its lines, so they are masked without their signs.
        signs = [row[:1] * row.startswith(("+", "-", " ")) for row in rows]
        bare = self.masker.mask("\n".join(row[len(sign) :] for sign, row in zip(signs, rows, strict=True)))
        signed = (
            sign + shortened(row, LINE_WIDTH) for sign, row in zip(signs, bare.split("\n"), strict=False)
        )
        return "\n".join([self.masker.mask(heading), "", *signed])

    def _search(self, question: SearchSource) -> str:
        pattern = ("-P" if question.regex else "-F", "--ignore-case", "-I", "-z", "-e", question.pattern)
        grep = ("grep", "--no-color", "--no-column", "--no-recurse-submodules", *pattern)
        try:
            listed = self._git(*grep, "-l", self.commit, "--", *filter(None, [question.path]))
        except GitError as error:
            if str(error).removeprefix("git grep:").strip():  # git is silent when nothing matches
                raise
            return "No line matches."
        paths = [name.partition(":")[2] for name in listed.split("\0")[:-1]]
        parts = []
        for path in paths[:MOST_FILES]:
            found = self._git(*grep, "-h", "--line-number", self.commit, "--", path)
            parts += self._hits(path, found)
        if others := paths[MOST_FILES:]:
            parts.append(f"[{len(others)} more files match, such as {', '.join(others[:10])}]")
        return "\n".join(parts) or "No line matches."

    def _hits(self, path: str, found: str) -> list[str]:
        """Without lines that hold a secret: whether a pattern matches one would give it away."""
        try:
            lines = self._lines(path)
        except BadInput as error:
            return [f"[{error}]"]
        hits = (row.partition("\0") for row in found.split("\n"))
        numbers = [int(n) for n, _, text in hits if lines[int(n) - 1 : int(n)] == [text.removesuffix("\r")]]
        more = [f"[{len(numbers) - HITS_A_FILE} more in this file]"] * (len(numbers) > HITS_A_FILE)
        return [f"== {path}", _numbered(lines, numbers[:HITS_A_FILE]), *more] if numbers else []

    def _blame(self, question: ReadSource) -> str:
        path, lines = self._file(question.path)
        numbers = _range(path, lines, question.first, question.last)
        span = f"-L{numbers.start},{numbers.stop - 1}"
        report = self._git("blame", "--line-porcelain", "--no-textconv", span, self.commit, "--", path)
        origins = re.findall(r"^([0-9a-f]{40,}) \d+ (\d+)", report, re.MULTILINE)
        titles = self._titles({commit for commit, _ in origins})
        parts = [f"== {path}"]
        for commit, run in groupby(origins, key=lambda origin: origin[0]):
            parts += [f"{commit:.12} {titles[commit]}", _numbered(lines, [int(n) for _, n in run])]
        return "\n".join(parts)

    def _check(self, claims: CheckSource) -> CheckedSource:
        checked = CheckedSource()
        for citation in claims.citations:
            try:
                checked.true.append(self._quoted(citation))
            except BadInput as error:
                checked.faults.append(f"{citation.file[:200]}:{citation.first}-{citation.last}: {error}")
        if claims.commit:
            try:
                commit = self._in_history(claims.commit)
                if (
                    self.last_good
                    and self._holds(self.last_good, commit)
                    and self._holds(self.commit, commit)
                ):
                    raise BadInput("The last good run already had it. Name a later commit, or none.")
                checked.commit, checked.commit_title = commit, self._titles([commit])[commit]
            except BadInput as error:
                checked.faults.append(f"commit {claims.commit[:64]}: {error}")
        return checked

    def _quoted(self, citation: SourceCitation) -> SourceCitation:
        path, lines = self._file(citation.file)
        if citation.last - citation.first >= WIDEST_CITATION:
            raise BadInput(f"Cite the lines that matter, at most {WIDEST_CITATION} at a time.")
        if citation.last > len(lines):
            raise BadInput(f"The file has only {len(lines)} lines.")
        quote = [shortened(line, LINE_WIDTH) for line in lines[citation.first - 1 : citation.last]]
        if not any(map(str.strip, quote)):
            raise BadInput("Those lines are blank.")
        return citation.model_copy(update={"file": path, "lines": quote})

    @cached_property
    def _tree(self) -> Tree:
        return Tree(self.repo, self.commit)

    def _file(self, asked: str) -> tuple[str, list[str]]:
        """A stack frame gives the path at which the file was built, or only its name."""
        namesakes = self._tree.by_stem.get(stem(asked), [])
        within = [path for path in namesakes if f"/{asked}".endswith(f"/{path}")]
        # Without a leading slash or dots, other folders are a mistake and not where the tree was built.
        within = [path for path in within if path == asked or asked.startswith(("/", "."))]
        fitting = [max(within, key=len)] if within else [p for p in namesakes if p.endswith(f"/{asked}")]
        if len(fitting) == 1:
            return fitting[0], self._lines(fitting[0])
        if namesakes:
            raise BadInput(f"Name one of these files: {', '.join((fitting or namesakes)[:10])}.")
        raise BadInput("The tested commit has no such file, outside its submodules. Try search_source.")

    def _lines(self, path: str) -> list[str]:
        blob = f"{self.commit}:{path}"
        if int(git(self.repo, "cat-file", "-s", blob)) > LARGEST_FILE:
            raise BadInput(f"{path} is too large to read.")
        if "\0" in (text := self._git("cat-file", "blob", blob)):
            raise BadInput(f"{path} is not text.")
        return [line.removesuffix("\r") for line in self.masker.mask(text).split("\n")]

    def _in_history(self, asked: str) -> str:
        """The last good run's history counts too: after a force-push, the cause may be a lost commit."""
        try:
            commit = commit_of(self.repo, asked) if re.fullmatch(r"[0-9a-fA-F]{6,64}", asked) else None
        except GitError:
            commit = None
        if commit and any(self._holds(tip, commit) for tip in filter(None, [self.commit, self.last_good])):
            return commit
        raise BadInput("That is not the hash of a commit in the tested history.")

    def _holds(self, tip: str, commit: str) -> bool:
        return not git(self.repo, "rev-list", "-1", "--ignore-missing", commit, f"^{tip}", "--")

    def _titles(self, commits: Iterable[str]) -> dict[str, str]:
        rows = self._git("log", "--no-walk", "--format=%H %s (%aN, %as)", *commits, "--").split("\n")
        return {row.partition(" ")[0]: self.masker.mask(row.partition(" ")[2])[:300] for row in rows}

    def _git(self, *arguments: str) -> str:
        output = git(self.repo, *arguments, env={"GIT_LITERAL_PATHSPECS": "1"})
        return output.encode(errors="replace").decode()


def _range(path: str, lines: list[str], first: int, last: int | None) -> range:
    if first > len(lines):
        raise BadInput(f"{path} has only {len(lines)} lines.")
    return range(first, min(last or first + DEFAULT_LINES - 1, first + MOST_LINES - 1, len(lines)) + 1)


def _numbered(lines: list[str], numbers: Iterable[int]) -> str:
    return "\n".join(f"{number}: {shortened(lines[number - 1], LINE_WIDTH)}" for number in numbers)
