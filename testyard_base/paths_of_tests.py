"""Tell tests from the product by their paths."""

import re
from functools import lru_cache

RUNNABLE_TESTS = (
    "test_*.py", "*_test.py", "*_test.go", "*Test.java", "*Tests.java", "*Suite.scala", "*.test.[jt]s",
    "*.spec.[jt]s", "*_spec.rb", "*.t",
)  # fmt: skip
"""The test code in which runners look for tests, as opposed to its helpers."""

# Stored signatures depend on this pattern: a frame that changes sides can move its failure to a new cluster.
_CODE = re.compile(
    r"(^|[/\\])(tests?|__tests__|specs?|testing)[/\\]|(^|[/\\_.])(conf)?(tests?|spec)[_.][^/\\]*$"
    r"|(Tests?|TestCase|IT|Spec|Suite)\.\w+$|(^|/)Test[A-Z]\w*\.\w+$|\.t$"
)
_BESIDES = re.compile(r"(^|/)(testdata|fixtures)/|[_.-](test|spec)s?\.\w+$")


@lru_cache(maxsize=8192)
def is_test_code(path: str) -> bool:
    return bool(_CODE.search(path))


def belongs_to_tests(path: str) -> bool:
    """Test code, its data, and names that only suggest a test."""
    return is_test_code(path) or bool(_BESIDES.search(path))
