"""A recurring job of the worker. Each is idempotent, and safe in any number of replicas."""

from collections.abc import Callable
from dataclasses import dataclass

from testyard.core.yard import Yard


@dataclass(frozen=True)
class Duty:
    name: str
    every_seconds: float
    run: Callable[[Yard], object]
