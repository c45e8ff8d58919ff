"""`testyard eval`: measuring the product on recorded cases."""

import signal
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from testyard.cli import scores, session
from testyard.cli.output import AsJson, busy, note, print_json, print_table, say

if TYPE_CHECKING:
    from testyard.evaluation.folders import EvaluationRun

app = typer.Typer()
group = typer.Typer(help="Measure Testyard on recorded cases.", no_args_is_help=True)
app.add_typer(group, name="eval")

Cases = Annotated[list[Path] | None, typer.Argument(help="Files or folders; by default evaluation.cases.")]
HeldOut = Annotated[bool, typer.Option("--held-out", help="Take the held-out cases, and not the others.")]
Named = Annotated[str, typer.Argument(help="A run's number or folder, `latest`, or a baseline's file.")]
Project = Annotated[str | None, typer.Option(help="By default evaluation.project.")]


def selection(
    history: Annotated[Path, typer.Argument(help="JSON lines, a change on each, oldest first; may be .gz.")],
    rankings: Annotated[Path | None, typer.Option(help="Write each change's ranking to this file.")] = None,
    as_json: AsJson = False,
) -> None:
    """Replay a project's history through test selection, and count the failing changes that it catches."""
    from testyard.selection.replay import evaluate

    with busy(f"Replaying {history}"):
        score = evaluate(history, rankings)
    if as_json:
        return print_json(score)
    rows = [(f"{share}%", f"{caught} of {score.failing_changes}") for share, caught in score.caught.items()]
    return print_table(("Tests run", "Failing changes caught"), rows)


@group.command()
def run(
    cases: Cases = None,
    only: Annotated[list[str] | None, typer.Option(help="A case's id; may be repeated.")] = None,
    held_out: HeldOut = False,
    no_model: Annotated[bool, typer.Option("--no-model", help="Measure locate, BM25 and the rules.")] = False,
    judge: Annotated[
        list[str] | None, typer.Option(help="A model that scores rubrics; may be repeated.")
    ] = None,
    workers: Annotated[
        int | None, typer.Option(min=1, max=64, help="Cases at once; 1 keeps their order.")
    ] = None,
    repeat: Annotated[int | None, typer.Option(min=1, max=100, help="Answers to each case.")] = None,
    pods: Annotated[bool | None, typer.Option("--pods/--children", help="Where the agents run.")] = None,
    project: Project = None,
    label: Annotated[str, typer.Option(help="What is being tried.")] = "",
    as_json: AsJson = False,
) -> None:
    """Answer and score the cases on this host. Exits 1 if a case or a judge failed."""
    from testyard.evaluation.planning import RunRequest, create_run

    request = RunRequest(
        cases or (), only or (), held_out, no_model, judge or (), workers, repeat, pods, project, label
    )
    with busy("Checking the cases"):
        planned = create_run(session.local_yard(), request)
    _finish(planned, False, as_json)


@group.command()
def resume(
    run: Annotated[str, typer.Argument(help="The run's number, or `latest`.")] = "latest",
    failed: Annotated[bool, typer.Option("--failed", help="Also try failed cases and judges again.")] = False,
    as_json: AsJson = False,
) -> None:
    """Finish an interrupted run, without paying again for what it has done."""
    from testyard.evaluation.folders import named_run

    _finish(named_run(session.local_yard().settings, run), failed, as_json)


@group.command()
def check(cases: Cases = None, held_out: HeldOut = False, project: Project = None) -> None:
    """Check the cases' files, commits and regions, and run nothing."""
    from testyard.evaluation.planning import RunRequest, check_request

    request = RunRequest(cases or (), held_out=held_out, without_a_model=True, project=project)
    with busy("Checking the cases"):
        _, sound = check_request(session.local_yard(), request)
    say(f"Sound cases: {len(sound)}")


@group.command()
def compare(
    baseline: Named,
    candidate: Named = "latest",
    quality: Annotated[float | None, typer.Option(help="The fall allowed in a metric's mean.")] = None,
    case: Annotated[float | None, typer.Option(help="The fall allowed in one case's metric.")] = None,
    cost: Annotated[float | None, typer.Option(help="The rise allowed in cost, as a share.")] = None,
    latency: Annotated[float | None, typer.Option(help="The rise allowed in time, as a share.")] = None,
    as_json: AsJson = False,
) -> None:
    """Compare two runs or baselines, case by case and offline. Exits 1 if a gate is passed."""
    from testyard.core.sections.evaluation import Gates
    from testyard.core.settings import load_settings
    from testyard.evaluation import comparing
    from testyard.evaluation.folders import find_summary
    from testyard_base.yaml_files import explained

    settings = load_settings()
    given = {"quality": quality, "case": case, "cost": cost, "latency": latency}
    with explained("gates"):
        gates = Gates(**vars(settings.evaluation.gates) | {k: v for k, v in given.items() if v is not None})
    found = comparing.compare(find_summary(settings, baseline), find_summary(settings, candidate), gates)
    (print_json if as_json else scores.print_comparison)(found)
    raise typer.Exit(0 if found.passed else 1)


@group.command()
def save(run: Named, file: Annotated[Path, typer.Argument(help="The baseline to write.")]) -> None:
    """Keep a run's scores and costs as a baseline, to commit."""
    from testyard.core.settings import load_settings
    from testyard.evaluation.files import write_json
    from testyard.evaluation.folders import find_summary
    from testyard_base.errors import BadInput

    if not (summary := find_summary(load_settings(), run)).finished:
        raise BadInput(f"run {summary.config.id} is unfinished; resume it first")
    write_json(file, summary)
    say(f"Saved run {summary.config.id} as {file}")


@group.command("list")
def list_runs(limit: int = 20, as_json: AsJson = False) -> None:
    """List the latest runs."""
    from testyard.evaluation.review import list_evaluations

    (print_json if as_json else scores.print_runs)(session.call(list_evaluations, limit=limit).items)


@group.command()
def show(run: Annotated[int, typer.Argument(help="The run's number.")], as_json: AsJson = False) -> None:
    """Show a run's scores and costs."""
    from testyard.evaluation.review import get_evaluation

    (print_json if as_json else scores.print_summary)(session.call(get_evaluation, run))


@group.command()
def score(
    run: int,
    case: str,
    leaf: Annotated[str, typer.Argument(help="Its place in the rubric, such as 2.1.")],
    score: Annotated[int, typer.Argument(min=0, max=1)],
    repeat: int = 1,
) -> None:
    """Give your own score to a leaf of an answer, to measure the judges against."""
    from testyard.evaluation.review import score_leaf

    scores.print_agreement(session.call(score_leaf, run, case, leaf, bool(score), repeat))


@group.command()
def export(
    folder: Annotated[Path, typer.Argument(help="Gets a folder for each case.")],
    project: Project = None,
    limit: Annotated[int, typer.Option(min=1, help="How many of the latest.")] = 200,
    as_json: AsJson = False,
) -> None:
    """Write the verdicts that people confirmed or corrected as diagnosis cases."""
    from testyard.evaluation.export import export_cases

    yard = session.local_yard()
    project = project or yard.settings.evaluation.project
    exported = export_cases(yard, project, folder, limit)
    if as_json:
        return print_json(exported)
    for reason in exported.skipped:
        note(f"Skipped {reason}")
    return say(f"Cases of project {project} written to {folder}: {len(exported.cases)}")


@group.command()
def regions(
    case: Annotated[Path, typer.Argument(help="JSON with ground_truth.core_regions and optional_regions.")],
    regions: Annotated[Path, typer.Argument(help="What `testyard locate --json` printed.")],
    as_json: AsJson = False,
) -> None:
    """Score predicted regions of code against a case's."""
    from testyard.evaluation.regions import score_files

    found = asdict(score_files(case, regions))
    if as_json:
        return print_json(found)
    return print_table(("Metric", "Score"), ((name, f"{value:.3f}") for name, value in found.items()))


group.command("selection")(selection)


def _finish(run: EvaluationRun, again: bool, as_json: bool) -> None:
    from testyard.evaluation.running import TrialRunner

    runner = TrialRunner(session.local_yard(), session.local_user(), run)
    note(f"Run {run.config.id}, in {run.root}")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        summary = runner.finish(scores.note_result, again=again)
    except KeyboardInterrupt:
        note(f"Interrupted. Go on with: testyard eval resume {run.config.id}")
        raise typer.Exit(128 + signal.SIGINT) from None
    (print_json if as_json else scores.print_summary)(summary)
    raise typer.Exit(1 if summary.failed or summary.judge_errors else 0)
