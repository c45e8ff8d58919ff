"""`testyard locate`, `testyard codemap` and `testyard task`."""

from pathlib import Path
from typing import Annotated

import typer

from testyard.cli.output import AsJson, print_json, print_table
from testyard.errors import BadInput

MAX_TEXT_BYTES = 10_000_000

app = typer.Typer()

Question = Annotated[str | None, typer.Argument(help="Or give --question-file.", show_default=False)]
QuestionFile = Annotated[
    Path | None, typer.Option(help="A file that holds the question; - for standard input.")
]


@app.command()
def locate(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A source tree, in any language.")],
    question: Question = None,
    question_file: QuestionFile = None,
    limit: Annotated[int, typer.Option(min=1, help="How many regions to give.")] = 30,
    as_json: AsJson = False,
) -> None:
    """Rank the regions of code that a question, an issue or a stack trace is about. Uses no model."""
    from diagnosis_agent.locate import ranking

    regions = ranking.locate(folder, written(question, question_file, "question"), limit)
    if as_json:
        return print_json({"regions": regions})
    rows = [
        (f"{region.path}:{region.start}-{region.end}", region.name, f"{region.score:.2f}")
        for region in regions
    ]
    return print_table(("Region", "Definition", "Score"), rows, "No file shares a word with the question.")


def written(text: str | None, file: Path | None, what: str) -> str:
    """What the user typed, or saved in a file."""
    import charset_normalizer

    if (text is None) == (file is None):
        raise BadInput(f"give the {what} either as an argument or with --{what}-file")
    if file is None:
        return text or ""
    try:
        with typer.open_file(str(file), "rb") as stream:
            data = stream.read(MAX_TEXT_BYTES + 1)
    except OSError as error:
        raise BadInput(f"{file}: {error.strerror}") from None
    if len(data) > MAX_TEXT_BYTES:
        raise BadInput(f"{file}: larger than the limit of {MAX_TEXT_BYTES // 1_000_000} MB for a {what}")
    decoded = charset_normalizer.from_bytes(data).best()
    if decoded is None or "\0" in str(decoded):
        raise BadInput(f"{file}: not text; save the {what} as UTF-8")
    if not any(map(str.isalnum, str(decoded))):
        raise BadInput(f"{file}: holds no {what}")
    return str(decoded)
