"""Why a caller could not be identified."""

from testyard_base.errors import Forbidden, YardError


class NotSignedIn(Forbidden):
    pass


class ProviderUnavailable(YardError):
    """The OIDC provider's keys cannot be had, which says nothing about the caller."""
