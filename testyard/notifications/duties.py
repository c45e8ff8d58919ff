"""The worker's part in notifications, beside the outbox's."""

from testyard.core.duty import Duty
from testyard.pipeline.deadlines import warn_of_late_plans

DUTIES = [Duty("warn of late plans", 60, warn_of_late_plans)]
