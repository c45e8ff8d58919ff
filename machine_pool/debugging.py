"""Questions for the debugger on a batch's machine, about a core or a process that is still there."""

import re
import shlex

from machine_pool.drivers.link import debugger_script

QUESTIONS = ("threads PID", "locals PID THREAD FRAME")
"""The numbers are those of the logs `crashes` and `stacks`. Thread 1 of a core is the one that crashed."""


def debugger_command(question: str, workdir: str) -> str | None:
    """The shell command that answers it, or None if it is no such question. Only numbers get through."""
    if asked := re.fullmatch(r"threads ([0-9]{1,9})", question):
        steps = ["thread apply all bt 64"]
    elif asked := re.fullmatch(r"locals ([0-9]{1,9}) ([0-9]{1,5}) ([0-9]{1,5})", question):
        steps = [f"thread {asked[2]}", f"frame {asked[3]}", "info args", "info locals"]
    else:
        return None
    arguments = [workdir.removesuffix("/work"), "", "ask", asked[1], *(f"-ex={step}" for step in steps)]
    return f"set -- {shlex.join(arguments)}\n{debugger_script()}"
