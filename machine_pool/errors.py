"""What can go wrong in a pool. Every message is written for the person who has to mend it."""

from testyard_base.errors import YardError


class PoolError(YardError):
    """A request that the pool cannot carry out."""


class Unreachable(PoolError):
    """A machine did not answer in time, or could not do what it was asked."""


class Failed(Unreachable):
    """The machine did answer, to say that it could not."""


class Fenced(PoolError):
    """The caller's token is stale: the machine has moved on to other work."""


class NoSandbox(PoolError):
    """Untrusted code was refused, because it cannot be confined on this host."""


class Unknown(PoolError):
    """There is no such pool, machine, reservation or hold."""


class Refused(PoolError):
    """The present state of the pool does not allow this."""
