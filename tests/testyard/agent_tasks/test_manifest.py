from dataclasses import replace

from tests.support.diagnoses import queue_diagnosis
from testyard.agent_tasks.leases import claim_attempt, held_attempt
from testyard.agent_tasks.manifest import manifest
from testyard.core.sections.agent import ClusterSettings


def test_a_case_s_own_image_is_given_no_credential(yard):
    claim = claim_attempt(yard, queue_diagnosis(yard).attempt_id)
    attempt = replace(held_attempt(yard, claim), spec={"image": "theirs"})
    cluster = ClusterSettings(
        namespace="agents", model_secret="model", profiles={"default": {"image": "ours"}}
    )

    pod = manifest(yard, cluster, attempt, claim)["spec"]

    containers = [*pod["containers"], *pod.get("initContainers", ())]
    assert {each["image"]: "env" in each for each in containers} == {"ours": True, "theirs": False}
