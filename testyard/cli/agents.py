"""`testyard rediagnose`. Like every task, the run is watched and directed with `testyard task`."""

from typing import Annotated

import typer

from testyard.cli import session
from testyard.cli.output import AsJson, print_json, say

app = typer.Typer()


@app.command()
def rediagnose(
    cluster_id: Annotated[int, typer.Argument(metavar="CLUSTER", min=1, max=2**63 - 1)],
    hint: Annotated[str, typer.Option(help="What you suspect or know.")] = "",
    as_json: AsJson = False,
) -> None:
    """Have the agent diagnose a failure cluster again."""
    from testyard.diagnoses.actions import diagnose_again

    started = session.call(diagnose_again, cluster_id, hint)
    if as_json:
        return print_json(started)
    return say(f"Task {started.task_id} is queued for a worker. See: testyard task watch {started.task_id}")
