"""What a suite asks of its pool: which machines, and for how long at most."""

from collections.abc import Mapping, Sequence

from machine_pool.admission import Need
from machine_pool.control import check_removable
from machine_pool.errors import PoolError
from testyard.core.settings import Settings
from testyard.core.yard import Yard
from testyard.machines import reserving
from testyard.suites.suite import Role, Suite
from testyard_base.errors import BadInput

# Beside the suite's own limits: copying to the machines and passing between Airflow's tasks, then
# capturing stacks and copying back.
DELIVERY_SECONDS = 300
COLLECTION_SECONDS = 180


def needs_of(roles: Mapping[str, Role]) -> list[Need]:
    return [Need(name, role.count, frozenset(role.labels), role.cpus) for name, role in roles.items()]


def check_machines(yard: Yard, suite: Suite, cells: Sequence[dict[str, str]]) -> None:
    """Refuses a suite that its pool could never run, or never clean up after."""
    for each in [suite, *([suite.as_build()] if suite.build else [])]:
        for needs in {tuple(needs_of(each.cast(cell))) for cell in cells}:
            try:
                reserving.check_needs(yard, each.pool, each.project, needs)
                reserving.check_resources(yard, each.pool, each.resources)
            except BadInput as error:
                raise BadInput(str(error) if each is suite else f"build.{error}") from None
    for path in (path for role in suite.cast().values() for path in role.data if path.startswith("/")):
        try:
            check_removable(path)
        except PoolError as error:
            raise BadInput(f"data: {error}") from None


def time_limit(settings: Settings, suite: Suite, lent_for: float | None = None) -> float:
    """The longest that a batch can need its machines. Start promises to other batches rest on this."""
    roles = suite.cast().values()
    preparing = suite.setup_timeout * (sum(bool(role.setup) for role in roles) + (suite.shards > 1))
    preparing += sum(role.ready_timeout for role in roles if role.ready)
    testing = lent_for or suite.timeout * (2 if suite.reruns else 1)
    return DELIVERY_SECONDS + preparing + testing + time_after_tests(settings)


def time_after_tests(settings: Settings) -> float:
    return COLLECTION_SECONDS + (settings.batches.diagnosis_window if settings.model else 0)
