from pathlib import Path

import pytest
from pantry.store import Pantry

JOURNAL = Path("volume/journal")


@pytest.mark.parametrize("key", ["oats", "lentils", "honey"])
def test_a_write_reaches_the_journal(key):
    Pantry(JOURNAL).put(key, "1 jar")
    assert key.encode() in JOURNAL.read_bytes()
