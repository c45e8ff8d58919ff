"""What `testyard eval` prints."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from testyard.cli.output import note, print_table, say, when

if TYPE_CHECKING:
    from testyard.evaluation.comparing import Change, Comparison
    from testyard.evaluation.records import Cost, Overview, Result, Summary


def note_result(result: Result) -> None:
    judges = f", judge errors: {result.judge_errors}" if result.judge_errors else ""
    note(f"{_trial(result)}: {f'failed ({result.error})' if result.error else 'done'}{judges}")


def print_summary(summary: Summary) -> None:
    config = summary.config
    judges = ", ".join(judge.model for judge in config.judges) or "none"
    say(f"Run {config.id} {config.label}".rstrip(), bold=True)
    say(f"Model: {config.model or 'none'}. Judges: {judges}.")
    say(f"Trials: {summary.done} of {summary.trials} done, {summary.failed} failed.\n")
    columns = 4 if config.repeat > 1 else 2
    rows = ((name, *map(_number, (s.mean, s.minimum, s.deviation))) for name, s in summary.metrics.items())
    print_table(("Metric", "Mean", "Minimum", "Deviation")[:columns], (row[:columns] for row in rows))
    say()
    print_table(
        ("Cost", "Prompt", "Cached", "Uncached", "Completion", "Calls", "Dollars", "Seconds"),
        [("generation", *_cost(summary.generation)), ("judging", *_cost(summary.judging))],
    )
    if summary.agreement:
        print_agreement(summary)
    for result in summary.results:
        if result.error:
            say(f"Failed: {_trial(result)}: {result.error}", colour="red")
        if result.judge_errors:
            say(f"Left out of {_trial(result)} as judge_error: {result.judge_errors}", colour="yellow")


def print_agreement(run: Overview) -> None:
    if (agreement := run.agreement) is None:
        return say("No leaf has both a person's score and a judge's yet.")
    kappa = f", kappa {agreement.kappa:.2f}" if agreement.kappa is not None else ""
    return say(
        f"Judges agree with people {agreement.share:.0%} of the time{kappa}. Leaves: {agreement.leaves}"
    )


def print_runs(runs: Sequence[Overview]) -> None:
    rows = [
        (
            run.config.id,
            when(run.config.started_at),
            run.config.model or "none",
            f"{run.done} of {run.trials}",
            run.failed,
            _number(run.generation.dollars),
            run.config.label,
        )
        for run in runs
    ]
    print_table(("Run", "Started", "Model", "Done", "Failed", "Dollars", "Label"), rows, "No runs yet.")


def print_comparison(found: Comparison) -> None:
    print_table(("Mean", "Baseline", "Candidate", "Change"), map(_change, [*found.quality, *found.cost]))
    say()
    rows = [(case.case, *_change(change)) for case in found.cases for change in case.quality if change.loss]
    print_table(("Case", "Metric", "Baseline", "Candidate", "Change"), rows, "No case's quality changed.")
    say()
    for remark in found.notes:
        say(f"note: {remark}", colour="yellow")
    for failure in found.failures:
        say(failure, colour="red")
    say("Within the gates." if found.passed else "Failed the gates.", bold=True)


def _trial(result: Result) -> str:
    return result.case if result.repeat == 1 else f"{result.case} (repeat {result.repeat})"


def _number(value: float | None) -> str:
    return "unknown" if value is None else f"{value:,.3f}"


def _cost(cost: Cost) -> list[str]:
    counts = (
        cost.prompt_tokens,
        cost.cached_tokens,
        cost.uncached_tokens,
        cost.completion_tokens,
        cost.calls,
    )
    return [*(f"{count:,}" for count in counts), _number(cost.dollars), f"{cost.seconds:,.1f}"]


def _change(change: Change) -> tuple[str, ...]:
    return change.name, _number(change.before), _number(change.after), f"{change.after - change.before:+,.3f}"
