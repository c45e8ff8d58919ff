"""Renders the prompts. Every part of variable length is clipped, so the first prompt has a fixed bound."""

import json

from jinja2 import Environment, PackageLoader, StrictUndefined

from diagnosis_agent.tools import clip

_templates = Environment(
    loader=PackageLoader(__package__, "prompts"),
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.filters["clip"] = clip
_templates.filters["one_line"] = lambda value: json.dumps(value, ensure_ascii=False)


def render(name: str, **values: object) -> str:
    return _templates.get_template(f"{name}.j2").render(values)
