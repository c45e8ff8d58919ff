"""The manual is held to the product: its options, keys, YAML, links and files. test_manual.py runs it."""

import re
from typing import get_args, get_origin

import pytest
import typer
from pydantic import BaseModel, TypeAdapter

from diagnosis_agent.model_settings import ModelSettings
from tests.support.manual import PAGES, ROOT, blocks
from testyard.cli.main import app
from testyard.core.settings import Settings
from testyard.evaluation.cases import Case
from testyard.selection.rules import Rules
from testyard.suites.plan import Plan
from testyard.suites.suite import Suite
from testyard_base.yaml_files import parse_yaml

COMMAND = typer.main.get_command(app)
every_page = pytest.mark.parametrize("page", PAGES.values(), ids=PAGES)

# What a page's YAML examples may be, besides settings, suites and plans.
OTHER_FORMATS = {"merge-requests.md": [Rules], "evaluation.md": [Case]}
# The headings of docs/configuration.md, and the models whose keys stand under them.
REFERENCE = {"Settings": Settings, "Model variables": ModelSettings, "Suite keys": Suite, "Plan keys": Plan}
NOT_FOR_THE_FILE = {Settings: {"config", "model"}}
# A path in one of these folders names a file of this repository, and not one of the reader's project.
OUR_PATH = re.compile(
    r"(?<![\w/.$-])(?:\.ci|benchmarks|dags|diagnosis_agent|docker|docs|evaluation/cases|failure_analysis"
    r"|machine_pool|plugins|streamlit_app|testyard|testyard_base)/[\w./-]*"
    r"|(?<=`)tests/[\w./-]+(?=`)"
)
MADE_BY_THE_READER = {"docker/.env", "docker/secrets.env"}


@every_page
def test_each_command_and_option_exists(page):
    text = page.read_text().replace("\\\n", " ")
    shown = re.findall(r"(?m)(?:^ *(?:\$ )?|`|\| (?=testyard .*$))testyard ([a-z][^`#|\n]*)", text)
    for line in shown:
        command, words = COMMAND, line.split()
        while hasattr(command, "commands") and words and re.fullmatch(r"[a-z-]+", words[0]):
            assert words[0] in command.commands, f"testyard {line}"
            command = command.commands[words.pop(0)]
        options = {name for each in command.params for name in (*each.opts, *each.secondary_opts)}
        assert set(re.findall(r"(?<![\w-])--[a-z-]+", line)) <= options | {"--help"}, f"testyard {line}"


def test_the_command_reference_leaves_nothing_out():
    text = PAGES["cli.md"].read_text()
    assert [name for name in COMMAND.commands if f"`{name}`" not in text] == []


def check_example(text, page):
    """Every example must be valid as something, so a misspelt key cannot pass as another format."""
    data, errors = parse_yaml(text, page), []
    for model in (Settings, Suite, Plan, *OTHER_FORMATS.get(page.name, [])):
        try:
            TypeAdapter(model).validate_python(
                {"id": "from-the-file-name", **data} if model is Case else data
            )
        except ValueError as error:
            errors.append(str(error))
        else:
            return
    raise AssertionError("\n".join([f"This example in {page.name} fits no format:", text, *errors]))


@every_page
def test_each_yaml_example_is_valid(page):
    for block in blocks(page.name):
        if block.language in ("yaml", "yml"):
            check_example(block.text, page)


@pytest.mark.parametrize("page", ["suites.md", *OTHER_FORMATS])
@pytest.mark.parametrize(
    "text", ["pols: {}", "name: a\ncommand: b\nreprots: c", "name: a\nsuits: b", "modlues: {}", "questoin: a"]
)
def test_a_misspelt_top_level_key_is_caught(text, page):
    with pytest.raises(AssertionError, match="fits no format"):
        check_example(text, PAGES[page])


@every_page
def test_each_link_leads_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text())
            anchors = [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]
            assert anchor in anchors, f"{path}#{anchor}"


@every_page
def test_each_named_file_exists(page):
    text = re.sub(r"(?s)```(yaml|json)\n.*?```", "", page.read_text())
    named = {path.rstrip(".") for path in OUR_PATH.findall(text)} - MADE_BY_THE_READER
    assert sorted(path for path in named if not (ROOT / path).exists()) == []


def test_no_two_pages_share_a_name():
    assert {*ROOT.glob("docs/**/*.md")} <= {*PAGES.values()}


def keys_of(annotation, path=""):
    """Each key below a type, spelt as the reference spells it, with its field."""
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        for name, field in annotation.model_fields.items():
            if name not in NOT_FOR_THE_FILE.get(annotation, ()):
                key = f"{path}.{field.alias or name}".lstrip(".")
                yield key, field
                yield from keys_of(field.annotation, key)
    else:
        step = {dict: ".NAME", list: "[]"}.get(get_origin(annotation), "")
        for inner in get_args(annotation):
            yield from keys_of(inner, path + step)


def documented(heading):
    """The keys in the first column of the tables under a heading of the reference."""
    section = PAGES["configuration.md"].read_text().split(f"\n## {heading}\n")[1].split("\n## ")[0]
    return re.findall(r"`([^`]+)`", " ".join(re.findall(r"(?m)^\| ([^|]+)", section)))


@pytest.mark.parametrize("heading", REFERENCE)
def test_the_reference_has_every_key(heading):
    listed = documented(heading)
    rows = [
        f"| `{key}` | {'required' if field.is_required() else field.default} | {field.description or ''} |"
        for key, field in keys_of(REFERENCE[heading])
        if key not in listed and not any(keys_of(field.annotation))  # a section needs no row of its own
    ]
    if rows:
        pytest.fail("\n".join([f"Add these rows under '{heading}' in docs/configuration.md:", *rows]))


@pytest.mark.parametrize("heading", REFERENCE)
def test_the_reference_has_only_real_keys_and_each_once(heading):
    listed, real = documented(heading), dict(keys_of(REFERENCE[heading]))
    wrong = [key for key in listed if key not in real or listed.count(key) > 1]
    assert not wrong, f"Remove or rename these under '{heading}' in docs/configuration.md: {wrong}"
