"""The secrets that a batch's tests are given, and that must therefore be masked in all they write."""

from collections.abc import Mapping
from typing import Any

from testyard.core.secrets import reveal
from testyard.core.settings import Settings
from testyard_base.errors import BadInput
from testyard_base.masking import Masker
from testyard_base.secret_spellings import SHORTEST_SECRET


def secrets_of(settings: Settings, row: Mapping[Any, Any]) -> dict[str, str]:
    """From a batch's `spec` and `gets_secrets`. Raises BadInput in a process that cannot read them."""
    references = (row["spec"] or {}).get("secrets", {}) if row["gets_secrets"] else {}
    return {name: maskable(settings, reference) for name, reference in references.items()}


def maskable(settings: Settings, reference: str) -> str:
    """A secret's value. So short a one that masking it would garble reports is never given to a test."""
    value = reveal(settings, reference)
    if 0 < len(value.strip()) < SHORTEST_SECRET:
        raise BadInput(
            f"secret {reference} has under {SHORTEST_SECRET} characters, too few to mask; "
            "make it longer, or give it under `env` if it is no secret"
        )
    return value


def masker_of(settings: Settings, row: Mapping[Any, Any]) -> Masker:
    return Masker(secrets_of(settings, row).values())
