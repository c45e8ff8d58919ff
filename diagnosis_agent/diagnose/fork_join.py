"""A supervisor, workers and a blackboard, for a failure that spans components. They spend one budget."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

from pydantic import BaseModel, Field

from diagnosis_agent.diagnose.case import FINAL_TURNS, Ask, Case, Pace
from diagnosis_agent.diagnose.phases import Convergence
from diagnosis_agent.diagnose.prompting import render
from diagnosis_agent.diagnose.toolbox import SUBMIT, check_citations, investigating_tools, submit_tool
from diagnosis_agent.loop import run_loop
from diagnosis_agent.protocol import Ending, Reason
from diagnosis_agent.run import AgentRun
from diagnosis_agent.tools import Finish, Profile, Refusal, Tool
from failure_analysis.diagnosis import Citation

PLANNING_TURNS = 2
POST = "post_findings"


class Slice(BaseModel):
    question: str
    files: list[str]


class Slices(BaseModel):
    slices: list[Slice] = Field(min_length=1)


class Findings(BaseModel):
    findings: str = Field(description="What you found, or that you found nothing.")
    evidence: list[Citation] = []


def fork_join(case: Case, run: AgentRun, ask: Ask) -> Ending:
    """The workers divide the turns and calls that one agent has for investigating."""
    plan = _plan(case, run, ask)
    if "slices" not in plan.result:
        return plan
    slices = Slices(**plan.result).slices
    with ThreadPoolExecutor(len(slices)) as pool:
        blackboard = list(pool.map(lambda n: _work(case, run, ask, slices, n), range(len(slices))))
    pace = Pace(
        converge_turns=0,
        finalize_turns=run.limits.turns - run.turns - FINAL_TURNS,
        finalize_calls=case.pace.finalize_calls - case.pace.converge_calls,
    )
    prompt = render("sum_up", case=case, blackboard=blackboard)
    tools = [*investigating_tools(case, ask), submit_tool(case, ask)]
    return run_loop(Profile("supervisor", render("system"), prompt, tools, [Convergence(pace, SUBMIT)]), run)


def _plan(case: Case, run: AgentRun, ask: Ask) -> Ending:
    workers = min(case.workers, max(case.pace.converge_turns // 2, 1))  # a turn to look, and one to post

    def assign(given: Slices) -> Finish:
        if len(given.slices) > workers:
            raise Refusal(f"You have only {workers} workers.")
        return Finish(given.model_dump())

    tools: list[Tool[Any]] = [
        Tool("assign_slices", "Give each worker a slice.", Slices, assign),
        submit_tool(case, ask),
    ]
    prompt = render("plan", case=case, workers=workers)
    return run_loop(Profile("supervisor", render("system"), prompt, tools, turns=PLANNING_TURNS), run)


def _work(case: Case, run: AgentRun, ask: Ask, slices: list[Slice], number: int) -> dict[str, Any]:
    """One worker's entry on the blackboard, which only the supervisor reads."""

    def post(found: Findings) -> Finish:
        evidence = check_citations(ask, found.evidence).true
        return Finish(Findings(findings=found.findings, evidence=evidence).model_dump(), found.findings)

    turns, calls = max(case.pace.converge_turns // len(slices), 1), case.pace.converge_calls // len(slices)
    pace = Pace(converge_turns=turns, converge_calls=calls, finalize_turns=turns - 1, finalize_calls=calls)
    tools = [*investigating_tools(case, ask), Tool(POST, "Write to the blackboard, and end.", Findings, post)]
    prompt = render("worker", case=case, piece=slices[number])
    profile = Profile(
        f"worker {number + 1}", render("system"), prompt, tools, [Convergence(pace, POST)], turns
    )
    ending = run_loop(profile, run)
    found = ending.result if ending.reason is Reason.FINISHED else {"unanswered": ending.reason}
    return {"question": slices[number].question, **found}
