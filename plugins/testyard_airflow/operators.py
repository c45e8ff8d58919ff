"""Operators for batches and plans. The store is the truth, and XCom carries only ids."""

from abc import abstractmethod
from datetime import timedelta
from typing import Any

from airflow.sdk import BaseOperator, BaseOperatorLink, Context
from airflow.sdk.exceptions import AirflowFailException

from testyard.batches.cancel import cancel_submission
from testyard.batches.patching import parameters_in
from testyard.batches.queries import get_batch, get_submission
from testyard.batches.rerun import rerun_batch
from testyard.batches.retention import expire
from testyard.batches.states import Outcome, Step
from testyard.batches.submit import Submission, submit_plan
from testyard.core.links import Kind, link
from testyard.git.hosts import FetchFailed
from testyard.pipeline.advance import advance, reaches
from testyard.pipeline.dispatch import STOPPED, adopt, is_dispatched, run_ended, stopper, submit_from_run
from testyard_airflow.triggers import BatchTrigger, SubmissionTrigger
from testyard_airflow.yard import actor, yard
from testyard_base.errors import BadInput, Forbidden, NotFound

# A task that fails for good cancels its batches, so no outage of the store may use up its tries.
_PATIENCE: dict[str, Any] = {
    "retries": 1_000_000,
    "retry_delay": timedelta(seconds=5),
    "retry_exponential_backoff": 2,
    "max_retry_delay": timedelta(minutes=5),
}
FOUR_HOURS_OF_TRIES = 55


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
    hopeless: tuple[type[Exception], ...] = (BadInput, Forbidden, NotFound)  # trying again cannot mend these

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
        except self.hopeless as error:
            # A git host that is away at midnight must not cost the night's run.
            if isinstance(error, FetchFailed) and context["ti"].try_number <= FOUR_HOURS_OF_TRIES:
                raise
            raise AirflowFailException(str(error)) from None

    @abstractmethod
    def work(self, context: Context) -> Any: ...

    def run_key(self, context: Context) -> str:
        # The date tells a run from a deleted one that had the same id.
        return f"{self.dag_id}/{context['run_id']}/{context['dag_run'].run_after.isoformat()}"


class _UnderWay(_Operator):
    """Its batches may be running. A suite's file that is being edited can hide their project for a while."""

    hopeless = (NotFound,)

    def await_submission(self, submission_id: int) -> None:
        """Waits, deferred, for its batches, then fails unless all passed."""
        submission = get_submission(yard(), actor(), submission_id)
        if not submission.ended:
            trigger = SubmissionTrigger(submission_id=submission_id, poll=yard().settings.batches.poll)
            self.defer(trigger=trigger, method_name="execute")
        for batch in submission.batches:
            self.log.info("%s: %s %s", batch.title, batch.status, batch.reason)
        if submission.outcome is not Outcome.PASSED:
            where = link(yard().settings, "submission", submission_id)
            raise AirflowFailException(f"Not every batch passed: {where}")


class TakeBatchOperator(_Operator):
    """Adopts the batch that the worker named, or submits the suite that a person chose in the form."""

    def work(self, context: Context) -> int:
        named = context["params"]["batch_id"]
        self.subject = named if is_dispatched(context["run_id"], named) else self._submit(context)
        get_batch(yard(), actor(), self.subject)  # refuses a project that Airflow may not act in
        adopt(yard(), self.subject, self.dag_id, context["run_id"])
        self.log.info("Batch %s: %s", self.subject, self.workbench_link)
        return int(self.subject)

    def _submit(self, context: Context) -> int:
        params = context["params"]
        if params["batch_id"] and not params["suite"]:  # as the form's recent configurations have it
            tests, key = params["tests"] or None, self.run_key(context)
            return rerun_batch(yard(), actor(context), params["batch_id"], tests, key).batch_ids[0]
        if not params["suite"]:
            raise BadInput("choose a suite")
        chosen: dict[str, Any] = {name: params[name] or None for name in ("branch", "commit", "tests")}
        chosen["parameters"] = parameters_in(params["parameters"] or [])
        request = Submission(
            params["suite"], **chosen, priority=params["priority"], key=self.run_key(context)
        )
        return submit_from_run(actor(context), yard(), request, self.dag_id, context["run_id"])


class AdvanceBatchOperator(_UnderWay):
    """Takes the batch up to the step `until`, and is deferred whenever it has to wait."""

    ends_with_the_wait = True

    def __init__(self, *, until: Step, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.until = until

    def work(self, context: Context) -> None:
        self.reach(self.until)

    def reach(self, until: Step) -> None:
        if not reaches(yard(), self.subject, until):
            poll, ends = yard().settings.batches.poll, self.ends_with_the_wait
            trigger = BatchTrigger(batch_id=self.subject, until=str(until), poll=poll, ends_task=ends)
            self.defer(trigger=trigger, method_name="execute")


class VerdictOperator(AdvanceBatchOperator):
    """Sees the batch collected, triaged and diagnosed, then fails unless it passed.

    A run that a person started answers for its whole submission: every shard, matrix cell and retry.
    """

    ends_with_the_wait = False

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**{**kwargs, "until": Step.SETTLE})

    def work(self, context: Context) -> None:
        if not is_dispatched(context["run_id"], self.subject):
            self.reach(Step.FINISHED)  # the other batches may need its machines
            self.await_submission(get_batch(yard(), actor(), self.subject).submission_id)
            return
        super().work(context)
        batch = get_batch(yard(), actor(), self.subject)
        if batch.cancelled_by or batch.outcome is not Outcome.PASSED:
            said = (batch.outcome or "cancelled").replace("_", " ")
            raise AirflowFailException(f"{batch.title}: {said}: {batch.reason}\n{self.workbench_link}")


class ReleaseBatchOperator(_UnderWay):
    """The teardown: settles the batch, or cancels it if the run was stopped before its verdict."""

    def work(self, context: Context) -> None:
        run_ended(yard(), self.subject, context["run_id"])
        batch = advance(yard(), self.subject)
        # Airflow would otherwise call a run that was marked failed while deferred a success.
        if batch.cancelled_by:
            raise AirflowFailException(f"{batch.title} was cancelled by {batch.cancelled_by}")
        whole = not is_dispatched(context["run_id"], self.subject)
        if whole and get_submission(yard(), actor(), batch.submission_id).outcome is not Outcome.PASSED:
            raise AirflowFailException("Not every batch of this run passed")


class SubmitPlanOperator(_Operator):
    kind = "submission"

    def __init__(self, *, plan: str, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.plan = plan

    def work(self, context: Context) -> int:
        self.subject = submit_plan(yard(), actor(context), self.plan, self.run_key(context)).id
        return int(self.subject)


class AwaitSubmissionOperator(_UnderWay):
    kind = "submission"

    def work(self, context: Context) -> None:
        self.await_submission(self.subject)


class WithdrawSubmissionOperator(_UnderWay):
    """The teardown: cancels what is left of a submission whose run was stopped."""

    kind = "submission"

    def work(self, context: Context) -> None:
        if get_submission(yard(), actor(), self.subject).ended:
            return
        who = stopper(yard(), self.dag_id, context["run_id"])
        if cancelled := cancel_submission(yard(), who, self.subject, STOPPED):
            raise AirflowFailException(f"The run was stopped, which cancelled batches {cancelled}")


class ExpireFilesOperator(_Operator):
    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**{"retries": FOUR_HOURS_OF_TRIES, **kwargs})

    def work(self, context: Context) -> None:
        self.log.info("Removed the files of %d batches that are past retention", expire(yard()))
