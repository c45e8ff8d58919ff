"""Jest, Vitest and Node's own runner. They run whole files, which scripts of ours list, choose and report."""

import json
import re

from testyard.suites.runners.runner import Additions, Ask, Named, Runner, beside, named, words


class _Files(Runner):
    takes_reports = False
    runs_files = True
    lists_in_output = False

    def test_id(self, case: Named) -> str:
        return case.classname

    def spelled(self, test: str) -> str:
        return test.partition("::")[0].removeprefix("./")

    def call(self, written: str, ask: Ask) -> str:
        swallows = re.search(r"\bnpm (?:test|t|run)\b", written) and "--" not in words(written)
        return super().call(f"{written} --" if swallows else written, ask)

    def listed(self, lines: list[str]) -> list[str]:
        return sorted(set(super().listed(lines)))

    def scripts(self, ask: Ask, *names: str) -> Additions:
        chosen = json.dumps([self.spelled(test) for test in ask.tests]).encode()
        files = {**beside("junit.cjs", *names), "chosen.json": chosen}
        return Additions([], {"TESTYARD_REPORTS": f"{ask.folder}/reports"}, files)


class Jest(_Files):
    program = named("jest|npm test")

    def additions(self, ask: Ask) -> Additions:
        added = self.scripts(ask, "jest.cjs", "jest_filter.cjs")
        added.arguments += ["--reporters=default", f"--reporters={ask.folder}/jest.cjs"]
        added.arguments += [f"--filter={ask.folder}/jest_filter.cjs"] * bool(ask.tests or ask.listing)
        added.arguments += ["--passWithNoTests"] * ask.listing
        return added


class Vitest(_Files):
    program = named("vitest|npm test")

    def additions(self, ask: Ask) -> Additions:
        added = self.scripts(ask, "vitest.mjs")
        added.arguments += ["--run", "--reporter=default", f"--reporter={ask.folder}/vitest.mjs"]
        return added


class Node(_Files):
    def additions(self, ask: Ask) -> Additions:
        """Through NODE_OPTIONS, because Node takes no option after a file's name."""
        added = self.scripts(ask, "node.mjs", "node_filter.cjs")
        options = [ask.env.get("NODE_OPTIONS", ""), f'--require="{ask.folder}/node_filter.cjs"']
        for reporter in ("spec", f'"{ask.folder}/node.mjs"'):
            options += [f"--test-reporter={reporter}", "--test-reporter-destination=stdout"]
        added.env["NODE_OPTIONS"] = " ".join(options).strip()
        return added

    def command(self, written: str, ask: Ask) -> str:
        return written
