"""The operator of the nightly evaluation."""

from typing import Any

from airflow.sdk import Context
from airflow.sdk.exceptions import AirflowFailException

from testyard.core.actor import SYSTEM
from testyard_airflow.operators import _Operator
from testyard_airflow.yard import yard


class EvaluateOperator(_Operator):
    """Runs the configured cases, and fails if they are past a gate. A retry resumes the same run."""

    kind = "evaluation"

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**{"retries": 2, **kwargs})
        self._runner: Any = None

    def work(self, context: Context) -> int:
        from testyard.evaluation.nightly import faults, nightly_run
        from testyard.evaluation.running import TrialRunner

        run = nightly_run(yard(), self.run_key(context))
        self.subject = run.config.id
        self.log.info("Evaluation %s: %s", self.subject, self.workbench_link)
        self._runner = TrialRunner(
            yard(), SYSTEM, run
        )  # the configuration chose all of it, not who triggered it
        summary = self._runner.finish(lambda done: self.log.info("%s: %s", done.case, done.error or "done"))
        if found := faults(yard(), summary):
            raise AirflowFailException("\n".join(found))
        return run.config.id

    def on_kill(self) -> None:
        if self._runner:
            self._runner.stop()
