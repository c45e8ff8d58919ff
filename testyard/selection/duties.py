"""Selection's share of the worker's time."""

from testyard.core.duty import Duty
from testyard.selection.nightly import check_whole_runs

DUTIES = [Duty("measure selection", 30, check_whole_runs)]
