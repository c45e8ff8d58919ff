"""Testyard, and not the model, says whether the work is done."""

from pathlib import Path

from pydantic import BaseModel, Field

from diagnosis_agent.code.contract import CodeInput, CodeResult, Ran
from diagnosis_agent.code.sandbox import CodeSandbox
from diagnosis_agent.code.workspace import Workspace, unpack
from diagnosis_agent.run import AgentRun
from diagnosis_agent.tools import Finish, Refusal
from testyard_base.errors import AgentError

_NOT_RUN = (126, 127)  # the shell could not start the command


class Done(BaseModel):
    title: str = Field(description="The pull request's title, for the whole task")
    description: str = Field(max_length=10_000, description="What changed and why, for a reviewer")


class Proof:
    """Each check runs on a fresh checkout, so that nothing outside the patch can make it pass."""

    def __init__(self, task: CodeInput, checkout: Path, sandbox: CodeSandbox, run: AgentRun) -> None:
        self._task, self._checkout, self._sandbox, self._run = task, checkout, sandbox, run
        self.before = task.before

    def establish(self) -> None:
        """Runs the check on the untouched code, before any token is spent."""
        if self.before is None:
            self._run.report("checking")
            self.before = self._run.call(lambda: self._check(b"", "before"), float("inf"))
        if self.before is None or not self._task.must_fail_before:
            return
        if self.before.passed:
            raise AgentError("The check passes without any change, so it cannot prove a fix.")
        if self.before.status in _NOT_RUN:
            raise AgentError(f"The check does not run in the sandbox: {self.before.render()}")

    def finish(self, workspace: Workspace, done: Done) -> Finish:
        patch = workspace.patch().data
        after = self._check(patch, "after")
        if after is not None and not after.passed:
            raise Refusal(f"Not done: the check fails on a fresh checkout with your patch.\n{after.render()}")
        result = CodeResult(patch=patch, before=self.before, after=after, **done.model_dump())
        return Finish(result.model_dump(mode="json"), f"{done.title}\n\n{done.description}")

    def _check(self, patch: bytes, when: str) -> Ran | None:
        if self._task.check is None:
            return None
        fresh = Workspace(unpack(self._checkout), self._sandbox)
        try:
            fresh.apply(patch)
            ran = fresh.run(self._task.check, self._task.check_seconds)
        finally:
            fresh.remove()
        title = f"The check {'passes' if ran.passed else 'fails'} {when} the patch"
        self._run.trace("test", title, ran.render(), command=self._task.check, passed=ran.passed)
        return ran
