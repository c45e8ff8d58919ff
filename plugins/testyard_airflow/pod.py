"""The operator that carries out one attempt of the agent."""

from typing import Any

from airflow.providers.cncf.kubernetes.operators.pod import KubernetesPodOperator
from airflow.sdk import Context
from airflow.sdk.exceptions import AirflowFailException, AirflowSkipException

from diagnosis_agent.protocol import Ending, Reason
from testyard.agent_tasks.attempt import load_attempt
from testyard.agent_tasks.leases import Claim, claim_attempt, give_up, held_attempt
from testyard.agent_tasks.local import run_claimed
from testyard.agent_tasks.manifest import manifest, pod_name
from testyard.agent_tasks.pods import Pods, why_it_ended
from testyard.agent_tasks.states import State
from testyard.agent_tasks.supervision import supervising
from testyard.core.concurrency import repeating
from testyard.core.sections.agent import ClusterSettings
from testyard.core.yard import Yard
from testyard.installation import open_yard


class AgentRunOperator(KubernetesPodOperator):
    """Runs the attempt that the run's conf names: in a pod, or with no cluster configured as a child process.

    It is never deferred, since it holds the lease, and never retried, since the reconciler does that.
    Nothing travels by XCom: only an ending in the store counts.
    """

    def __init__(self, **kwargs: Any) -> None:
        fixed: dict[str, Any] = {
            "retries": 0,
            "deferrable": False,
            "durable": False,
            "do_xcom_push": False,
            "kubernetes_conn_id": None,
            "random_name_suffix": False,
            "log_pod_spec_on_failure": False,  # it holds the attempt's token
            "termination_message_policy": "FallbackToLogsOnError",
            "startup_check_interval_seconds": 1,
        }
        super().__init__(**(kwargs | fixed))

    def execute(self, context: Context) -> None:
        yard, attempt_id = open_yard(), int((context["dag_run"].conf or {})["attempt_id"])
        if (claim := claim_attempt(yard, attempt_id)) is None:
            raise AirflowSkipException(f"Attempt {attempt_id} was stopped, or is another run's.")
        if cluster := yard.settings.agent.cluster:
            self._run_pod(yard, cluster, claim, context)
        else:
            run_claimed(yard, claim)
        with yard.store.read() as conn:
            attempt = load_attempt(conn, attempt_id)
        if attempt.state not in (State.SUCCEEDED, State.STOPPED):
            raise AirflowFailException(
                f"Attempt {attempt_id} did not succeed; task {attempt.task_id} says why."
            )

    def _run_pod(self, yard: Yard, cluster: ClusterSettings, claim: Claim, context: Context) -> None:
        self._ending: Ending | None = None
        try:
            self._pods, self._attempt_id = Pods(yard, cluster), claim.attempt_id
            attempt = held_attempt(yard, claim)
            self.pod_template_dict = manifest(yard, cluster, attempt, claim)
            self.name, self.namespace = pod_name(yard, cluster, attempt.id), cluster.namespace
            self.config_file, self.cluster_context = self._pods.kubeconfig, cluster.context
            self.in_cluster = self.config_file is None
            self.startup_timeout_seconds = self.schedule_timeout_seconds = round(cluster.start_within)
            with supervising(yard, claim, attempt), repeating(lambda: self._pods.enforce_stop(claim), 1):
                super().execute(context)
        except Exception as error:
            self.log.warning("The pod did not end well: %s", error)
            summary = f"Its pod could not be made: {getattr(error, 'body', None) or error}"
            self._ending = self._ending or Ending(reason=Reason.NOT_STARTED, summary=summary)
        give_up(yard, claim, self._ending or why_it_ended(None))

    def cleanup(self, pod: Any, remote_pod: Any, *args: Any, **kwargs: Any) -> None:
        """Reads the pod's last status, which says why it ended, before the base class deletes it."""
        if self.pod is not None:
            self._ending = Ending(reason=Reason.LOST, summary="The cluster stopped answering.")
            self._ending = why_it_ended(self._pods.find(self._attempt_id))
        super().cleanup(pod, remote_pod, *args, **kwargs)
