"""CPU time of calls and pages. Unlike the wall clock's, other programs on the machine hardly disturb it."""

import logging
import time
from collections.abc import Callable, Sequence
from unittest.mock import patch

import httpx
import streamlit as st

from tests.support.pages import markup, signed_in, visit
from testyard.core.yard import Yard

Clock = Callable[[], float]
Timer = Callable[[], float]  # does something once, and says how many seconds it took


def process_seconds(pid: int) -> float:
    return time.clock_gettime(~pid << 3 | 2)  # Linux's clock_getcpuclockid


def cpu_clock(*servers: int) -> Clock:
    """Of this process, and of those with these ids."""
    return lambda: time.process_time() + sum(map(process_seconds, servers))


def least(timers: Sequence[Timer], rounds: int) -> list[float]:
    """They take turns, so that a busy moment hurts each alike."""
    return [min(times) for times in zip(*([timer() for timer in timers] for _ in range(rounds)), strict=True)]


def call_timer(call: Callable[[], httpx.Response], clock: Clock) -> Timer:
    def timer() -> float:
        began = clock()
        call().raise_for_status()
        return clock() - began

    return timer


def page_timer(yard: Yard, address: str, clock: Clock) -> Timer:
    """Times the page's own script. The work of Streamlit's test runner is left out, as is the browser's."""
    logging.disable(logging.WARNING)
    took, run = [], st.Page.run

    def timed(page: st.Page) -> None:
        began = clock()
        run(page)
        took.append(clock() - began)

    def timer() -> float:
        with signed_in(yard), patch.object(st.Page, "run", timed):
            assert "callout red" not in markup(visit(address)), address
        return took.pop()

    return timer
