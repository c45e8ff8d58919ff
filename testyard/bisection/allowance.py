"""How many commits may be tried now."""

from sqlalchemy import func, select

from testyard.batches.batch import batch_view
from testyard.batches.states import Origin
from testyard.core.actor import SYSTEM
from testyard.core.store import clock
from testyard.core.yard import Yard
from testyard.machines.overview import list_pools
from testyard.suites.suite import Suite

LOWEST_PRIORITY = -1000
NIGHT = 86400


def rents_machines(yard: Yard, suite: Suite) -> bool:
    used = {suite.pool, suite.build and suite.build.pool}
    return any(pool.provider for name, pool in yard.settings.pools.items() if name in used)


def allowance(yard: Yard, suite: Suite, *, on_budget: bool) -> int:
    """As many as the idle machines can take. Only what a person asked for also queues for one."""
    pool = next((pool for pool in list_pools(yard, SYSTEM) if pool.name == suite.pool), None)
    idle = pool.machines.get("free", 0) if pool and not pool.waiting else 0
    each = sum(role.count for role in suite.cast().values())
    width = min(idle // each, yard.settings.selection.bisection_width)
    if not on_budget:
        return max(1, width)
    return width if width and _spent(yard, suite.project) < yard.settings.selection.proof_budget else 0


def _spent(yard: Yard, project: str) -> float:
    batch = batch_view().c
    spent = select(func.sum(batch.finished_at - batch.started_at)).where(
        batch.origin == Origin.BISECTION, batch.priority == LOWEST_PRIORITY, batch.project + "" == project
    )
    with yard.store.read() as conn:
        return conn.scalar(spent.where(batch.finished_at > clock(conn) - NIGHT)) or 0
