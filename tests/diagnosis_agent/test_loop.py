import itertools
import json
import subprocess
import threading

import pytest
from pydantic import BaseModel

from diagnosis_agent import run_folder as files
from diagnosis_agent.loop import run_loop
from diagnosis_agent.protocol import Control, Limits, Reason, Trace
from diagnosis_agent.run import AgentRun
from diagnosis_agent.run_folder import RunFolder, Tail
from diagnosis_agent.tools import Finish, Hook, NoArguments, Profile, Refusal, Tool
from tests.support.model_server import HANG, ModelServer, ToolCall, call, said, status
from tests.support.waiting import wait_for

DONE = call("done")


class Size(BaseModel):
    size: int


TOOLS = [
    Tool("done", "Ends.", NoArguments, lambda _: Finish({"ok": True}, "All done.")),
    Tool("read", "Reads.", Size, lambda arguments: "x" * arguments.size),
]


@pytest.fixture
def folder(tmp_path):
    return RunFolder(tmp_path)


@pytest.fixture
def play(folder):
    def run(*script, tools=(), hooks=(), model=None, prompt="The goal.", **limits):
        with ModelServer(*script) as server:
            profile = Profile("test", "Be brief.", prompt, [*TOOLS, *tools], hooks)
            return run_loop(
                profile, AgentRun(server.model(**model or {}), Limits(**limits), folder)
            ), server.requests

    return run


def last(request):
    return request["messages"][-1]["content"]


def test_each_request_extends_the_last_and_everything_is_traced(play, folder):
    ending, requests = play(call("read", size=3), [call("read", size=4), call("read", size=5)], DONE)
    assert (ending.reason, ending.result) == (Reason.FINISHED, {"ok": True})
    for earlier, later in itertools.pairwise(requests):
        assert later["messages"][: len(earlier["messages"])] == earlier["messages"]
        assert later["tools"] == earlier["tools"]
    traces = Tail(folder.traces, Trace).take()
    assert [trace.body for trace in traces if trace.kind == "tool"] == ["xxx", "xxxx", "xxxxx", "All done."]


@pytest.mark.parametrize(
    ("mistake", "told"),
    [
        (ToolCall("read", '{"size": '), "Invalid JSON"),
        (ToolCall("read", '{"size": "\\ud83d"}'), "Invalid JSON"),
        ("Half an emoji: \ud83d", "Reply with a call"),
        (call("read", size="big"), "size: Input should be"),
        (call("shell", command="ls"), "'shell' is not offered"),
        (call("broken"), "Error: division by zero"),
        ("Just words.", "Reply with a call"),
    ],
)
def test_a_mistake_goes_back_to_the_model(play, mistake, told):
    broken = Tool("broken", "Fails.", NoArguments, lambda _: 1 / 0)
    ending, requests = play(call("read", size=1), mistake, DONE, tools=[broken])
    assert ending.reason is Reason.FINISHED
    assert told in last(requests[-1])
    for message in requests[-1]["messages"]:
        assert all(json.loads(c["function"]["arguments"]) is not None for c in message.get("tool_calls", ()))


@pytest.mark.parametrize(
    ("limits", "reason"),
    [
        ({"turns": 3}, Reason.STEP_LIMIT),
        ({"tokens": 300}, Reason.TOKEN_LIMIT),
        ({"cost_usd": 0.2}, Reason.COST_LIMIT),
    ],
)
def test_a_limit_ends_the_run_with_a_summary_of_its_work(play, limits, reason):
    ending, requests = play(call("read", size=7), model={"input_price": 1000}, **limits)
    assert ending.reason is reason and len(requests) <= 4
    assert "Reached the limit" in ending.summary and "xxxxxxx" in ending.summary


def test_a_hanging_model_meets_the_time_limit(play):
    assert play(HANG, seconds=0.5)[0].reason is Reason.TIME_LIMIT


def test_hooks_refuse_before_and_rewrite_after(play):
    class Guard(Hook):
        def before(self, tool, arguments, progress):
            if getattr(arguments, "size", 0) > 5:
                raise Refusal("too much")

        def after(self, tool, arguments, output):
            return output.replace("x", "y")

    _, requests = play(call("read", size=9), call("read", size=2), DONE, hooks=[Guard()])
    assert [last(request) for request in requests[1:]] == ["Refused: too much", "yy"]


def test_output_is_capped_for_a_call_and_for_the_run_and_says_so(play):
    _, requests = play(call("read", size=10**6), model={"context_tokens": 10**7, "input_price": 0}, turns=12)
    outputs = [last(request) for request in requests[1:]]
    assert all("truncated" in output for output in outputs)
    assert 127 * 1024 < len(outputs[0]) <= 128 * 1024
    assert sum(map(len, outputs[:8])) <= 1024 * 1024 + 100
    assert len(outputs[-1]) < 1200 and "spent" in outputs[-1]


def sleeper(started):
    def sleep(_):
        started.append(subprocess.Popen(["sleep", "600"]))
        return str(started[-1].wait())

    return Tool("sleep", "Sleeps.", NoArguments, sleep)


def test_a_slow_calls_process_is_killed_and_the_run_goes_on(play):
    started = []
    ending, requests = play(call("sleep"), DONE, tools=[sleeper(started)], call_seconds=2)
    assert ending.reason is Reason.FINISHED and "killed after 2 seconds" in last(requests[-1])
    assert started[0].wait(60) == -9


def test_a_stop_kills_the_command_in_flight(play, folder):
    started = []
    threading.Thread(
        target=lambda: wait_for(lambda: started) and files.replace(folder.control, Control(stop=True))
    ).start()
    assert play(call("sleep"), tools=[sleeper(started)], call_seconds=600)[0].reason is Reason.STOPPED
    assert started[0].wait(60) == -9


def test_waiting_is_told_from_looping(play):
    ticks = itertools.count()
    tools = [
        Tool("poll", "Watches a job.", NoArguments, lambda _: "still running", waits=True),
        Tool("progress", "Changes.", NoArguments, lambda _: f"{next(ticks)}%"),
    ]
    waiting = [call("poll")] * 6 + [call("progress")] * 6
    ending, requests = play(*waiting, call("read", size=1), call("read", size=1), DONE, tools=tools)
    assert ending.reason is Reason.FINISHED
    assert "same result" not in said(requests[-2])
    assert "2 times, with the same result" in last(requests[-1])


def test_steering_that_arrives_during_the_last_turn_is_not_lost(play, folder):
    ending, requests = play(lambda _: files.replace(folder.control, Control(steering=["Wait!"])) or DONE)
    assert ending.reason is Reason.FINISHED
    assert len(requests) == 2 and "Wait!" in last(requests[1])


def wordy(summary):
    sizes = itertools.count(2000)
    return lambda request: call("read", size=next(sizes)) if "tools" in request else summary


def test_steering_comes_after_the_summary_and_is_never_folded_into_it(play, folder):
    def step(request, work=wordy({"goal": "g", "findings": ["port 81 is taken"]})):  # noqa: B008
        if "tools" not in request:  # it arrives while the history is being compacted
            files.replace(folder.control, Control(steering=["Leave the schema alone."]))
        return work(request)

    _, requests = play(step, model={"context_tokens": 4000}, turns=14)
    summarising = [n for n, request in enumerate(requests) if "tools" not in request]
    assert len(summarising) >= 2
    for number in summarising:
        assert "schema alone" not in said(requests[number])
        after = said(requests[number + 1])
        assert after.index("The goal.") < after.index("port 81 is taken") < after.index("schema alone")
        assert after.count("schema alone") == 1


@pytest.mark.parametrize("summary", [{"goal": "long " * 5000}, status(500), "no JSON"])
def test_compaction_shrinks_whatever_the_summariser_does(play, summary):
    ending, requests = play(wordy(summary), model={"context_tokens": 4000, "retries": 0}, turns=12)
    assert ending.reason is Reason.STEP_LIMIT
    assert sum("tools" in request for request in requests) == 12
    assert max(len(json.dumps(request["messages"])) for request in requests) < 3000 * 3


def test_compaction_that_cannot_help_stops_and_keeps_the_findings(play):
    def full(request):
        if "tools" in request:
            return status(400, "This model's maximum context length is 10 tokens")
        return {"goal": "g", "findings": ["port 81 is taken"]}

    ending, requests = play(call("read", size=9000), full)
    assert ending.reason is Reason.CONTEXT_FULL and len(requests) < 20
    assert "port 81 is taken" in ending.summary


def test_a_task_larger_than_the_context_is_never_sent(play):
    ending, requests = play(DONE, prompt="word " * 9000, model={"context_tokens": 4000})
    assert (ending.reason, requests) == (Reason.CONTEXT_FULL, [])


def test_calls_past_a_turns_limit_are_answered_with_a_notice(play):
    _, requests = play([call("read", size=n + 1) for n in range(18)], DONE)
    results = [message["content"] for message in requests[1]["messages"] if message["role"] == "tool"]
    assert [result.startswith("Not run") for result in results] == [False] * 16 + [True] * 2


def test_numbered_output_is_cut_between_lines_and_names_the_missing_range(play):
    rows = [f"{n}: some source code;" for n in range(1, 501)]
    listing = Tool("list", "Lists.", NoArguments, lambda _: "\n".join(rows))
    _, requests = play(call("list"), DONE, tools=[listing], call_bytes=2000)
    shown = last(requests[1]).split("\n")
    [cut] = [row for row in shown if row not in rows]
    missing = [n for n, row in enumerate(rows, 1) if row not in shown]
    assert f"lines {missing[0]} to {missing[-1]} left out" in cut
