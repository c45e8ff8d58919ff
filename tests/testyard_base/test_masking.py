import base64
import gzip
import io
import json
import random
import re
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


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("secret", ["hunter2", SECRET, "密码是123", GITHUB])
def test_wide_text_is_masked_with_no_mark_and_beside_narrow_text(encoding, secret):
    masked = streamed(Masker({secret} - {GITHUB}), f"{secret} \n".encode() + f"is {secret}.".encode(encoding))
    narrow, _, wide = masked.partition(b"\n")
    assert narrow == b"*** "
    assert re.fullmatch(r"is [*\u2a2a]{3,}\.", wide.decode(encoding))


@pytest.mark.parametrize(
    "written",
    [
        "a/b&#38;c+d",
        "a&#x2F;b&#x26;c&#43;d",
        "a%2fb%26c%2bd",
        "a%252Fb%2526c%252Bd",
        "a/b]]><![CDATA[&c]]><![CDATA[+d",
        r"a/b\u0026c\u002Bd",
        r"a/b\&c+d",
        "a/\x1b[01;31m\x1b[Kb&\x1b[mc+d",
    ],
)
@pytest.mark.parametrize("padding", ["", "calm &lt; 5%20\n" * 20_000], ids=["short", "long"])
def test_a_value_is_masked_behind_any_escapes(written, padding):
    assert Masker(["a/b&c+d"]).mask(f"{padding}&lt;{written}&gt;").removeprefix(padding) == "&lt;***&gt;"


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        ("assert '9d41c07be2a6...03f7a5518ce2b' == ''", "assert '***...***' == ''"),
        ("'9d41[19 chars]a5518ce2b' != ''", "'***[19 chars]***' != ''"),
        ("key 9d41c07be2a6ffe1b0303f7a551\n  8ce2b.", "key ***\n  ***."),
        ("expected:<...e2a6ffe1b0[3]> but", "expected:<...***[3]> but"),
        ("'plain words ...ake a phrase'", "'***...***'"),
        ("postgres://localhost/production is down", "postgres://localhost/production is down"),
    ],
)
def test_what_is_left_of_a_shortened_value_is_masked(text, masked):
    secrets = [
        "9d41c07be2a6ffe1b0303f7a5518ce2b",
        "plain words that make a phrase",
        "postgres://app:Xk29fjq1@db/production",
    ]
    assert Masker(secrets).mask(text) == masked


@pytest.mark.parametrize("length", [24, 90, 700])
def test_wrapped_base64_is_masked_wherever_its_lines_break(length):
    secret = random.Random(length).randbytes(length // 2).hex()
    masker = Masker([secret])
    for lead in range(0, 60, 3):
        masked = masker.mask(base64.encodebytes(b"\0" * lead + secret.encode()).decode())
        assert len(masked.lstrip("A").replace("*", "").replace("\n", "").lstrip("A")) <= 8, masked


@pytest.mark.parametrize(
    ("line", "password"),
    [
        ("+ export DB_PASSWORD='{}'", 'a b&c;d<e"f(g)'),
        ("+ export 'DB_PASSWORD={}'", "two words;"),
        ('declare -x MYSQL_PWD="{}"', "it's&so"),
        ("DB_PASS={} ./run", "k9;Lamp&(x)|y"),
        ("environ({{'API_TOKEN': '{}'}})", "swordfish"),
        ("Server=db;Password={};User Id=sa", "Lamp&Oil42"),
        ("GET /a?token={}&page=2", "abc123def"),
        ('<a b="PASSWORD=&quot;{}&quot;&#10;next"/>', "x&amp;y z"),
        ('{{"Output":"PASSWORD=\\"{}\\"\\n"}}', "x;y z"),
        ("+ ipmitool -H bmc -U admin -P {} power cycle", "calvin"),
        ("Command '['ipmitool', '-P', '{}', 'sol']' failed", "calvin"),
        ("+ sshpass -p '{}' ssh -p 2222 lab", "open sesame"),
        ("+ mysql -h db -P3306 -uroot -p{} shop", "swordfish"),
        ("+ docker login -u ci -p {} registry", "swordfish"),
        ("+ curl -s -u ci:{} http://forge", "sword;fish"),
        ("+ redis-cli -a {} ping", "swordfish"),
        ("+ tool --db-password {} --verbose", "swordfish"),
        ("+ tool --token={} run", "swordfish"),
        ("+ keytool -storepass {} -list", "changeit"),
        ("CREATE USER a IDENTIFIED BY '{}';", "swordfish"),
        ('<property name="db.password" value="{}"/>', "sword &amp; fish"),
        ("<property value='{}' name='env.API_KEY'/>", "swordfish"),
        ('<entry key="mail.password">{}</entry>', "swordfish"),
        ("<password>{}</password>", "swordfish"),
        ('{{"name":"DB_PASSWORD","value":"{}"}}', "swordfish"),
    ],
)
def test_a_password_that_its_context_gives_away_is_masked_whole(line, password):
    for padding in ("", "calm line\n" * 21_000):
        assert Masker().mask(padding + line.format(password)).removeprefix(padding) == line.format("***")


@pytest.mark.parametrize(
    "text",
    [
        "mkdir -p build/out && ssh -p 2222 lab && mysql -P3306 -p shop",
        "mysql -e 'select 1' | cp -preserve a b",
        "docker login --password-stdin registry; psql --no-password shop",
        "usage: tool --token TOKEN; the --password option is required",
        '<failure message="set DB_PASSWORD=" type="KeyError">DB_PASSWORD=\'x</failure><a b=\'c\'/>',
        '{"Output":"DB_PASSWORD=","Test":"TestLogin2","token":null,"n":1}',
        '<property name="token.count" value="12345"/><property name="use.token" value="true"/>',
        '<testcase name="rejects_bad_password" classname="Login2Test"></testcase>',
        "PWD=/srv/build OLDPWD=somewhere",
    ],
)
def test_what_only_looks_like_a_password_is_left_alone(text):
    assert Masker().mask(text) == text
