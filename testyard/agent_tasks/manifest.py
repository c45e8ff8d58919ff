"""The pod of an attempt. It gets its token and the model's key, and no other credential."""

import hashlib
import math
from typing import Any

from diagnosis_agent.bridge import GRACE_SECONDS, OUTAGE_SECONDS
from diagnosis_agent.model_settings import model_environment
from diagnosis_agent.pod import TOKEN_VARIABLE, URL_VARIABLE
from testyard.agent_tasks.attempt import Attempt
from testyard.agent_tasks.leases import Claim
from testyard.core.sections.agent import ClusterSettings, PodProfile
from testyard.core.yard import Yard
from testyard_base.errors import BadInput

YARD_LABEL = "testyard/yard"
ATTEMPT_LABEL = "testyard/attempt"
USER = 10001
WORKSPACE = "/workspace"
MODEL_KEY = "OPENAI_API_KEY"


def yard_label(yard: Yard, cluster: ClusterSettings) -> str:
    """Tells apart installations that share a namespace, so that none deletes another's pods."""
    return hashlib.sha256(_api_url(yard, cluster).encode()).hexdigest()[:8]


def pod_name(yard: Yard, cluster: ClusterSettings, attempt_id: int) -> str:
    return f"testyard-{yard_label(yard, cluster)}-attempt-{attempt_id}"


def manifest(yard: Yard, cluster: ClusterSettings, attempt: Attempt, claim: Claim) -> dict[str, Any]:
    profile = _profile(cluster, attempt)
    resources = {"cpu": profile.cpu, "memory": profile.memory, "ephemeral-storage": profile.disk}
    container: dict[str, Any] = {
        "name": "base",  # the container that KubernetesPodOperator follows
        "image": profile.image,
        "env": _environment(yard, cluster, claim),
        "resources": {"requests": resources, "limits": resources},
        "volumeMounts": [{"name": "scratch", "mountPath": "/tmp"}],
        "securityContext": {
            "readOnlyRootFilesystem": True,
            "allowPrivilegeEscalation": False,
            "capabilities": {"drop": ["ALL"]},
        },
    }
    identity = {"runAsNonRoot": True, "runAsUser": USER, "runAsGroup": USER, "fsGroup": USER}
    seconds = cluster.start_within + attempt.limits.seconds + GRACE_SECONDS + OUTAGE_SECONDS
    spec: dict[str, Any] = {
        "containers": [container],
        "activeDeadlineSeconds": math.ceil(seconds),
        "terminationGracePeriodSeconds": 5,
        "automountServiceAccountToken": False,
        "enableServiceLinks": False,
        "securityContext": {**identity, "seccompProfile": _seccomp(profile, attempt)},
        "volumes": [{"name": "scratch", "emptyDir": {"sizeLimit": profile.disk}}],
        "nodeSelector": profile.node_selector,
        "tolerations": [toleration.model_dump(exclude_none=True) for toleration in profile.tolerations],
        "imagePullSecrets": [{"name": profile.pull_secret}] if profile.pull_secret else [],
    }
    if image := attempt.spec.get("image"):  # only an evaluation's case names one
        spec["initContainers"] = [_handing_over(image, container)]
        spec["volumes"].append({"name": "workspace", "emptyDir": {"sizeLimit": profile.disk}})
        container["volumeMounts"].append({"name": "workspace", "mountPath": WORKSPACE, "readOnly": True})
    labels = {YARD_LABEL: yard_label(yard, cluster), ATTEMPT_LABEL: str(attempt.id)}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": {"labels": labels}, "spec": spec}


def _handing_over(image: str, agent: dict[str, Any]) -> dict[str, Any]:
    """A case's image only hands over its checkout. It has no credential, and ends before the agent starts."""
    return {
        "name": "workspace",
        "image": image,
        "command": ["cp", "-RP", f"{WORKSPACE}/.", "/handed-over"],
        "resources": agent["resources"],
        "volumeMounts": [{"name": "workspace", "mountPath": "/handed-over"}],
        "securityContext": agent["securityContext"],
        "terminationMessagePolicy": "FallbackToLogsOnError",
    }


def _profile(cluster: ClusterSettings, attempt: Attempt) -> PodProfile:
    name = attempt.pod_profile or (attempt.kind if attempt.kind in cluster.profiles else "default")
    if name not in cluster.profiles:
        raise BadInput(f"agent.cluster.profiles has no {name!r}; it has {', '.join(cluster.profiles)}")
    return cluster.profiles[name]


def _seccomp(profile: PodProfile, attempt: Attempt) -> dict[str, str]:
    if profile.seccomp:
        return {"type": "Localhost", "localhostProfile": profile.seccomp}
    # The runtime's default forbids user namespaces, from which a code task's sandbox is made.
    return {"type": "Unconfined" if attempt.kind == "code" else "RuntimeDefault"}


def _environment(yard: Yard, cluster: ClusterSettings, claim: Claim) -> list[dict[str, Any]]:
    url = f"{_api_url(yard, cluster)}/api/v1/runner/attempts/{claim.attempt_id}/"
    plain = {**model_environment(), URL_VARIABLE: url, TOKEN_VARIABLE: claim.token}
    # Whoever can list pods reads their specs, so the lasting key comes only from a Secret.
    env: list[dict[str, Any]] = [{"name": k, "value": v} for k, v in plain.items() if k != MODEL_KEY]
    if cluster.model_secret:
        reference = {"secretKeyRef": {"name": cluster.model_secret, "key": MODEL_KEY}}
        env.append({"name": MODEL_KEY, "valueFrom": reference})
    return env


def _api_url(yard: Yard, cluster: ClusterSettings) -> str:
    return (cluster.api_url or yard.settings.api_url).rstrip("/")
