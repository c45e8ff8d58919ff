"""Commands that move files: results in from other CI systems, and artifacts out."""

import shutil
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from testyard.cli import session
from testyard.cli.output import AsJson, busy, print_json, print_table, say
from testyard.cli.triage import Paths
from testyard_base.errors import BadInput

app = typer.Typer()


@app.command()
def upload(
    paths: Paths,
    suite: Annotated[str, typer.Option(help="A name for these tests; it need not be configured.")],
    project: str = "default",
    branch: str = "",
    commit: str = "",
    owner: str = "",
    configuration: Annotated[str, typer.Option(help="Tells matrix cells apart.")] = "",
    test_id: Annotated[str, typer.Option(help="How the runner names tests, as in a suite.")] = "",
    logs: Annotated[list[Path] | None, typer.Option("--log", help="A log that may explain failures.")] = None,
    key: Annotated[str | None, typer.Option(help="A repeat with this key stores nothing twice.")] = None,
    as_json: AsJson = False,
) -> None:
    """Store another CI's results, so that their failures are tracked across nights."""
    from testyard.triage.details import list_batch_clusters
    from testyard.uploads.files import reports_in, sent_file
    from testyard.uploads.upload import Upload, upload_results
    from testyard_base.yaml_files import explained

    where = {"project": project, "branch": branch, "commit": commit, "configuration": configuration}
    with explained("upload"):
        about = Upload.model_validate({"suite": suite, "owner": owner, "test_id": test_id, **where})
    with busy("Uploading"):
        request = (about, reports_in(paths), [sent_file(log) for log in logs or []], key)
        batch = (
            session.server().upload(*request)
            if session.is_remote()
            else session.call(upload_results, *request)
        )
    clusters = session.call(list_batch_clusters, batch.id)
    if as_json:
        return print_json({"batch": batch, "clusters": clusters})
    say(f"Stored as batch {batch.id}: {batch.reason or batch.status}.")
    rows = [[cluster.id, cluster.mark, len(cluster.tests), cluster.title] for cluster in clusters]
    return print_table(["CLUSTER", "MARK", "TESTS", "CAUSE"], rows) if rows else None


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
    with busy(f"Saving {name}"), ExitStack() as if_cut_short:
        if not target.exists():
            if_cut_short.callback(target.unlink, missing_ok=True)
        if session.is_remote():
            session.server().download(batch, name, target)
        else:
            shutil.copyfile(session.local_yard().archive.local(file.key or ""), target)
        if_cut_short.pop_all()
    say(f"Saved {target} ({file.size:,} bytes).")
