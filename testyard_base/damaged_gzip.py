"""Keep what can be read of a gzipped file that was cut short or damaged."""

import gzip
import io
from pathlib import Path
from typing import cast

from testyard_base.errors import BadInput
from testyard_base.text_files import open_log


def salvage(source: Path, target: Path) -> Path:
    """Write a sound gzip file with all that comes before the damage, and a last line that says so."""
    with gzip.open(target, "wb", compresslevel=1) as writer:
        try:
            with open_log(source) as reader:
                while piece := cast(io.BufferedReader, reader).read1():
                    writer.write(piece)
        except BadInput as error:
            why = str(error).removeprefix(f"{source}: ")
            writer.write(f"\n[testyard: the rest of this file cannot be read: {why}]\n".encode())
    return target
