"""Errors meant for users. Their text names the cause and, where there is one, the mend."""


class YardError(Exception):
    pass


class BadInput(YardError):
    pass


class NotFound(YardError):
    pass


class Conflict(YardError):
    """The thing changed since the caller looked at it, or is in the wrong state for the action."""


class Forbidden(YardError):
    pass


class AgentError(Exception):
    """Something that the user can put right. The message names the cause."""
