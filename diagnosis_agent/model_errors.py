"""The ways in which asking a model fails. Each message says what to change."""

from testyard_base.errors import AgentError


class ModelError(AgentError):
    """No model gave a usable answer."""


class ContextFull(ModelError):
    """The server refused the prompt for its length, or dropped a part of it."""


class Rejected(ModelError):
    """The server is up, but does not take this form of request."""

    def __init__(self, message: str, complaint: str = "") -> None:
        super().__init__(message)
        self.complaint = complaint  # the server's own words, whole


class Unavailable(ModelError):
    """The same request may succeed later."""

    def __init__(self, message: str, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class Throttled(Unavailable):
    """A rate limit or an overloaded service, which is worth all the time that the run has."""
