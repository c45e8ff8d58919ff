"""What a known issue matches beyond its own cluster."""

import fnmatch
import re
from dataclasses import dataclass
from functools import lru_cache


@dataclass(frozen=True)
class IssueRule:
    """Text to find in the primary error and in the test's id. Only `*` is special: it stands for anything."""

    error: str
    tests: str = ""

    def matches(self, error: str, test: str) -> bool:
        return bool(self.error and _pattern(self.error).match(error) and _pattern(self.tests).match(test))


@lru_cache(maxsize=4096)
def _pattern(text: str) -> re.Pattern[str]:
    literal = re.sub(r"([\[?])", r"[\1]", text)
    return re.compile(fnmatch.translate(f"*{literal}*"), re.IGNORECASE)
