"""The secrets that a batch's tests are given, and that must therefore be masked in all they write."""

from collections.abc import Mapping
from typing import Any

from testyard.core.secrets import reveal
from testyard.core.settings import Settings
from testyard_base.masking import Masker


def secrets_of(settings: Settings, row: Mapping[Any, Any]) -> dict[str, str]:
    """From a batch's `spec` and `gets_secrets`. Raises BadInput in a process that cannot read them."""
    references = (row["spec"] or {}).get("secrets", {}) if row["gets_secrets"] else {}
    return {name: reveal(settings, reference) for name, reference in references.items()}


def masker_of(settings: Settings, row: Mapping[Any, Any]) -> Masker:
    return Masker(secrets_of(settings, row).values())
