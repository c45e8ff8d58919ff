"""The one agent loop. Profiles differ only in their prompts, tools, hooks and limits."""

import logging
import time
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from pydantic import ValidationError

from diagnosis_agent import messages as wire
from diagnosis_agent.conversation import History
from diagnosis_agent.messages import Call, Reply, size
from diagnosis_agent.model_errors import ContextFull, ModelError
from diagnosis_agent.model_settings import explain
from diagnosis_agent.protocol import BYTES_PER_TOKEN, Ending, Reason, TraceKind, estimate_tokens
from diagnosis_agent.run import AgentRun, Ended
from diagnosis_agent.tools import Finish, LoopDetector, Profile, Progress, Refusal, Tool, clip
from testyard_base.errors import YardError

log = logging.getLogger(__name__)

MOST_CALLS_A_TURN = 16
MOST_IDLE_TURNS = 3  # replies in a row with no call
MOST_CUT_TURNS = 2  # each of these costs a whole reply's worth of tokens
SHORT_OUTPUT_BYTES = 1024  # still shown once the run's output is spent, so that refusals can be read


def run_loop(profile: Profile, run: AgentRun) -> Ending:
    """Works until a tool finishes or something ends the run, and says which."""
    loop = _Loop(profile, run)
    try:
        finish = loop.work()
    except (Ended, ModelError) as error:
        reason = error.reason if isinstance(error, Ended) else Reason.NO_MODEL
        return Ending(reason=reason, summary=f"{error}\n\n{loop.history.digest()}".strip())
    return Ending(reason=Reason.FINISHED, summary=finish.summary, result=finish.result)


class _Loop:
    def __init__(self, profile: Profile, run: AgentRun) -> None:
        self.profile, self.run = profile, run
        self.hooks = [*profile.hooks, LoopDetector()]
        self.history = History(profile)
        self.progress = Progress()
        declared = estimate_tokens(wire.listing(profile.tools)) + wire.FRAMING_TOKENS * len(profile.tools)
        self.room = run.model.settings.prompt_room - declared
        self.about_room = "Raise TESTYARD_MODEL_CONTEXT, if the model has more"
        self.idle_turns = 0

    def work(self) -> Finish:
        self.trace("prompt", "Task", self.profile.prompt)
        while True:
            if self.progress.turns == self.profile.turns:
                raise Ended(Reason.STEP_LIMIT, f"Reached the limit of {self.profile.turns} turns.")
            self.run.begin_turn()
            tools = self.prepare()
            reply = self.think(tools)
            if finish := self.act(reply, tools):
                return finish
            self.progress.turns += 1

    def prepare(self) -> Sequence[Tool[Any]]:
        tools = self.profile.tools
        if size(self.history.messages()) > self.room:
            self.compact()
        for hook in self.hooks:
            tools = hook.offer(tools, self.progress)
            if advice := hook.advise(self.progress):
                self.history.add(wire.user(advice))
                self.trace("state", advice)
        for text in self.history.steer(self.run.control().steering):
            self.trace("steering", "Steering received", text)
        return tools

    def compact(self) -> None:
        self.run.report("compacting")
        self.trace("summary", "History compacted", self.history.compact(self.run, self.room, self.about_room))

    def think(self, tools: Sequence[Tool[Any]]) -> Reply:
        while True:
            self.run.report("thinking")
            try:
                reply = self.run.bounded(lambda: self.run.model.act(self.history.messages(), tools))
            except ContextFull as error:  # the real context is smaller than the configured one
                self.about_room = str(error)
                self.trace("state", "The model's context is smaller than configured", self.about_room)
                self.room = min(self.room, size(self.history.messages())) * 3 // 4
                self.compact()
            else:
                title = ", ".join(call.name for call in reply.calls) or "No tool call"
                self.trace("reply", title, reply.text, model=self.run.model.name, usage=asdict(reply.usage))
                return reply

    def act(self, reply: Reply, tools: Sequence[Tool[Any]]) -> Finish | None:
        if not reply.calls:
            self.remind(reply, tools)
            return None
        self.idle_turns = 0
        observations = []
        calls, surplus = reply.calls[:MOST_CALLS_A_TURN], reply.calls[MOST_CALLS_A_TURN:]
        for call in calls:
            started = time.monotonic()
            outcome, failed = self.outcome(call, tools, len(calls))
            self.progress.calls += 1
            text = outcome.summary if isinstance(outcome, Finish) else outcome
            seconds = time.monotonic() - started
            self.trace("tool", call.name, text, arguments=call.parsed(), failed=failed, seconds=seconds)
            if isinstance(outcome, Finish):
                return outcome
            observations.append(wire.observation(call, outcome))
        if surplus:
            notice = f"Not run: a turn has at most {MOST_CALLS_A_TURN} calls. Ask again if you still need it."
            observations += [wire.observation(call, notice) for call in surplus]
            self.trace("state", f"{len(surplus)} more calls were not run", notice)
        self.history.add(reply.message(), *observations)
        return None

    def remind(self, reply: Reply, tools: Sequence[Tool[Any]]) -> None:
        """Answers a reply that has no call, or ends a run that would only go on spending."""
        self.idle_turns += 1
        model = self.run.model
        if self.idle_turns >= (MOST_CUT_TURNS if reply.cut else MOST_IDLE_TURNS):
            raise ModelError(model.out_of_room() if reply.cut else model.without_calls())
        reminder = f"Reply with a call of one of these tools: {', '.join(tool.name for tool in tools)}."
        if reply.cut:
            cut = f"Your reply was cut at {model.settings.reply_room:,} tokens, and nothing of it was run."
            reminder = f"{cut} Think less, and take a smaller step. {reminder}"
        self.history.add(reply.message(), wire.user(reminder))

    def outcome(self, call: Call, tools: Sequence[Tool[Any]], siblings: int) -> tuple[str | Finish, bool]:
        """What a call gave, and whether it failed. No mistake of the model's ends the run."""
        tool = next((tool for tool in tools if tool.name == call.name), None)
        if tool is None:
            return f"Error: {call.name[:64]!r} is not offered. Use {', '.join(t.name for t in tools)}.", True
        try:
            arguments = tool.arguments.model_validate_json(call.arguments)
        except ValidationError as error:
            return f"Error: invalid arguments: {explain(error)}", True
        output, failed = self.execute(tool, arguments)
        if isinstance(output, Finish):
            if self.run.turns < self.run.limits.turns and self.history.unread(self.run.control().steering):
                return f"Not yet: the owner has just written. Read that, then call {tool.name} again.", True
            return output, False
        for hook in self.hooks:
            output = hook.after(tool, arguments, output)
        return self.within_limits(output, siblings), failed

    def execute(self, tool: Tool[Any], arguments: Any) -> tuple[str | Finish, bool]:
        self.run.report("calling", tool.name)
        try:
            for hook in self.hooks:
                hook.before(tool, arguments, self.progress)
            seconds = tool.seconds or self.run.limits.call_seconds
            return self.run.call(lambda: tool.run(arguments), seconds) or "(no output)", False
        except Ended:
            raise
        except Refusal as refusal:
            return f"Refused: {refusal}", True
        except Exception as error:
            if not isinstance(error, YardError | OSError):
                log.exception("The tool %s has a fault", tool.name)
            return f"Error: {error}", True

    def within_limits(self, output: str, siblings: int) -> str:
        limits = self.run.limits
        left = limits.run_bytes - self.run.output_bytes
        share = self.room * BYTES_PER_TOKEN // 3 // siblings
        shown = clip(output, max(min(limits.call_bytes, left, share), SHORT_OUTPUT_BYTES))
        self.run.output_bytes += len(shown.encode())
        if shown != output and self.run.output_bytes + SHORT_OUTPUT_BYTES >= limits.run_bytes:
            shown += f"\n[This run's {limits.run_bytes:,} bytes of tool output are spent. Conclude now.]"
        return shown

    def trace(self, kind: TraceKind, title: str, body: str = "", **data: Any) -> None:
        self.run.trace(kind, title, body, agent=self.profile.name, **data)
