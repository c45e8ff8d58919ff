"""Brings an investigation to an end in three phases: investigate, converge, finalize."""

from collections.abc import Sequence
from typing import Any

from pydantic import BaseModel

from diagnosis_agent.diagnose.case import FINAL_TURNS, Pace
from diagnosis_agent.protocol import Reason
from diagnosis_agent.run import Ended
from diagnosis_agent.tools import Hook, Progress, Refusal, Tool

# These check what is already suspected, and explore nothing.
CONFIRMING = ("read_log", "read_snapshot", "read_source", "show_commit")


class Convergence(Hook):
    """While converging, tools are refused but still offered, which keeps the prompt's prefix cached."""

    def __init__(self, pace: Pace, final_tool: str) -> None:
        self._pace, self._final_tool = pace, final_tool
        self._advice: str | None = None
        self._final_turns = 0

    def offer(self, tools: Sequence[Tool[Any]], progress: Progress) -> Sequence[Tool[Any]]:
        if not self._finalizing(progress):
            return tools
        self._final_turns += 1
        if self._final_turns > FINAL_TURNS:
            raise Ended(Reason.STEP_LIMIT, f"The model did not call {self._final_tool} when told to.")
        return [tool for tool in tools if tool.name == self._final_tool]

    def advise(self, progress: Progress) -> str | None:
        earlier = self._advice
        if self._finalizing(progress):
            self._advice = f"Finalize: call {self._final_tool} now. If the evidence does not decide, say so."
        elif self._converging(progress):
            self._advice = f"Converge: form your hypothesis, confirm its lines, and call {self._final_tool}."
        return self._advice if self._advice != earlier else None

    def before(self, tool: Tool[Any], arguments: BaseModel, progress: Progress) -> None:
        if tool.name == self._final_tool:
            return
        if self._finalizing(progress):
            raise Refusal(f"No calls are left but {self._final_tool}.")
        if self._converging(progress) and tool.name not in CONFIRMING:
            raise Refusal(f"Exploring is over. Confirm lines by reading them, or call {self._final_tool}.")

    def _converging(self, progress: Progress) -> bool:
        return progress.turns >= self._pace.converge_turns or progress.calls >= self._pace.converge_calls

    def _finalizing(self, progress: Progress) -> bool:
        return progress.turns >= self._pace.finalize_turns or progress.calls >= self._pace.finalize_calls
