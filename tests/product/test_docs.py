"""The manual is held to the product: its options, its YAML and its links. test_manual.py runs it."""

import re

import pytest
import typer

from tests.support.manual import PAGES, blocks
from testyard.cli.main import app
from testyard.core.settings import Settings
from testyard.suites.plan import Plan
from testyard.suites.suite import Role, Suite
from testyard_base.yaml_files import parse_yaml

COMMAND = typer.main.get_command(app)
every_page = pytest.mark.parametrize("page", PAGES.values(), ids=PAGES)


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


@every_page
def test_each_example_of_a_suite_plan_or_configuration_is_valid(page):
    for text in [block.text for block in blocks(page.name) if block.language == "yaml"]:
        data = parse_yaml(text, page)
        if not isinstance(data, dict):
            continue
        if "name" in data and data.keys() & {"reports", "suites"}:
            (Suite if "reports" in data else Plan).model_validate(data)
        elif data.keys() <= Settings.model_fields.keys():
            Settings(**data)


@every_page
def test_each_link_leads_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text())
            assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]


@pytest.mark.parametrize(
    ("page", "names"),
    [
        ("cli.md", COMMAND.commands),
        ("suites.md", [*Suite.model_fields, *Role.model_fields, *Plan.model_fields]),
        ("configuration.md", Settings.model_fields.keys() - {"config", "model"}),
    ],
    ids=["commands", "suites", "configuration"],
)
def test_the_reference_leaves_nothing_out(page, names):
    text = PAGES[page].read_text()
    assert [name for name in names if not re.search(rf"`{name}[`.:]|\b{name}:", text)] == []
