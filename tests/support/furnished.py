"""A yard with one of everything in project `db`, and arguments that name those things.

All that is the project's own business has MARK in it, so a leak can be searched for.
"""

import yaml

from failure_analysis.diagnosis import Verdict
from tests.support.git_project import GitProject
from tests.support.nights import crashed, night, overflowed, passed
from testyard.access.tokens import create_token
from testyard.agent_tasks.tables import sessions
from testyard.batches.states import Step
from testyard.batches.submit import Submission, submit
from testyard.bisection.actions import start_bisection
from testyard.code_tasks.codemaps import CodeQuestion, start_codemap
from testyard.code_tasks.start import CodeTask, start_code_task
from testyard.code_tasks.tables import patches
from testyard.core.actor import SYSTEM, Actor, Role
from testyard.evaluation.planning import RunRequest, create_run
from testyard.evaluation.running import TrialRunner
from testyard.forges.tables import merge_requests
from testyard.machines.overview import list_pools
from testyard.machines.preserving import hold_batch
from testyard.outbox.events import Key, publish
from testyard.outbox.tables import outbox_events
from testyard.pipeline.advance import advance
from testyard.selection.tables import selection_checks
from testyard.triage.clusters import Seen
from testyard.triage.details import show_cluster
from testyard.triage.known_issues import save_known_issue

MARK = "classified"
SUITE = f"{MARK}-suite"
TEST = f"tests.test_db::test_{MARK}"
OWNER = Actor("developer", {"db": Role.MAINTAINER})


def furnish(yard):
    """Returns the arguments by parameter name. The yard needs a model's name, and calls no model."""
    home = yard.settings.home
    repository = GitProject(home / MARK)
    good, _, bad = (repository.commit({"db.py": f"version = {number}"}) for number in range(3))
    place = str(repository.folder)
    suite = {"name": SUITE, "project": "db", "command": "pytest", "reports": ["r.xml"], "repository": place}
    _write(home / "suites/suite.yaml", suite)
    _write(home / "plans/plan.yaml", {"name": f"{MARK}-plan", "suites": [SUITE], "schedule": "0 1 * * *"})

    ran = {"suite": SUITE, "title": SUITE, "repository": place, "spec": suite}
    night(yard, passed(f"test_{MARK}"), commit=good, **ran)
    [cluster] = night(
        yard, crashed(f"test_{MARK}", f"KeyError: {MARK}"), commit=bad, log=f"error: {MARK}\n", **ran
    )
    [other] = night(yard, overflowed("test_dates"), commit=bad, **ran)
    version = _seen(yard, other.id).version
    issue = save_known_issue(
        yard, OWNER, other.id, version, f"https://example.com/{MARK}", MARK, Verdict.TEST_BUG
    )
    list_pools(yard, OWNER)  # the first look at a pool enters its machines
    [waiting] = submit(yard, OWNER, Submission(SUITE)).batch_ids
    advance(yard, waiting, Step.ADMIT)
    hold_batch(yard, OWNER, waiting, f"To look at {MARK}")
    return {
        "project": "db",
        "projects": ["db"],
        "suite": SUITE,
        "plan": f"{MARK}-plan",
        "repository": place,
        "commit": bad,
        "submission_id": 2,
        "batch_id": 2,
        "waiting_batch_id": waiting,
        "cluster_id": cluster.id,
        "clusters": [_seen(yard, cluster.id), _seen(yard, other.id)],
        "outsider_s_cluster": _seen(
            yard, night(yard, crashed("test_page"), project="web", suite="pages")[0].id
        ),
        "issue_id": issue.id,
        "test_id": 1,
        "bisection_id": start_bisection(yard, OWNER, cluster.id).id,
        **_tasks(yard, place, bad),
        **_rows(yard, bad),
        **_evaluation(yard, place, bad),
    }


def _seen(yard, cluster_id):
    return Seen(cluster_id, show_cluster(yard, SYSTEM, cluster_id).cluster.version)


def _tasks(yard, repository, commit):
    code = start_code_task(yard, OWNER, CodeTask(f"Mend {MARK}", suite=SUITE))
    codemap = start_codemap(yard, OWNER, CodeQuestion(f"Where is {MARK}?", repository, "db"))
    results = {
        code.session_id: {"patch": "ZGlmZg==", "title": MARK},
        codemap.session_id: {"question": MARK, "commit": commit, "traces": [{"id": "1", "title": MARK}]},
    }
    with yard.store.write() as conn:
        for session_id, result in results.items():
            conn.execute(sessions.update().filter_by(id=session_id).values(result=result))
        conn.execute(patches.insert(), {**vars(code), "stage": "draft", "start": commit, "created_at": 0})
    return {"task_id": code.task_id, "codemap_id": codemap.task_id}


def _evaluation(yard, repository, commit):
    truth = {"core_regions": [{"path": "db.py", "start": 1, "end": 1}]}
    case = {"repository": repository, "commit": commit, "question": "version", "ground_truth": truth}
    _write(file := yard.settings.home / f"cases/{MARK}.yaml", case | {"rubrics": [{"requirement": MARK}]})
    run = create_run(yard, RunRequest([file], without_a_model=True, project="db"))
    TrialRunner(yard, OWNER, run).finish()
    return {"run_id": 1, "baseline_id": 1, "case_id": MARK, "leaf": "1", "met": True}


def _rows(yard, commit):
    create_token(yard, OWNER, f"{MARK}-token", Role.VIEWER, ["db"])
    texts = dict.fromkeys(("forge", "url", "title", "author", "target_branch"), MARK)
    request = {"number": 1, "project": "db", "from_fork": True, "head": commit, "updated_at": 0}
    with yard.store.write() as conn:
        conn.execute(merge_requests.insert(), {**texts, **request, "stage": "needs_approval"})
        check = {"submission_id": 2, "project": "db", "suite": SUITE, "branch": "main", "last_test_id": 1}
        conn.execute(
            selection_checks.insert(), {**check, "at": yard.store.now(), "commit": commit, "base": commit}
        )
        publish(conn, Key("batch", 2, 1, "batch.finished"), "db", {"title": MARK}, ["webhook:w"])
        conn.execute(outbox_events.update().values(state="dead"))
    return {"request_id": 1, "event_id": 1, "destination": "webhook:w"}


def _write(path, content):
    path.parent.mkdir(exist_ok=True)
    path.write_text(yaml.safe_dump(content))
