"""Commands that explain a log file. They need no store and no server."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from testyard.cli.output import AsJson, busy, print_json, say

if TYPE_CHECKING:
    from collections.abc import Sequence

    from diagnosis_agent.model import Model
    from failure_analysis.diagnosis import Diagnosis
    from failure_analysis.logs.lines import Line

app = typer.Typer()

Baseline = Annotated[
    Path | None,
    typer.Option(metavar="LOG", help="The log of a passing run. What it also holds is discounted."),
]


@app.command()
def evidence(
    logs: Annotated[list[str], typer.Argument(metavar="LOG...", help="Logs, plain or gzipped.")],
    lines: Annotated[int, typer.Option(min=1, help="How many lines to show of each log, at most.")] = 30,
    baseline: Baseline = None,
    focus: Annotated[
        list[str] | None,
        typer.Option(metavar="TEXT", help="A test's name or message to look near. Repeatable."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Show the lines of a log that explain its failure, best first."""
    from failure_analysis.logs.evidence import find_evidence

    for log in logs:
        with busy(f"Reading {log}"):
            found = find_evidence(Path(log), lines, baseline=baseline, focus=focus or ())
        if as_json:
            print_json({"log": log, "ranges": [[excerpt.first, excerpt.last] for excerpt in found]})
            continue
        for excerpt in found:
            _show(f"{log}:{excerpt.first}-{excerpt.last}", excerpt.lines)
        if not found:
            say(f"{log} is empty.")


@app.command()
def diagnose(
    logs: Annotated[list[str], typer.Argument(metavar="LOG...", help="The logs of one failed run.")],
    baseline: Baseline = None,
    as_json: AsJson = False,
) -> None:
    """Say why a run failed: by rules or, if TESTYARD_MODEL names a model, by the agent."""
    from failure_analysis.rules import by_rules

    files = {log: Path(log) for log in logs}
    facts = by_rules.Facts(baselines=dict.fromkeys(files, baseline) if baseline else {})
    with busy("Diagnosing"):
        if model := _model():
            from diagnosis_agent.diagnose.standalone import diagnose_with_model

            diagnosis = diagnose_with_model(model, files, facts)
        else:
            diagnosis = by_rules.diagnose(files, facts)
    if as_json:
        print_json(diagnosis)
    else:
        _tell(diagnosis, files)


@app.command()
def timeline(
    logs: Annotated[list[str], typer.Argument(metavar="LOG...", help="Logs of machines that ran together.")],
    lines: Annotated[int, typer.Option(min=1, help="How many lines to take from the end of each log.")] = 200,
    as_json: AsJson = False,
) -> None:
    """Merge the ends of several logs in order of time."""
    from failure_analysis.logs import timeline as merged

    events = merged.timeline({log: Path(log) for log in logs}, lines)
    for event, text in zip(events, _masked([event.line for event in events]), strict=True):
        if as_json:
            print_json({"time": event.time, "log": event.log, "line": event.line.number, "text": text})
        else:
            say(f"{event.log}:{event.line.number}  {text}")


def _model() -> Model | None:
    if not os.environ.get("TESTYARD_MODEL"):
        return None  # without paying for the client's import
    from diagnosis_agent.model import Model

    return Model.from_env()


def _masked(lines: Sequence[Line]) -> list[str]:
    from testyard_base.masking import Masker

    return Masker().mask("\n".join(line.text for line in lines)).split("\n")[: len(lines)]


def _show(title: str, lines: Sequence[Line]) -> None:
    say(title, colour="cyan")
    for line, text in zip(lines, _masked(lines), strict=True):
        say(f"{line.number:>7}  {text}")
    say()


def _tell(diagnosis: Diagnosis, files: dict[str, Path]) -> None:
    from failure_analysis.logs.reading import read_range

    sure = f" (confidence {diagnosis.confidence:.2f})" if diagnosis.confidence else ""
    say(f"{diagnosis.verdict.label.capitalize()}{sure}", bold=True)
    say(f"{diagnosis.summary}\n")
    for cite in diagnosis.evidence:
        title = f"{cite.file}:{cite.first}-{cite.last}  {cite.note}".strip()
        _show(title, read_range(files[cite.file], cite.first, cite.last))
    people = {"the test's owner": diagnosis.needs_test_owner, "the maintainer": diagnosis.needs_maintainer}
    closing = {
        "Missing": diagnosis.missing_evidence,
        "Next": diagnosis.next_steps,
        "Needs a look from": [who for who, needed in people.items() if needed],
    }
    for label, items in closing.items():
        for item in items:
            say(f"{label}: {item}")
    say(f"Model: {diagnosis.model}" if diagnosis.model else "Decided by rules; no model was involved.")
