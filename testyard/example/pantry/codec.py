"""Records on disk and on the wire: each field is its length, then its bytes."""

LONG = 0xFF


class CorruptRecord(Exception):
    pass


def encode(key: str, value: str) -> bytes:
    return _field(key.encode()) + _field(value.encode())


def decode(record: bytes) -> tuple[str, str]:
    key, rest = _split(record)
    value, rest = _split(rest)
    if rest:
        raise CorruptRecord(f"{len(rest)} bytes left over after the value")
    return key.decode(), value.decode()


def _field(data: bytes) -> bytes:
    return (
        bytes([len(data)]) if len(data) < LONG else bytes([LONG]) + len(data).to_bytes(2, "little")
    ) + data


def _split(data: bytes) -> tuple[bytes, bytes]:
    length, start = (int.from_bytes(data[1:2], "little"), 3) if data[0] == LONG else (data[0], 1)
    return data[start : start + length], data[start + length :]
