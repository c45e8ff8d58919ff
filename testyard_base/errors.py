"""Errors meant for users. Their text names the cause and, where there is one, the mend."""


class YardError(Exception):
    """The root of them all, which each interface shows as a message. Any other exception is a bug."""


class BadInput(YardError):
    """A file, argument or pattern cannot be used, so trying again will not help."""


class NotFound(YardError):
    pass


class Conflict(YardError):
    """The thing changed since the caller looked at it, or is in the wrong state for the action."""


class Forbidden(YardError):
    pass


class AgentError(YardError):
    """An agent cannot go on, for a reason such as its model, its sandbox or its workspace."""


class NotSignedIn(Forbidden):
    pass


class Outage(YardError):
    """An outside service does not answer. That says nothing about the request, which may be repeated."""


class ProviderUnavailable(Outage):
    """The OIDC provider's keys cannot be had, which says nothing about the caller."""


def in_brief(message: str) -> str:
    """Without the middle of what is too long to read, such as a huge value that the message quotes."""

    def cut(text: str, longest: int) -> str:
        return text if len(text) <= longest else f"{text[: longest // 2]} [...] {text[-longest // 2 :]}"

    return "\n".join(cut(line, 800) for line in cut(message, 8000).split("\n"))
