"""Finding what someone typed in a column, whatever its letter case, in any alphabet."""

import unicodedata

from sqlalchemy import ColumnElement, Connection, func

from testyard_base.errors import BadInput

_LONGEST = 1000


def containing(conn: Connection, column: ColumnElement[str], text: str) -> ColumnElement[bool]:
    text = unicodedata.normalize("NFC", text.strip())
    if len(text) > _LONGEST:
        raise BadInput(f"search for at most {_LONGEST} characters, not {len(text)}")
    if conn.dialect.name == "mysql":
        return func.instr(func.upper(column), func.upper(text)) > 0
    if text.isascii():
        return column.contains(text, autoescape=True)
    # SQLite's LIKE and upper() know only ASCII, so a pattern spells out each letter's cases.
    return column.bool_op("GLOB")(f"*{''.join(map(_any_case, text))}*")


def _any_case(letter: str) -> str:
    last_in_a_word = f"a{letter.upper()}".lower()[1:]  # Greek has a second small sigma
    cases = {each for each in (letter, letter.lower(), letter.upper(), last_in_a_word) if len(each) == 1}
    return f"[{''.join(sorted(cases))}]" if len(cases) > 1 or letter in "*?[" else letter
