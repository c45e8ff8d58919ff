"""One diagnosis, from its case to its ending."""

from diagnosis_agent.diagnose.case import Ask, Case
from diagnosis_agent.diagnose.fork_join import fork_join
from diagnosis_agent.diagnose.phases import Convergence
from diagnosis_agent.diagnose.prompting import render
from diagnosis_agent.diagnose.toolbox import SUBMIT, investigating_tools, submit_tool
from diagnosis_agent.loop import run_loop
from diagnosis_agent.protocol import Ending, Job, Reason
from diagnosis_agent.run import AgentRun
from diagnosis_agent.tools import Profile


def perform(job: Job, run: AgentRun) -> Ending:
    return investigate(Case(**job.input), run, run.request)


def investigate(case: Case, run: AgentRun, ask: Ask) -> Ending:
    if case.workers > 1 and len(case.logs) > 1:
        ending = fork_join(case, run, ask)
    else:
        tools = [*investigating_tools(case, ask), submit_tool(case, ask)]
        hooks = [Convergence(case.pace, SUBMIT)]
        ending = run_loop(Profile("diagnose", render("system"), render("case", case=case), tools, hooks), run)
    if ending.reason is not Reason.FINISHED:
        return ending
    report = ending.result["diagnosis"] | {"model": run.model.name}
    return ending.model_copy(update={"result": {"diagnosis": report}})
