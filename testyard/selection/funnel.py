"""From a diff to the tests to run: path rules, the ranking, a model's advice, and the budget."""

import math
import re
import statistics
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from posixpath import commonpath, dirname
from typing import TYPE_CHECKING

from testyard.core.settings import SelectionSettings
from testyard.selection.choice import Chosen, Selection
from testyard.selection.diffs import Diff
from testyard.selection.model_advice import MAX_CANDIDATES, advise
from testyard.selection.ranker import Ranking, Weights, rank
from testyard.selection.rules import Reach, Rules, matching
from testyard.selection.signals import Breakage, Candidate, Catalogue, Change
from testyard.selection.words import folder_and_name, within
from testyard_base.errors import YardError

if TYPE_CHECKING:
    from diagnosis_agent.model import Model


@dataclass(frozen=True)
class Known:
    """What is known of one suite."""

    tests: Sequence[Candidate]
    history: Sequence[Breakage] = ()
    weights: Weights = field(default_factory=Weights)
    new_after: float = math.inf
    runs_files: bool = True  # its runner takes a file's path as an id


class Funnel:
    """One change to one suite, which must have tests."""

    def __init__(self, known: Known, diff: Diff, rules: Rules) -> None:
        self.known, self.diff, self.rules = known, diff, rules
        self.reach: Reach = rules.reach(diff.paths)
        self.tests = _spelled_as(rules, known.tests)
        self.catalogue = Catalogue(self.tests, rules.modules_of({test.path for test in self.tests}))
        change = Change(diff.paths, self.reach.modules, tuple(diff.mentions), known.new_after)
        self.ranking: Ranking = rank(self.catalogue, change, known.history, known.weights)

    def select(self, settings: SelectionSettings, model: Model | None = None) -> Selection:
        new_files = self._new_test_files()
        if new_files and not self.known.runs_files:
            return Selection.of_everything(
                len(self.tests), f"{new_files[0]} has tests that are not catalogued"
            )
        gone = self._gone()
        changed = self.catalogue.tests_in(file.new for file in self.diff.files if file.new) - gone
        candidates = self._candidates(gone | changed)
        if self.reach.matters and not (candidates or changed or new_files):
            return Selection.of_everything(len(self.tests), "the change removes every catalogued test")
        most, seconds = self._budget(settings)
        notes, advice = self._notes(), {}
        if model and len(candidates) > 1 and len(changed) < most:
            try:
                advice = self._advice(model, candidates, most)
            except YardError as error:
                notes.append(f"The model failed, so the ranking stands: {error}")
        picked = self._fill(sorted(changed), dict.fromkeys([*advice, *candidates]), most, seconds)
        reasons = dict(zip(picked, self.ranking.reasons(picked), strict=True))
        reasons |= advice | dict.fromkeys(changed, "its file changed")
        chosen = [Chosen(path, "", 0, "a new test file") for path in new_files]
        chosen += [
            Chosen(self.tests[at].id, self.catalogue.modules[at], self.tests[at].seconds, reasons[at])
            for at in picked
        ]
        return Selection(
            tests=chosen,
            requests=[*new_files, *self._requests(picked, changed)],
            total=len(self.tests) + len(new_files),
            seconds=sum(test.seconds for test in chosen),
            modules=sorted(self.reach.modules),
            widened=bool(self.reach.uncovered),
            notes=notes,
        )

    def _advice(self, model: Model, candidates: list[int], most: int) -> dict[int, str]:
        shown = [
            self.tests[at]._replace(module=self.catalogue.modules[at]) for at in candidates[:MAX_CANDIDATES]
        ]
        picks = advise(model, self.diff, self.reach.modules, shown, most)
        return {
            self.catalogue.positions[test]: reason or "the model's pick" for test, reason in picks.items()
        }

    def _notes(self) -> list[str]:
        if uncovered := self.reach.uncovered:
            more = f" and {len(uncovered) - 1} more" if len(uncovered) > 1 else ""
            return [f"No path rule covers {uncovered[0]}{more}, so the selection is widened."]
        if not self.diff.files:
            return ["No file has changed. Only commits are compared: for other edits, use --diff."]
        return [] if self.reach.matters else ["The path rules ignore every changed file."]

    def _gone(self) -> set[int]:
        """Tests whose files the change removes, or which the base has added since."""
        removed = [file.old for file in self.diff.files if file.old and file.old != file.new]
        ahead = [file.new for file in self.diff.behind if file.new and file.old != file.new]
        return self.catalogue.tests_in([*removed, *ahead])

    def _new_test_files(self) -> list[str]:
        """Those under the folder that holds this suite's tests: others belong to other suites."""
        added = [file.new for file in self.diff.files if file.new and file.old != file.new]
        files = matching(self.rules.test_files, sorted(added))
        if not files:
            return []
        root = commonpath({folder_and_name(test.path)[0].lstrip("/") for test in self.tests})
        kinds = {test.path.rpartition(".")[2] for test in self.tests} if self.known.runs_files else None
        return sorted(
            file
            for file in files
            if within(root, dirname(file))
            and (kinds is None or file.rpartition(".")[2] in kinds)
            and not self.catalogue.tests_in([file])
        )

    def _candidates(self, settled: Collection[int]) -> list[int]:
        """Likeliest first. Rules rule out other modules' tests, unless something else points at them."""
        if not self.reach.matters:
            return []
        order = [at for at in self.ranking.order.tolist() if at not in settled]
        modules = self.reach.modules
        if self.reach.uncovered or modules.isdisjoint(self.catalogue.modules[at] for at in order):
            return order
        others = self.rules.modules.keys() - modules
        pointed_at = self.ranking.having("reference") | self.ranking.having("failed_with_files")
        return [at for at in order if self.catalogue.modules[at] not in others or at in pointed_at]

    def _budget(self, settings: SelectionSettings) -> tuple[int, float]:
        if settings.max_tests or settings.max_time:
            return settings.max_tests or len(self.tests), settings.max_time or math.inf
        percent = (
            max(settings.percent, settings.widened_percent) if self.reach.uncovered else settings.percent
        )
        return max(math.ceil(len(self.tests) * percent / 100), settings.min_tests), math.inf

    def _fill(self, changed: list[int], order: Iterable[int], most: int, seconds: float) -> list[int]:
        """Changed tests run whatever they cost, and so does the likeliest test if nothing else would."""
        usual = statistics.median([test.seconds for test in self.tests if test.seconds] or [1])
        picked, order = list(changed), list(order)
        seconds -= sum(self.tests[at].seconds or usual for at in changed)
        for at in order:
            if len(picked) >= most:
                break
            if (cost := self.tests[at].seconds or usual) <= seconds:
                picked.append(at)
                seconds -= cost
        return picked or order[:1]

    def _requests(self, picked: list[int], changed: set[int]) -> list[str]:
        """A file whose tests may differ from the catalogue's is asked for whole."""
        whole = changed | self.catalogue.tests_in(file.old for file in self.diff.behind if file.old)
        ids = (re.split("::|#", self.tests[at].id)[0] if at in whole else self.tests[at].id for at in picked)
        return list(dict.fromkeys(ids))


def _spelled_as(rules: Rules, tests: Sequence[Candidate]) -> list[Candidate]:
    """A catalogue's `Query` is the rules' `query`, unless they have a `Query` too."""
    names = {name.casefold(): name for name in rules.modules}
    return [
        test._replace(module=name)
        if test.module and test.module not in rules.modules and (name := names.get(test.module.casefold()))
        else test
        for test in tests
    ]
