import pytest
from pantry import codec


@pytest.mark.parametrize("size", [*range(0, 250, 10), *range(300, 2100, 100)])
def test_round_trip(size):
    assert codec.decode(codec.encode("key", "x" * size)) == ("key", "x" * size)


def test_trailing_bytes_are_refused():
    with pytest.raises(codec.CorruptRecord):
        codec.decode(codec.encode("key", "value") + b"!")
