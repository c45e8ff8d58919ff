"""Selection's CPU time and prompt size as the diff grows: python -m benchmarks.selection_speed"""

import random
import time
from itertools import accumulate

from benchmarks.selection import by_path
from testyard.core.settings import SelectionSettings
from testyard.selection.diffs import ChangedFile, Diff
from testyard.selection.funnel import Funnel, Known
from testyard.selection.model_advice import prompt
from testyard.selection.rules import Rules
from testyard.selection.signals import Breakage, Candidate

TESTS = 100_000


class Project:
    """Names are drawn from 5,000 words, a few of them common and most rare, as in real code."""

    def __init__(self, seed: int) -> None:
        self.random = random.Random(seed)
        self.words = ["".join(self.random.choices("abcdefghijklmnopqrtuvwxyz", k=7)) for _ in range(5000)]
        self.odds = list(accumulate(1 / rank for rank in range(1, 5001)))
        self.modules = self.words[-50:]
        self.folders = [f"{self.random.choice(self.modules)}/{self.name('/', 2)}" for _ in range(2000)]

    def name(self, joint: str, length: int = 3) -> str:
        return joint.join(self.random.choices(self.words, cum_weights=self.odds, k=length))

    def path(self, root: str, prefix: str = "") -> str:
        return f"{root}/{self.random.choice(self.folders)}/{prefix}{self.name('_')}.py"

    def known(self, per_file: int) -> Known:
        files = [self.path("tests", "test_") for _ in range(TESTS // per_file)]
        cases = [(file, f"test_{self.name('_')}") for file in files for _ in range(per_file)]
        tests = [Candidate(f"{file}::{case}", file, scenario=case, seconds=1) for file, case in cases]
        history = [
            Breakage(
                tuple(self.path("src") for _ in range(10)), tuple(t.id for t in self.random.sample(tests, 3))
            )
            for _ in range(1000)
        ]
        return Known(tests, history)


def main() -> None:
    print(f"{TESTS:,} tests, 50 modules, 1,000 past breakages; indexing included")
    for seed, (per_file, size) in enumerate([(10, 5), (10, 500), (10, 5000), (1, 5000)]):
        project = Project(seed)  # new words each time, so that nothing is cached
        known = project.known(per_file)
        rules = Rules(modules={name: [f"src/{name}/", f"tests/{name}/"] for name in project.modules})
        diff = Diff([ChangedFile(path, path) for path in (project.path("src") for _ in range(size))])
        began = time.process_time()
        funnel = Funnel(known, diff, rules)
        ranked = time.process_time() - began
        chosen = funnel.select(SelectionSettings())
        took = time.process_time() - began
        best = [known.tests[at] for at in funnel.ranking.order[:500]]
        characters = len(prompt(diff, chosen.modules, best, 50, 100_000))
        line = (
            f"{size:5,} files, {per_file:2} tests a file: ranked in {ranked:.2f} s, selected in {took:.2f} s"
        )
        print(f"{line}; prompt {characters:,} characters")
        if size == 500:
            began = time.process_time()
            by_path(diff.paths, list({test.path for test in known.tests}))
            ratio = (time.process_time() - began) / ranked
            print(f"      the baseline's path likeness alone: {ratio:.0f} times as long")


if __name__ == "__main__":
    main()
