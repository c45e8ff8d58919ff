"""Commands that move files: results in from other CI systems, and artifacts out."""

import shutil
from pathlib import Path
from typing import Annotated

import typer

from testyard.cli import session
from testyard.cli.output import AsJson, busy, print_json, say
from testyard.errors import BadInput

app = typer.Typer()


@app.command()
def upload(
    reports: Annotated[
        list[Path], typer.Argument(exists=True, dir_okay=False, help="JUnit, TAP or Go JSON.")
    ],
    suite: Annotated[str, typer.Option(help="A name for these tests; it need not be configured.")],
    project: str = "default",
    branch: str | None = None,
    commit: str | None = None,
    owner: str | None = None,
    configuration: Annotated[str, typer.Option(help="Tells matrix cells apart.")] = "",
    logs: Annotated[list[Path] | None, typer.Option("--log", exists=True, dir_okay=False)] = None,
    key: Annotated[str | None, typer.Option(help="A repeat with this key stores nothing twice.")] = None,
    as_json: AsJson = False,
) -> None:
    """Store and cluster the results of another CI system."""
    from testyard.uploads.files import SentFile
    from testyard.uploads.upload import Upload, upload_results
    from testyard.yaml_files import explained

    with explained("upload"):
        about = Upload(
            suite=suite,
            project=project,
            branch=branch,
            commit=commit,
            owner=owner,
            configuration=configuration,
        )
    sent_reports, sent_logs = (
        [SentFile(str(path), path) for path in paths] for paths in (reports, logs or [])
    )
    with busy("Uploading"):
        if session.is_remote():
            batch = session.server().upload(about, sent_reports, sent_logs, key)
        else:
            batch = session.call(upload_results, about, sent_reports, sent_logs, key)
    if as_json:
        return print_json(batch)
    return say(f"Batch {batch.id}: {batch.status}. {batch.reason}".strip())


@app.command()
def download(
    batch: int,
    name: Annotated[str, typer.Argument(help="As `testyard batch show` lists it.")],
    to: Annotated[Path | None, typer.Option(help="By default its base name, which must be free.")] = None,
) -> None:
    """Save one of a batch's logs or artifacts."""
    from testyard.batches.files import get_file

    file = session.call(get_file, batch, name)
    target = to or Path(Path(name).name)
    if not to and target.exists():
        raise BadInput(f"{target} exists; name the file to write with --to")
    try:
        with busy(f"Saving {name}"):
            if session.is_remote():
                session.server().download(batch, name, target)
            else:
                shutil.copyfile(session.local_yard().archive.local(file.key or ""), target)
    except OSError as error:
        raise BadInput(f"{target}: {error.strerror}") from None
    say(f"Saved {target} ({file.size:,} bytes).")
