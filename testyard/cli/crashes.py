"""A crash's backtrace and victims, as every command prints them."""

from typing import TYPE_CHECKING

from testyard.cli.output import say

if TYPE_CHECKING:
    from failure_analysis.crashes.crash import CrashReport

_VICTIMS = 3


def say_crash(crash: CrashReport | None, frames: int = 6) -> None:
    if crash is None:
        return
    for at, line in enumerate(crash.backtrace[: max(frames, (crash.blamed or 0) + 1)]):
        say(f"  {'>' if at == crash.blamed else ' '} {line}", bold=at == crash.blamed)
    if victims := crash.victims:
        more = f" and {len(victims) - _VICTIMS} more" if len(victims) > _VICTIMS else ""
        say(f"  Only met the dead process: {', '.join(victims[:_VICTIMS])}{more}")
