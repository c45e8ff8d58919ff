"""Which HTTP status stands for which error, for the server and for the client."""

from machine_pool.errors import PoolError, Unknown
from testyard.core.archive import ArchiveUnwritable
from testyard_base.errors import (
    BadInput,
    Conflict,
    Forbidden,
    NotFound,
    NotSignedIn,
    Outage,
    YardError,
)

ERRORS: dict[int, type[YardError]] = {
    400: BadInput,
    401: NotSignedIn,
    403: Forbidden,
    404: NotFound,
    409: Conflict,
}

STATUSES: dict[type[Exception], int] = {
    **{error: status for status, error in ERRORS.items()},
    YardError: 400,
    ArchiveUnwritable: 503,
    Unknown: 404,
    PoolError: 409,
    Outage: 503,
}
