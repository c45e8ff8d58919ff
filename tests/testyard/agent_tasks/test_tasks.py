import pytest

from tests.support.diagnoses import queue_diagnosis, session_of
from tests.support.nights import DEVELOPER, crashed, night
from testyard.agent_tasks.actions import follow_up, share_task, steer_task, stop_task
from testyard.agent_tasks.attempt import load_attempt
from testyard.agent_tasks.leases import claim_attempt
from testyard.agent_tasks.queries import get_task, list_tasks, list_traces
from testyard.agent_tasks.states import Visibility
from testyard.core.actor import Actor, Role
from testyard.diagnoses.actions import diagnose_again
from testyard_base.errors import BadInput, Conflict, Forbidden, NotFound

COLLEAGUE = Actor("colleague", {"db": Role.DEVELOPER})
MAINTAINER = Actor("maintainer", {"db": Role.MAINTAINER})
VIEWER = Actor("viewer", {"db": Role.VIEWER})
OUTSIDER = Actor("outsider", {"web": Role.MAINTAINER})
EVERYONE = (DEVELOPER, COLLEAGUE, MAINTAINER, VIEWER, OUTSIDER)


def who_sees(yard):
    return [actor.name for actor in EVERYONE if list_tasks(yard, actor).items]


def test_a_private_task_exists_only_for_its_people(any_yard):
    task_id = queue_diagnosis(any_yard, DEVELOPER).task_id
    assert who_sees(any_yard) == ["dev", "colleague", "maintainer", "viewer"]
    share_task(any_yard, DEVELOPER, task_id, Visibility.PRIVATE)
    assert who_sees(any_yard) == ["dev", "maintainer"]
    for use_case in (get_task, list_traces, stop_task):
        with pytest.raises(NotFound):
            use_case(any_yard, COLLEAGUE, task_id)
    share_task(any_yard, DEVELOPER, task_id, people=["colleague", "outsider"])
    assert who_sees(any_yard) == ["dev", "colleague", "maintainer"]


def test_only_the_owner_collaborators_and_maintainers_direct_a_task(yard):
    task_id = queue_diagnosis(yard, DEVELOPER).task_id
    for actor in (COLLEAGUE, VIEWER):
        with pytest.raises(Forbidden):
            steer_task(yard, actor, task_id, "Go left.")
    share_task(yard, DEVELOPER, task_id, people=["colleague", "viewer"])
    for actor in (DEVELOPER, COLLEAGUE, MAINTAINER):
        steer_task(yard, actor, task_id, actor.name)
    assert session_of(yard, task_id).steering == ["dev", "colleague", "maintainer"]
    assert not get_task(yard, VIEWER, task_id).may_direct
    with pytest.raises(Forbidden):
        share_task(yard, COLLEAGUE, task_id, people=[])


def test_a_follow_up_needs_an_ended_task_and_remembers_it(yard):
    first = queue_diagnosis(yard, DEVELOPER, request="Look at the pager.")
    with pytest.raises(Conflict, match="still pending"):
        follow_up(yard, DEVELOPER, first.task_id, "More.")
    stop_task(yard, DEVELOPER, first.task_id, version=1)
    assert claim_attempt(yard, first.attempt_id) is None
    with pytest.raises(Conflict, match="has ended"):
        steer_task(yard, DEVELOPER, first.task_id, "Too late.")
    second = follow_up(yard, DEVELOPER, first.task_id, "Now the cache.")
    with yard.store.read() as conn:
        attempt = load_attempt(conn, second.attempt_id)
    assert (attempt.request, attempt.earlier[0].request) == ("Now the cache.", "Look at the pager.")
    with pytest.raises(Conflict, match="changed"):  # a stale page must not stop the new session
        stop_task(yard, DEVELOPER, first.task_id, version=1)


def test_a_new_diagnosis_needs_a_developer_and_a_model(yard, cli):
    (cluster,) = night(yard, crashed("test_read"))
    with pytest.raises(Forbidden):
        diagnose_again(yard, VIEWER, cluster.id)
    with pytest.raises(BadInput, match="TESTYARD_MODEL"):
        diagnose_again(yard, DEVELOPER, cluster.id)
    assert (
        cli("rediagnose", cluster.id, "--hint", "It began on Monday.", TESTYARD_MODEL="any").returncode == 0
    )
    (task,) = list_tasks(yard, VIEWER, cluster_id=cluster.id).items
    assert session_of(yard, task.id).request == "It began on Monday."
