import base64
import gzip
import io
import json
from urllib.parse import quote
from xml.etree import ElementTree

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from testyard_base import masking
from testyard_base.masking import Masker

SECRET = "s3cr<t&\"pa'ss/wörd"
GITHUB = "ghp_" + "a1B2" * 9
KEY_LINE = "MIIEvQIBADANBgkqhkiG9w0BAQEFAASCBKcwggSjAgEAAoIBAQC7VJTUt9Us8cKj"
KEY = f"-----BEGIN RSA PRIVATE KEY-----\n{KEY_LINE}\n{KEY_LINE}\nq2w=\n-----END RSA PRIVATE KEY-----\n"


def streamed(masker, data):
    target = io.BytesIO()
    masker.copy_stream(io.BytesIO(data), target)
    return target.getvalue()


@pytest.mark.parametrize("spelling", [SECRET, quote(SECRET), json.dumps(SECRET)[1:-1], repr(SECRET)[1:-1]])
def test_a_configured_value_is_masked_however_it_is_escaped(spelling):
    assert Masker([SECRET]).mask(f"sent {spelling} to the server") == "sent *** to the server"


@pytest.mark.parametrize("user", ["a", "ab", "abc"])
def test_a_value_inside_base64_cannot_be_decoded(user):
    encoded = base64.b64encode(f"{user}:correct-horse-battery".encode()).decode()
    assert len(Masker(["correct-horse-battery"]).mask(encoded)) < 16


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        (f"using {GITHUB}.", "using ***."),
        ("id AKIA" + "IOSFODNN7EXAMPLE", "id ***"),
        ("clone https://ci:hunter2@git.example.com/a.git", "clone https://ci:***@git.example.com/a.git"),
        ("Authorization: Basic dXNlcjpwYXNz", "Authorization: Basic ***"),
        ("+ export DB_PASSWORD=swordfish", "+ export DB_PASSWORD=***"),
        ('{"api_key": "9f8e7d6c5b4a"}', '{"api_key": "***"}'),
    ],
)
@pytest.mark.parametrize("padding", ["", "calm line\n" * 30_000], ids=["short", "long"])
def test_common_tokens_are_masked_unasked(text, masked, padding):
    assert Masker().mask(padding + text).removeprefix(padding) == masked


@pytest.mark.parametrize(
    "text",
    [
        "SyntaxError: Unexpected token: punctuation",
        "token = next_token2(stream)",
        "GITHUB_TOKEN=$GITHUB_TOKEN",
        "task-scheduler-integration-tests-2024 at http://localhost:8080/a@b",
        "commit 3f786850e387550fdab836ed7e6dc881de23001b",
    ],
)
def test_ordinary_output_is_left_alone(text):
    assert Masker().mask(text) == text


def test_a_private_key_is_masked_line_for_line():
    assert Masker().mask(KEY).split("\n")[1:4] == ["***"] * 3
    assert json.loads(Masker().mask(json.dumps(KEY))) == Masker().mask(KEY)


def test_each_line_of_a_secret_is_masked_behind_a_time_stamp():
    masked = Masker(["first-half\nsecond-half"]).mask("10:00 first-half\r\n10:01 second-half\r\n")
    assert masked == "10:00 ***\r\n10:01 ***\r\n"


@pytest.mark.parametrize("secret", [SECRET, "test", "failure", "name", "pass", "123456", "nabc123", "quot"])
def test_reports_keep_their_structure(secret):
    text = f'the "value" is {secret} here\nabc123'
    case = ElementTree.Element("testcase", name="a")
    ElementTree.SubElement(case, "failure", message=text).text = text
    failure = ElementTree.fromstring(Masker([secret]).mask_bytes(ElementTree.tostring(case))).find("failure")
    event = json.dumps({"Action": "pass", "Elapsed": 0.1234567, "Output": text}, separators=(",", ":"))
    event = json.loads(Masker([secret]).mask(event))
    assert event["Action"] == "pass"
    for masked in (failure.text, failure.get("message"), event["Output"]):
        assert "is *** here" in masked


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.integers(-400, 60), st.sampled_from([b" ", b"\n"]))
def test_a_secret_is_masked_wherever_the_stream_is_cut(shift, separator):
    secrets = f" API_TOKEN=abcdef123 {SECRET} {GITHUB} {KEY}".encode()
    for edge in (masking._CHUNK, masking._CHUNK - masking._LONGEST_MATCH):
        data = ((b"x" * 63 + separator) * 17_000)[: edge + shift] + secrets + b"y " * 40_000
        assert streamed(Masker([SECRET]), data) == Masker([SECRET]).mask_bytes(data)


def test_a_stream_of_nothing_but_secrets_leaks_none():
    assert set(streamed(Masker(["hunter2"]), b"hunter2 " * 150_000)) == set(b"* ")


def test_a_gzipped_file_is_masked_inside(tmp_path):
    (tmp_path / "in.gz").write_bytes(gzip.compress(b"\xff a hunter2\n"))
    Masker(["hunter2"]).copy(tmp_path / "in.gz", tmp_path / "out.gz")
    assert gzip.decompress((tmp_path / "out.gz").read_bytes()) == b"\xff a ***\n"


def test_utf16_is_masked_and_stays_utf16():
    assert streamed(Masker(["hunter2"]), "é hunter2\r\n".encode("utf-16")).decode("utf-16") == "é ***\r\n"
