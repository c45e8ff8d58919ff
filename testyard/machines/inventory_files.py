"""Inventories as people keep them: a spreadsheet saved as CSV, or YAML."""

from pathlib import Path

from machine_pool.inventory import Entry, Roll, read_csv
from testyard.core.fields import Section, Strings
from testyard.core.sections.pools import MachineEntry, listed
from testyard.machines.pools import entry_of
from testyard_base.errors import BadInput
from testyard_base.yaml_files import explained, read_yaml

ERRORS_SHOWN = 20


class Inventory(Section):
    pool: str | None = None
    labels: Strings = []
    machines: object = None


def read_inventory(path: Path, pool: str) -> tuple[dict[str, list[Entry]], tuple[str, ...]]:
    """The machines by pool (`pool` where the file names none), and any columns that were ignored."""
    suffix = path.suffix.lower()
    if suffix in (".xlsx", ".xls", ".ods", ".numbers"):
        raise BadInput(f"{path}: save the sheet as CSV, and import that")
    if suffix not in (".yaml", ".yml", ".json"):
        return read_csv(path, pool)
    written = read_yaml(path)
    whole = isinstance(written, dict) and any(str(key).strip().lower() == "machines" for key in written)
    with explained(path):
        inventory = Inventory.model_validate(written if whole else {"machines": written})
    rows = listed(inventory.machines) if not isinstance(inventory.machines, str) else None
    if not isinstance(rows, list) or not rows:
        raise BadInput(
            f"{path}: no machines; list them as `- name: db-1`, each with its address, labels and cpus"
        )
    return {inventory.pool or pool: _entries(path, rows, inventory.labels)}, ()


def _entries(path: Path, rows: list[object], labels: list[str]) -> list[Entry]:
    roll, entries, problems = Roll(), [], []
    for number, row in enumerate(rows, 1):
        place = f"{path}: machine {number}"
        try:
            with explained(place):
                machine = MachineEntry.model_validate(row)
            entries.append(roll.add(entry_of(machine, labels=labels)))
        except BadInput as error:
            problems.append(str(error))
        except ValueError as error:
            problems.append(f"{place}: {error}")
    if problems:
        raise BadInput("\n".join(problems[:ERRORS_SHOWN]))
    return entries
