"""Finds the module of a given name, such as `tables` or `duties`, in every feature package."""

from importlib import import_module
from pathlib import Path
from types import ModuleType


def feature_modules(name: str) -> list[ModuleType]:
    found = sorted(Path(__file__).parent.glob(f"*/{name}.py"))
    return [import_module(f"testyard.{path.parent.name}.{name}") for path in found]
