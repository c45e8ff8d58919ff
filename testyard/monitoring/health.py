"""Whether the store answers, and what its failures mean."""

from sqlalchemy import exc

from testyard.core.yard import Yard

STORE_DOWN = (exc.OperationalError, exc.InterfaceError, exc.TimeoutError)
VALUE_OUT_OF_RANGE: tuple[type[Exception], ...] = (exc.DataError, OverflowError)


def check_store(yard: Yard) -> None:
    yard.store.now()
