"""Operators for batches and plans. The store is the truth, and XCom carries only ids."""

from abc import abstractmethod
from datetime import timedelta
from typing import Any

from airflow.sdk import BaseOperator, BaseOperatorLink, Context
from airflow.sdk.exceptions import AirflowFailException

from testyard.batches.cancel import cancel_submission
from testyard.batches.queries import get_batch, get_submission
from testyard.batches.retention import expire
from testyard.batches.states import Outcome, Step
from testyard.batches.submit import Submission, submit_plan
from testyard.core.links import Kind, link
from testyard.git.hosts import FetchFailed
from testyard.pipeline.advance import advance, reaches
from testyard.pipeline.dispatch import adopt, run_ended, submit_from_run
from testyard_airflow.triggers import BatchTrigger, SubmissionTrigger
from testyard_airflow.yard import actor, yard
from testyard_base.errors import BadInput, Forbidden, NotFound

# About four hours, since a task that fails for good cancels its batch.
_PATIENCE: dict[str, Any] = {
    "retries": 55,
    "retry_delay": timedelta(seconds=5),
    "retry_exponential_backoff": 2,
    "max_retry_delay": timedelta(minutes=5),
}


class WorkbenchLink(BaseOperatorLink):
    """The button that leads from a task to its batch or submission in the workbench."""

    name = "Testyard workbench"

    def get_link(self, operator: Any, *, ti_key: Any) -> str:
        """Asked in the task's own process when it ends or defers, so the operator knows its subject."""
        return str(getattr(operator, "workbench_link", ""))


class _Operator(BaseOperator):
    """Every step is idempotent, so a task that dies with its host is simply tried again."""

    operator_extra_links = (WorkbenchLink(),)
    template_fields = ("subject",)
    ui_color = "#d7ecf5"
    kind: Kind = "batch"

    def __init__(self, *, subject: Any = None, **kwargs: Any) -> None:
        super().__init__(**_PATIENCE | kwargs)
        self.subject = subject

    @property
    def workbench_link(self) -> str:
        return link(yard().settings, self.kind, self.subject) if isinstance(self.subject, int) else ""

    def execute(self, context: Context, event: object = None) -> Any:
        yard()  # a store that is down, or a configuration that is being edited, is worth another try
        try:
            return self.work(context)
        except FetchFailed:
            raise  # or a git host that is away at midnight would cost the night's run
        except (BadInput, Forbidden, NotFound) as error:
            raise AirflowFailException(str(error)) from None  # trying again cannot mend these

    @abstractmethod
    def work(self, context: Context) -> Any: ...

    def run_key(self, context: Context) -> str:
        # The date tells a run from a deleted one that had the same id.
        return f"{self.dag_id}/{context['run_id']}/{context['dag_run'].run_after.isoformat()}"


class TakeBatchOperator(_Operator):
    """Adopts the batch that the worker named, or submits the suite that a person chose in the form."""

    def work(self, context: Context) -> int:
        params = context["params"]
        self.subject = params["batch_id"] or self._submit(context)
        get_batch(yard(), actor(), self.subject)  # refuses a project that Airflow may not act in
        adopt(yard(), self.subject, self.dag_id, context["run_id"])
        self.log.info("Batch %s: %s", self.subject, self.workbench_link)
        return int(self.subject)

    def _submit(self, context: Context) -> int:
        params = context["params"]
        if not params["suite"]:
            raise BadInput("choose a suite")
        chosen: dict[str, Any] = {name: params[name] or None for name in ("branch", "commit", "tests")}
        request = Submission(
            params["suite"], **chosen, priority=params["priority"], key=self.run_key(context)
        )
        return submit_from_run(actor(), yard(), request, self.dag_id, context["run_id"])


class AdvanceBatchOperator(_Operator):
    """Takes the batch up to the step `until`, and is deferred whenever it has to wait."""

    ends_with_the_wait = True

    def __init__(self, *, until: Step, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.until = until

    def work(self, context: Context) -> None:
        if not reaches(yard(), self.subject, self.until):
            poll, ends = yard().settings.batches.poll, self.ends_with_the_wait
            trigger = BatchTrigger(batch_id=self.subject, until=str(self.until), poll=poll, ends_task=ends)
            self.defer(trigger=trigger, method_name="execute")


class VerdictOperator(AdvanceBatchOperator):
    """Sees the batch collected, triaged and diagnosed, then fails unless it passed."""

    ends_with_the_wait = False

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**{**kwargs, "until": Step.SETTLE})

    def work(self, context: Context) -> None:
        super().work(context)
        batch = get_batch(yard(), actor(), self.subject)
        if batch.cancelled_by or batch.outcome is not Outcome.PASSED:
            said = (batch.outcome or "cancelled").replace("_", " ")
            raise AirflowFailException(f"{batch.title}: {said}: {batch.reason}\n{self.workbench_link}")


class ReleaseBatchOperator(_Operator):
    """The teardown: settles the batch, or cancels it if the run was stopped before its verdict."""

    def work(self, context: Context) -> None:
        run_ended(yard(), self.subject, context["run_id"])
        batch = advance(yard(), self.subject)
        if batch.cancelled_by:
            # Airflow would otherwise call a run that was marked failed while deferred a success.
            raise AirflowFailException(f"{batch.title} was cancelled by {batch.cancelled_by}")


class SubmitPlanOperator(_Operator):
    kind = "submission"

    def __init__(self, *, plan: str, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.plan = plan

    def work(self, context: Context) -> int:
        self.subject = submit_plan(yard(), actor(), self.plan, self.run_key(context)).id
        return int(self.subject)


class AwaitSubmissionOperator(_Operator):
    """Waits, deferred, for a submission's batches, then fails unless all passed."""

    kind = "submission"

    def work(self, context: Context) -> None:
        submission = get_submission(yard(), actor(), self.subject)
        if not submission.ended:
            trigger = SubmissionTrigger(submission_id=self.subject, poll=yard().settings.batches.poll)
            self.defer(trigger=trigger, method_name="execute")
        for batch in submission.batches:
            self.log.info("%s: %s %s", batch.title, batch.status, batch.reason)
        if submission.outcome is not Outcome.PASSED:
            raise AirflowFailException(f"Not every batch passed: {self.workbench_link}")


class WithdrawSubmissionOperator(_Operator):
    """The teardown: cancels what is left of a submission whose run was stopped."""

    kind = "submission"

    def work(self, context: Context) -> None:
        if cancelled := cancel_submission(yard(), actor(), self.subject, "its run was stopped in Airflow"):
            raise AirflowFailException(f"The run was stopped, which cancelled batches {cancelled}")


class ExpireFilesOperator(_Operator):
    def work(self, context: Context) -> None:
        self.log.info("Removed the files of %d batches that are past retention", expire(yard()))
