"""Finds and reads the configured suites and plans. A broken file spoils only what needs it."""

import difflib
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from testyard.core.actor import Actor, Role
from testyard.core.settings import Settings
from testyard.suites.plan import Plan
from testyard.suites.suite import Suite
from testyard_base.errors import BadInput
from testyard_base.yaml_files import load_model


@dataclass
class Shelf[Kind: (Suite, Plan)]:
    noun: str
    items: dict[str, Kind] = field(default_factory=dict)
    paths: dict[str, Path] = field(default_factory=dict)
    problems: dict[Path, str] = field(default_factory=dict)

    def get(self, name: str, may_see: Callable[[Kind], bool] = lambda item: True) -> Kind:
        """`may_see` keeps other projects' names out of the advice when there is no such item."""
        if name in self.items:
            return self.items[name]
        name = name[:200]
        if broken := [text for path, text in self.problems.items() if path.stem == name]:
            raise BadInput("\n".join(broken))
        names = sorted(other for other, item in self.items.items() if may_see(item))
        if close := difflib.get_close_matches(name, names, n=1):
            mend = f"did you mean {close[0]!r}?"
        elif self.problems:
            mend = "`testyard doctor` shows files that could not be read"
        else:
            mend = f"there are {', '.join(names)}" if names else "`testyard init` writes one"
        raise BadInput(f"no {self.noun} is named {name!r}; {mend}")


def suite_for(actor: Actor, shelf: Shelf[Suite], name: str) -> Suite:
    return shelf.get(name, lambda suite: actor.can(Role.VIEWER, suite.project))


def load_suite(path: Path) -> Suite:
    suite = load_model(path, Suite)
    if suite.repository and not re.match(r"[^/]+:", suite.repository):  # git's own rule for a local path
        folder = (path.parent / Path(suite.repository).expanduser()).resolve()
        return suite.model_copy(update={"repository": str(folder)})
    return suite


def configured_suites(settings: Settings) -> Shelf[Suite]:
    return _shelve("suite", [settings.path(place) for place in settings.suites], load_suite)


def configured_plans(settings: Settings) -> Shelf[Plan]:
    return _shelve("plan", [settings.path(place) for place in settings.plans], lambda p: load_model(p, Plan))


def _shelve[Kind: (Suite, Plan)](noun: str, places: list[Path], load: Callable[[Path], Kind]) -> Shelf[Kind]:
    shelf = Shelf[Kind](noun)
    files = (path for place in places for path in _files(place))
    for path in dict.fromkeys(path for path in files if path.suffix.lower() in (".yaml", ".yml")):
        try:
            item = load(path)
        except BadInput as error:
            shelf.problems[path] = str(error)
            continue
        if first := shelf.paths.get(item.name):
            shelf.problems[path] = f"{path}: name: {item.name!r} is also the name in {first}; rename one"
            shelf.items.pop(item.name, None)
        else:
            shelf.items[item.name], shelf.paths[item.name] = item, path
    return shelf


def _files(place: Path) -> list[Path]:
    """Hidden ones are left out: a mounted ConfigMap, like git-sync, keeps a second copy of each there."""
    if place.is_file():
        return [place]
    found = sorted(place.rglob("*"))
    return [path for path in found if not any(part.startswith(".") for part in path.relative_to(place).parts)]


def suite_path(settings: Settings, named: Path) -> Path:
    """From a suite's file, or a configured suite's name."""
    if str(named) != named.stem or named.is_file():
        return named
    shelf = configured_suites(settings)
    return shelf.paths[shelf.get(named.stem).name]
