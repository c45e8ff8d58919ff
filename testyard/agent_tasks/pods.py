"""The attempts' pods as the cluster sees them: why one ended, and which are orphans."""

import os
import signal
from typing import Any

from kubernetes import client, config
from sqlalchemy import select

from diagnosis_agent.bridge import GRACE_SECONDS
from diagnosis_agent.protocol import Ending, Reason
from testyard.agent_tasks.attempt import load_attempt
from testyard.agent_tasks.leases import Claim, give_up, is_held
from testyard.agent_tasks.manifest import ATTEMPT_LABEL, YARD_LABEL, pod_name, yard_label
from testyard.agent_tasks.states import State
from testyard.agent_tasks.tables import attempts
from testyard.core.sections.agent import ClusterSettings
from testyard.core.store import clock
from testyard.core.yard import Yard

REQUEST_SECONDS = 20
IMAGE_FAULTS = ("ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull", "StartError")
INTERRUPTED = (128 + signal.SIGKILL, 128 + signal.SIGTERM, os.EX_TEMPFAIL)


class Pods:
    def __init__(self, yard: Yard, cluster: ClusterSettings) -> None:
        self._yard, self._cluster = yard, cluster
        self.kubeconfig = str(yard.settings.path(cluster.kubeconfig)) if cluster.kubeconfig else None
        configuration = client.Configuration()
        loader: Any = config  # the package is typed, but for these functions
        if self.kubeconfig:
            loader.load_kube_config(self.kubeconfig, cluster.context, configuration, persist_config=False)
        else:
            loader.load_incluster_config(configuration)
        self._api: Any = client.CoreV1Api(client.ApiClient(configuration))

    def find(self, attempt_id: int) -> Any | None:
        return next(iter(self._list(f"{ATTEMPT_LABEL}={attempt_id}")), None)

    def delete(self, attempt_id: int) -> None:
        name = pod_name(self._yard, self._cluster, attempt_id)
        try:
            self._api.delete_namespaced_pod(name, self._cluster.namespace, _request_timeout=REQUEST_SECONDS)
        except client.ApiException as error:
            if error.status != 404:
                raise

    def delete_orphans(self) -> None:
        # Pods first: an attempt is running before it has one, so a new pod is never taken for an orphan.
        with_pods = {int(pod.metadata.labels[ATTEMPT_LABEL]) for pod in self._list(ATTEMPT_LABEL)}
        with self._yard.store.read() as conn:
            running = set(conn.scalars(select(attempts.c.id).where(attempts.c.state == State.RUNNING)))
        for attempt_id in with_pods - running:
            self.delete(attempt_id)

    def enforce_stop(self, claim: Claim) -> None:
        """A running agent stops by itself. One whose pod has not started, or that does not listen, cannot."""
        with self._yard.store.read() as conn:
            asked_at = load_attempt(conn, claim.attempt_id).stop_requested_at
            if asked_at is None or not is_held(conn, claim):
                return
            overdue = clock(conn) > asked_at + 2 * GRACE_SECONDS
        pod = self.find(claim.attempt_id)
        if pod and (overdue or pod.status.phase == "Pending"):
            give_up(self._yard, claim, Ending(reason=Reason.STOPPED, summary="Stopped on request."))
            self.delete(claim.attempt_id)

    def _list(self, selector: str) -> list[Any]:
        ours = f"{YARD_LABEL}={yard_label(self._yard, self._cluster)},{selector}"
        namespace = self._cluster.namespace
        found = self._api.list_namespaced_pod(
            namespace, label_selector=ours, _request_timeout=REQUEST_SECONDS
        )
        return list(found.items)


def why_it_ended(pod: Any | None) -> Ending:
    """For a pod that stored no ending. Only what another try might escape is `LOST`."""
    if pod is None or pod.metadata.deletion_timestamp:
        return Ending(reason=Reason.LOST, summary="Its pod was deleted.")
    if pod.status.reason == "DeadlineExceeded":
        return Ending(reason=Reason.TIME_LIMIT, summary="Its pod reached its deadline.")
    if pod.status.reason:  # evicted, preempted, or its node shut down
        return Ending(reason=Reason.LOST, summary=f"Its pod ended: {pod.status.reason}. {pod.status.message}")
    for condition in pod.status.conditions or ():
        if condition.type == "PodScheduled" and condition.status == "False":
            return Ending(reason=Reason.UNSCHEDULABLE, summary=f"No node takes its pod: {condition.message}")
    for status in pod.status.init_container_statuses or ():
        state = status.state.terminated or status.state.waiting
        if state and state.reason != "Completed":
            return _container_ending(pod.spec.init_containers[0], state, bool(status.state.terminated))
    for status in pod.status.container_statuses or ():
        if state := status.state.terminated or status.state.waiting:
            return _container_ending(pod.spec.containers[0], state, bool(status.state.terminated))
    return Ending(reason=Reason.LOST, summary=f"Its supervisor lost track of its pod ({pod.status.phase}).")


def _container_ending(container: Any, state: Any, terminated: bool) -> Ending:
    said = (state.message or state.reason or "").strip()
    if state.reason == "OOMKilled":
        limit = container.resources.limits["memory"]
        summary = f"Its pod passed its memory limit of {limit}; raise `memory` in the pod's profile."
        return Ending(reason=Reason.OUT_OF_MEMORY, summary=summary)
    if state.reason in IMAGE_FAULTS:
        return Ending(reason=Reason.BAD_IMAGE, summary=f"The image {container.image} cannot be run: {said}")
    if not terminated:
        return Ending(reason=Reason.NOT_STARTED, summary=f"Its pod did not start: {said}")
    reason = Reason.LOST if state.exit_code in INTERRUPTED else Reason.CRASHED
    return Ending(
        reason=reason, summary=f"Its pod exited with status {state.exit_code} and no report: {said}"
    )
