"""Failures that are no bug, such as a full disk: each is told in one line, and not over and over."""

import errno
import logging
import threading

from testyard.core.yard import STORE_DOWN

RETELL_SECONDS = 60
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS)
_SQLITE_UNWRITABLE = ("SQLITE_FULL", "SQLITE_IOERR", "SQLITE_READONLY", "SQLITE_CANTOPEN")
_MYSQL_FULL = (1021, 1114)  # ER_DISK_FULL and ER_RECORD_FILE_FULL


def store_is_full(error: BaseException) -> bool:
    """Or cannot be written for another reason that lasts until a person acts."""
    cause = getattr(error, "orig", None)
    if not isinstance(error, STORE_DOWN) or cause is None:
        return False
    in_sqlite = getattr(cause, "sqlite_errorname", "").startswith(_SQLITE_UNWRITABLE)
    return in_sqlite or next(iter(cause.args), None) in _MYSQL_FULL


def outage_in(error: BaseException | None) -> str | None:
    """The cause and its mend, if the error is an outage."""
    if isinstance(error, STORE_DOWN):
        cause = getattr(error, "orig", error)
        if store_is_full(error):
            return f"the store cannot be written ({cause}); make room on its disk"
        return f"the store does not answer ({cause})"
    if isinstance(error, OSError) and error.errno in _NO_ROOM:
        return f"a file cannot be written ({error.strerror})"
    return None


def is_exiting() -> bool:
    """Threads that still run then fail as Python is taken apart, which says nothing about their work."""
    return not threading.main_thread().is_alive()


class OutagesInBrief(logging.Filter):
    def __init__(self) -> None:
        super().__init__()
        self._told_at: dict[str, float] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        if is_exiting():
            return False
        if outage := outage_in(record.exc_info[1] if record.exc_info else None):
            if record.created < self._told_at.get(outage, 0) + RETELL_SECONDS:
                return False
            self._told_at[outage] = record.created
            record.msg, record.args, record.exc_info = f"{record.getMessage()}: {outage}", None, None
        return True
