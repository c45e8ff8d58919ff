"""CSV files as people and spreadsheets save them, with errors by row."""

import csv
import io
import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from testyard_base.decoding import decode
from testyard_base.errors import BadInput

MAX_BYTES = 64 * 2**20
HEADER_WITHIN_ROWS = 50
ERRORS_SHOWN = 20
DELIMITERS = ",;\t|"
TOTAL = re.compile(r"(grand |sub-?)?totals?:?|sum", re.IGNORECASE)  # a spreadsheet's last row


class SheetError(BadInput):
    """A sheet cannot be used. The message names the file, and the rows that are at fault."""


@dataclass(frozen=True, slots=True)
class Row:
    number: int
    """As a spreadsheet shows it, counting the title, the header and blank rows."""
    cells: Mapping[str, str]
    """Stripped text by column. An optional column that the file lacks is empty."""
    delimiter: str = ","

    def text(self, column: str) -> str:
        if not (text := self.cells[column]):
            raise ValueError(f"{column} is empty")
        return text

    def amount(self, column: str, least: float = 0) -> float:
        text = self.text(column)
        try:
            value = float(text if text.isdecimal() else self._plain_number(text))
        except ValueError as error:
            raise ValueError(f"{column} is {text!r}, not a plain number such as 1234 or 1234.5") from error
        if not math.isfinite(value) or value < least:
            raise ValueError(f"{column} is {text!r}, and must be a number of at least {least:g}")
        return value

    def count(self, column: str, least: int = 0) -> int:
        if not (value := self.amount(column, least)).is_integer():
            raise ValueError(f"{column} is {self.cells[column]!r}, not a whole number")
        return int(value)

    def _plain_number(self, text: str) -> str:
        if self.delimiter != "," and re.fullmatch(r"[1-9]\d{0,2}[.,]\d{3}", text):
            raise ValueError("the mark could separate thousands or decimals")
        grouped = re.fullmatch(r"([1-9]\d{0,2}([,'\s]|\.(?=\d{3}[.,]))\d{3}(?:\2\d{3})*)([.,]\d+)?", text)
        if grouped:
            text = grouped[1].replace(grouped[2], "") + (grouped[3] or "")
        return text.replace(",", ".")


@dataclass(frozen=True, slots=True)
class Sheet:
    path: Path
    rows: list[Row]
    ignored: tuple[str, ...]
    """Headings that were not asked for."""

    def parse[T](self, convert: Callable[[Row], T]) -> list[T]:
        """Convert every row, or report together the rows for which `convert` raises ValueError."""
        values, problems = [], []
        for row in self.rows:
            try:
                values.append(convert(row))
            except ValueError as error:
                problems.append(f"row {row.number}: {error}")
        _refuse(self.path, problems)
        return values


def read_sheet(
    path: Path,
    required: Sequence[str],
    optional: Sequence[str] = (),
    aliases: Mapping[str, str] | None = None,
) -> Sheet:
    """Read the rows under the header. `aliases` gives the column that another heading stands for.

    Headings match whatever their case, spacing and punctuation.
    """
    columns = (*required, *optional)
    known = {_fold(heading): column for heading, column in (aliases or {}).items()}
    known |= {_fold(column): column for column in columns}
    text = _read_text(path)
    try:
        delimiter, header_row, headings = _find_header(text, known, required)
        header = [known.get(_fold(heading)) for heading in headings]
        _check_header(path, header, required)
        body = islice(_records(text, delimiter, strict=True), header_row, None)
        rows, problems = [], []
        places = [(column, index) for index, column in enumerate(header) if column]
        for number, cells in enumerate(body, header_row + 1):
            if any(cells[len(header) :]):
                problems.append(f"row {number}: it has more cells than the header; quote any {delimiter!r}")
            elif any(cells) and cells != headings and not cells[0].startswith("# "):
                found = {column: cells[index] for column, index in places if index < len(cells)}
                rows.append(Row(number, dict.fromkeys(columns, "") | found, delimiter))
    except csv.Error as error:
        raise SheetError(f"{path}: not valid CSV: {error}") from error
    _refuse(path, problems)
    return Sheet(
        path, rows, tuple(heading for heading in headings if heading and _fold(heading) not in known)
    )


def _read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise SheetError(f"{path}: {error.strerror}") from error
    if len(data) > MAX_BYTES:
        raise SheetError(f"{path}: larger than the limit of {MAX_BYTES >> 20} MiB")
    text, encoding = decode(data)
    if not encoding:
        raise SheetError(f"{path}: not a text file; save it as CSV in UTF-8")
    return text


def _records(text: str, delimiter: str, *, strict: bool = False) -> Iterator[list[str]]:
    reader = csv.reader(
        io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True, strict=strict
    )
    return ([cell.strip() for cell in record] for record in reader)


def _find_header(text: str, known: Mapping[str, str], required: Sequence[str]) -> tuple[str, int, list[str]]:
    """The delimiter, number and cells of the first row that names the most columns."""

    def named(candidate: tuple[str, int, list[str]]) -> tuple[int, int]:
        columns = {known.get(_fold(cell)) for cell in candidate[2]} - {None}
        return len(columns.intersection(required)), len(columns)

    candidates = (
        (delimiter, number, cells)
        for delimiter in DELIMITERS
        for number, cells in enumerate(islice(_records(text[:100_000], delimiter), HEADER_WITHIN_ROWS), 1)
    )
    return max(candidates, key=named, default=(",", 0, []))


def _check_header(path: Path, header: Sequence[str | None], required: Sequence[str]) -> None:
    if missing := [column for column in required if column not in header]:
        raise SheetError(
            f"{path}: no column {', '.join(missing)}; the header must name {', '.join(required)}"
        )
    if repeated := sorted({column for column in header if column and header.count(column) > 1}):
        raise SheetError(f"{path}: the header names {', '.join(repeated)} more than once")


def _fold(heading: str) -> str:
    return re.sub(r"[\W_]+", "", heading.casefold())


def _refuse(path: Path, problems: list[str]) -> None:
    if len(problems) > ERRORS_SHOWN:
        problems = [*problems[:ERRORS_SHOWN], f"and {len(problems) - ERRORS_SHOWN} more rows"]
    if problems:
        raise SheetError("\n".join(f"{path}: {problem}" for problem in problems))
