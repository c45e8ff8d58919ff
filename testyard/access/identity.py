"""What callers can learn about themselves."""

from testyard.core.actor import Actor
from testyard.core.yard import Yard


def who_am_i(yard: Yard, actor: Actor) -> Actor:
    """The caller's name and roles."""
    return actor
