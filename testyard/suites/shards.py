"""Splits tests into shards of about equal duration."""

import heapq
from collections.abc import Iterable, Mapping
from statistics import median

# Reports round durations, and starting a test is never free.
_OVERHEAD_SECONDS = 0.001


def split(tests: Iterable[str], durations: Mapping[str, float], shards: int) -> list[list[str]]:
    """Longest first into the lightest shard. The same tests in any order give the same shards."""
    listed = list(dict.fromkeys(tests))
    typical = median(durations.values()) if durations else 1.0
    loads = [(0.0, shard) for shard in range(shards)]
    home = {}
    for test in sorted(listed, key=lambda test: (-durations.get(test, typical), test)):
        load, home[test] = loads[0]
        heapq.heapreplace(loads, (load + durations.get(test, typical) + _OVERHEAD_SECONDS, home[test]))
    result: list[list[str]] = [[] for _ in range(shards)]
    for test in listed:
        result[home[test]].append(test)
    return result
