"""Reading runs, comparing them, and scoring their leaves."""

from dataclasses import dataclass
from itertools import islice

from pydantic import TypeAdapter

from diagnosis_agent.tools import clip
from testyard.core import audit
from testyard.core.actor import Actor, Role
from testyard.core.paging import Page, check_limit
from testyard.core.yard import Yard
from testyard.evaluation.cases import Case, CodeCase
from testyard.evaluation.comparing import Comparison, compare
from testyard.evaluation.files import read_json, read_record
from testyard.evaluation.folders import EvaluationRun, find_run, runs
from testyard.evaluation.records import Answer, Mark, Overview, Result, Summary, Vote
from testyard.evaluation.regions import RegionDetails
from testyard.evaluation.rubric import Leaf, leaves
from testyard_base.errors import BadInput, NotFound

LOG_BYTES = 200_000


@dataclass(frozen=True)
class JudgedLeaf:
    leaf: Leaf
    votes: list[Vote]
    people: dict[str, int]


@dataclass(frozen=True)
class Trial:
    project: str
    case: Case
    repeats: int
    answer: Answer | None
    result: Result | None
    regions: RegionDetails | None
    leaves: list[JudgedLeaf]
    log: str


def list_evaluations(yard: Yard, actor: Actor, cursor: int | None = None, limit: int = 20) -> Page[Overview]:
    """Evaluation runs, the newest first."""
    actor.require_any()
    check_limit(limit)
    seen = (run for run in runs(yard.settings, cursor) if actor.can(Role.VIEWER, run.config.project))
    found = list(islice(seen, limit + 1))
    overviews = [read_record(run.root / "summary.json", Overview) for run in found[:limit]]
    return Page(overviews, found[limit - 1].config.id if len(found) > limit else None)


def get_evaluation(yard: Yard, actor: Actor, run_id: int) -> Summary:
    """A run's configuration, scores and costs, with each trial's."""
    return _seen(yard, actor, run_id).summary()


def compare_evaluations(yard: Yard, actor: Actor, run_id: int, baseline_id: int) -> Comparison:
    """A run against an earlier one, case by case, under the configured gates."""
    baseline, candidate = (get_evaluation(yard, actor, each) for each in (baseline_id, run_id))
    return compare(baseline, candidate, yard.settings.evaluation.gates)


def get_trial(yard: Yard, actor: Actor, run_id: int, case_id: str, repeat: int = 1) -> Trial:
    """One answer to one case, with all that explains its scores."""
    run = _seen(yard, actor, run_id)
    case, trial = run.case(case_id), run.trial(case_id, repeat)
    votes = trial.votes()
    marks = [mark for mark in run.marks() if (mark.case, mark.repeat) == (case_id, repeat)]
    judged = [
        JudgedLeaf(
            leaf,
            [vote for vote in votes if vote.leaf == leaf.id],
            {mark.person: mark.score for mark in marks if mark.leaf == leaf.id},
        )
        for leaf in _leaves(case)
    ]
    regions = (
        TypeAdapter(RegionDetails).validate_python(read_json(trial.regions))
        if trial.regions.exists()
        else None
    )
    log = clip(trial.log.read_text("utf-8"), LOG_BYTES) if trial.log.exists() else ""
    return Trial(
        run.config.project, case, run.config.repeat, trial.answer(), trial.result(), regions, judged, log
    )


def score_leaf(
    yard: Yard, actor: Actor, run_id: int, case_id: str, leaf: str, met: bool, repeat: int = 1
) -> Overview:
    """Your own score for a leaf of an answer. It measures the judges, and changes no score of the run."""
    run = _seen(yard, actor, run_id)
    actor.require(Role.DEVELOPER, run.config.project)
    known = [each.id for each in _leaves(run.case(case_id))]
    if leaf not in known:
        raise NotFound(f"case {case_id} has no leaf {leaf!r}; it has {', '.join(known) or 'no rubric'}")
    if not ((answer := run.trial(case_id, repeat).answer()) and answer.text):
        raise BadInput(f"case {case_id} has no answer to score")
    run.add_mark(Mark(case=case_id, repeat=repeat, leaf=leaf, person=actor.name, score=int(met)))
    with yard.store.write() as conn:
        subject = f"evaluation:{run_id}"
        audit.record(conn, actor, "evaluation.scored", subject, run.config.project, case=case_id, leaf=leaf)
    return Overview(**dict(run.sum_up()))


def _seen(yard: Yard, actor: Actor, run_id: int) -> EvaluationRun:
    run = find_run(yard.settings, run_id)
    if not actor.can(Role.VIEWER, run.config.project):
        raise NotFound(f"there is no evaluation run {run_id}")
    return run


def _leaves(case: Case) -> list[Leaf]:
    return list(leaves(case.rubrics)) if isinstance(case, CodeCase) else []
