"""A change as selection sees it: which files, and a little of what in them. No source line is kept."""

import codecs
import io
import re
from collections import Counter
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath

from unidiff.errors import UnidiffParseError
from unidiff.patch import PatchedFile, PatchSet

from testyard_base.decoding import decode
from testyard_base.errors import BadInput
from testyard_base.git import GitError, commit_of, git

MAX_DIFF_BYTES = 200_000_000
MAX_NAMES = 100
FILES_READ = 200  # of a larger change, only the paths count
COMMON = 200  # a name that more test files mention points at none of them
RULES_FILE = ".testyard/selection.yaml"

_DEFINITION = re.compile(
    r"^(?:[-+]|@@ .*? @@ ).{0,60}?\b(?:def|class|func|fn|function|struct|interface|trait|enum)\s+"
    r"(?:\([^)\n]*\)\s*)?([A-Za-z_]\w{3,80})"
    r"|^@@ .*? @@ [^(\n]*?\b([A-Za-z_]\w{3,80})\(",
    re.MULTILINE,
)
_RENAME = re.compile(r"^rename from (.+)\nrename to (.+)$", re.MULTILINE)
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")


@dataclass(frozen=True)
class ChangedFile:
    """An added file has no `old` name, and a deleted one no `new` name."""

    old: str | None
    new: str | None


@dataclass(frozen=True)
class Diff:
    files: list[ChangedFile]
    symbols: list[str] = field(default_factory=list)  # the functions and types that it touches
    # The rest needs a checkout.
    mentions: list[str] = field(default_factory=list)  # test files that name a changed file or symbol
    behind: list[ChangedFile] = field(default_factory=list)  # what the base has changed since they parted
    rules: str | None = None  # the text of the base's path rules

    @property
    def paths(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(path for file in self.files for path in (file.old, file.new) if path))


def parse_diff(data: bytes, name: object) -> Diff:
    """A unified diff, as from `git diff`, `git format-patch` or `diff -ru`."""
    if len(data) > MAX_DIFF_BYTES:
        raise BadInput(f"{name}: larger than {MAX_DIFF_BYTES // 10**6} MB; name two revisions instead")
    text = _COLOUR.sub("", decode(data).text)
    text = text.replace("\r\n" if "\n" in text else "\r", "\n")  # elsewhere a lone CR is part of a line
    try:
        patch = PatchSet(io.StringIO(text, newline="\n"), metadata_only=True)
    except UnidiffParseError as error:
        raise BadInput(f"{name}: not a whole unified diff ({str(error).strip():.100})") from None
    if not patch:
        raise BadInput(f"{name}: changes no file; give a unified diff, such as the output of `git diff`")
    return Diff(list(dict.fromkeys(map(_names, patch))), _symbols(text))


def _names(file: PatchedFile) -> ChangedFile:
    if renamed := _RENAME.search(str(file.patch_info or "")):  # the header is ambiguous if names have spaces
        return ChangedFile(*map(_unquoted, renamed.groups()))
    old, new = (
        None if name in (None, "/dev/null") else re.sub(r"^[abciow.]/", "", _unquoted(name or ""))
        for name in (file.source_file, file.target_file)
    )
    return ChangedFile(None if file.is_added_file else old, new)


def _unquoted(name: str) -> str:
    """Git quotes an unusual name, with octal escapes for the bytes of UTF-8."""
    name = name.rstrip()
    if not name.startswith('"'):
        return name
    return (
        codecs.decode(name[1:-1].encode(), "unicode_escape")
        .encode("latin-1", "replace")
        .decode(errors="replace")
    )


def _symbols(patch: str) -> list[str]:
    found = Counter(first or second for first, second in _DEFINITION.findall(patch))
    return [name for name, _ in found.most_common(MAX_NAMES)]


def diff_between(repository: Path, base: str, head: str) -> Diff:
    """What `head` has changed since it parted from `base`. Git, unlike a forge's API, never cuts it short."""
    base, head = (commit_of(repository, revision) for revision in (base, head))
    try:
        parted = git(repository, "merge-base", base, head)
    except GitError:
        raise BadInput(f"{base:.12} and {head:.12} share no history; fetch more of a shallow clone") from None
    files, symbols = _changed(repository, parted, head), []
    if len(files) <= FILES_READ:
        symbols = _symbols(git(repository, "diff-tree", "-r", "-M", "-U0", parted, head))
    diff = Diff(files, symbols, behind=_changed(repository, parted, base), rules=_rules(repository, base))
    return replace(diff, mentions=_mentions(repository, head, diff))


def with_checkout(diff: Diff, folder: Path) -> Diff:
    """Adds the path rules and the mentions that the folder has, if any."""
    try:
        root = Path(git(folder, "rev-parse", "--show-toplevel"))
        diff = replace(diff, mentions=_mentions(root, commit_of(root, "HEAD"), diff))
    except BadInput:
        root = folder
    rules = root / RULES_FILE
    return replace(diff, rules=decode(rules.read_bytes()).text) if rules.is_file() else diff


def _changed(repository: Path, old: str, new: str) -> list[ChangedFile]:
    listed = git(
        repository, "diff-tree", "-r", "-M", "-z", "--name-status", "--ignore-submodules=none", old, new
    )
    fields = iter(listed.encode(errors="replace").decode().split("\0")[:-1])
    files = []
    for status in fields:
        before = next(fields)
        after = next(fields) if status.startswith("R") else before
        files.append(ChangedFile(None if status == "A" else before, None if status == "D" else after))
    return files


def _mentions(repository: Path, commit: str, diff: Diff) -> list[str]:
    names = [*diff.symbols, *(PurePosixPath(file.old).stem for file in diff.files if file.old)]
    wanted = [name for name in dict.fromkeys(names) if re.fullmatch(r"[A-Za-z]\w{3,80}", name)][:MAX_NAMES]
    if not wanted:
        return []
    search = ("grep", "--full-name", "--no-color", "-I", "-z", "-o", "-w", "-E", "|".join(wanted), commit)
    try:
        listed = git(repository, *search, "--", ":(top,icase)*test*", ":(top,icase)*spec*")
    except GitError:  # how git says that nothing matched
        return []
    hits = set(re.findall(rf"{commit}:([^\0]+)\0(?:\d+\0)*(\w+)", listed.encode(errors="replace").decode()))
    uses = Counter(name for _, name in hits)
    return sorted({path for path, name in hits if uses[name] <= COMMON})


def _rules(repository: Path, commit: str) -> str | None:
    if not git(repository, "ls-tree", "--full-tree", commit, "--", RULES_FILE):
        return None
    rules = git(repository, "cat-file", "blob", f"{commit}:{RULES_FILE}")
    return decode(rules.encode(errors="surrogateescape")).text
