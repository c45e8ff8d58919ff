"""The root of the command, and the one place where users' errors become exit status 2."""

import atexit
import gc
import os
import re
import sys
from typing import Annotated, NoReturn

import typer

from testyard.cli import (
    access,
    agents,
    batches,
    changes,
    code,
    comparing,
    evaluation,
    evidence,
    pool,
    stack,
    transfer,
    triage,
)
from testyard_base.errors import YardError, in_brief

app = typer.Typer(
    help="Run regression suites on scarce machines, and find out why they failed.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,  # rich would double the time that --help takes
    pretty_exceptions_enable=False,
)
for module in (
    stack,
    batches,
    triage,
    comparing,
    evidence,
    pool,
    agents,
    changes,
    code,
    evaluation,
    access,
    transfer,
):
    app.add_typer(module.app)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"testyard {version('testyard')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the release.")
    ] = False,
) -> None:
    pass


def main() -> None:
    # The rankers' matrices are small: a pool of threads would spend more time starting than working.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Searching the imported libraries for garbage at exit would add a third to a short `testyard run`.
    atexit.register(gc.freeze)
    try:
        app(prog_name="testyard")
    except YardError as error:
        _refuse(str(error))
    except OverflowError as error:
        _refuse(f"a number is too large ({error})")
    except OSError as error:  # a full disk, say, or a folder that this user may not enter
        _refuse(f"{error.filename}: {error.strerror}" if error.filename else str(error.strerror or error))
    except Exception as error:
        from testyard.core.outages import outage_in

        if outage := outage_in(error):
            _refuse(outage)
        if any(re.search(r"[\ud800-\udfff]", word) for word in sys.argv) and _is_about_encoding(error):
            _refuse("an argument is not valid UTF-8")
        raise


def _is_about_encoding(error: BaseException | None) -> bool:
    return error is not None and (isinstance(error, UnicodeError) or _is_about_encoding(error.__cause__))


def _refuse(cause: str) -> NoReturn:
    print(f"testyard: {in_brief(cause)}", file=sys.stderr)
    sys.exit(2)
