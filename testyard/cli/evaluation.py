"""`testyard eval`: measuring the product on recorded cases."""

import typer

from testyard.cli.replay import selection

app = typer.Typer()
group = typer.Typer(help="Measure Testyard on recorded cases.", no_args_is_help=True)
app.add_typer(group, name="eval")
group.command("selection")(selection)
