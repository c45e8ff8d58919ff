"""The person who runs Testyard on this host."""

import getpass
import os

from testyard.core.actor import EVERY_PROJECT, Actor, Role


def local_actor() -> Actor:
    """Has every right, since whoever can open the store could change it directly."""
    try:
        name = getpass.getuser()
    except KeyError, OSError:  # a container's user need not have a name
        name = f"uid-{os.getuid()}"
    return Actor(name, {EVERY_PROJECT: Role.MAINTAINER})
