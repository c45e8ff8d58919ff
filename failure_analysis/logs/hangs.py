"""Where a hung process is stuck, from the stacks that a log holds after a notice of a time limit."""

import re
from itertools import pairwise

from failure_analysis.logs.layout import Page
from failure_analysis.logs.signatures import Sign
from failure_analysis.stacks.threads import NEAR, Thread, interest, read_threads


def find_hang(page: Page) -> Thread | None:
    """Of the threads that run the project's code: one in a test, else the main one, else the deepest."""
    notices = [at for at, shown in enumerate(page.signs) if Sign.TIMEOUT in shown or Sign.DEADLOCK in shown]
    for notice, end in reversed(list(pairwise([*notices[-20:], page.size]))):
        threads = list(read_threads(page.texts[:end], notice))
        if threads and threads[0].first - notice <= NEAR and not _crashed(page, notice, threads[0].first):
            return max(threads, key=interest)
    return None


def _crashed(page: Page, notice: int, dump: int) -> bool:
    """An abort is no crash here: it is how a hung process is made to print its stacks."""
    between = (at for at in range(notice + 1, dump) if Sign.CRASH in page.signs[at])
    return any(not re.search("SIGABRT|Aborted", page.texts[at]) for at in between)
