"""`testyard eval selection`."""

from pathlib import Path
from typing import Annotated

import typer

from testyard.cli.output import AsJson, busy, print_json, print_table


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
