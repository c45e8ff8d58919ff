"""The root of the command, and the one place where users' errors become exit status 2."""

import sys
from importlib import import_module
from importlib.util import find_spec

import typer

from diagnosis_agent.errors import AgentError
from machine_pool.errors import PoolError
from testyard.errors import YardError

COMMAND_MODULES = (
    "stack", "batches", "triage", "evidence", "pool", "agents", "changes", "code", "evaluation", "access",
    "transfer",
)  # fmt: skip

app = typer.Typer(
    help="Run regression suites on scarce machines, and find out why they failed.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,  # rich would double the time that --help takes
    pretty_exceptions_enable=False,
)
for name in COMMAND_MODULES:
    if find_spec(f"testyard.cli.{name}"):
        app.add_typer(import_module(f"testyard.cli.{name}").app)


def main() -> None:
    try:
        app(prog_name="testyard")
    except (YardError, PoolError, AgentError) as error:
        print(f"testyard: {error}", file=sys.stderr)
        sys.exit(2)
    except OSError as error:  # a full disk, say, or a folder that this user may not enter
        where = f"{error.filename}: " if error.filename else ""
        print(f"testyard: {where}{error.strerror or error}", file=sys.stderr)
        sys.exit(2)
