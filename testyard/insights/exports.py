"""Tables as CSV files that are safe to open in a spreadsheet."""

import csv
import re

import pandas as pd

# A spreadsheet runs a cell that begins with one of these, also after blanks or in their full-width forms.
_FORMULA = r"^(?=\s*[=+\-@\uff1d\uff0b\uff0d\uff20]|[\t\r\n])"


def to_csv(table: pd.DataFrame) -> bytes:
    """Text is quoted, so that no locale's separator splits it. The byte order mark tells Excel of UTF-8."""
    inert = table.map(lambda cell: re.sub(_FORMULA, "'", cell) if isinstance(cell, str) else cell)
    return inert.to_csv(index=False, quoting=csv.QUOTE_NONNUMERIC).encode("utf-8-sig")
