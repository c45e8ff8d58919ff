"""The worker's part in access."""

from testyard.access.idempotency import forget_old_keys
from testyard.core.duty import Duty

DUTIES = [Duty("forget old idempotency keys", 3600, forget_old_keys)]
