"""The runners of C and C++ projects."""

import re

from testyard.suites.runners.runner import Additions, Ask, Named, Runner, named

_GTEST = r"(?P<classname>[^\s.]+)\.(?P<name>[^\s,]+)"
_MAX_VARIABLE = 100_000  # Linux takes 128 KiB in one variable or argument
_MAX_CMAKE_PATTERN = 30_000  # compiled, it must fit in 64 KiB


class Googletest(Runner):
    # A path with "test" in its last part, or a loop's variable.
    program = r"""(?:(?<=/)[^\s/]*(?i:test)[^\s/.]*|"?\$\{?[a-z]\w*\}?"?)(?=\s|$)"""
    printed = {
        "start": [rf"\[ RUN      \] {_GTEST}$"],
        "pass": [rf"\[       OK \] {_GTEST}(?: \((?P<ms>\d+) ms\))?$"],
        "fail": [rf"\[  FAILED  \] {_GTEST}(?:, where .*?)?(?: \((?P<ms>\d+) ms\))?$"],
        "skip": [rf"\[  SKIPPED \] {_GTEST}(?: \(\d+ ms\))?$"],
        "group": [r"^\[==========\] |^Running main\(\) from |^Note: Google Test filter"],
        "error": [r"^(?:Segmentation fault|Aborted|Bus error|Illegal instruction|Killed|Floating point exc)"],
    }

    def test_id(self, case: Named) -> str:
        return f"{case.classname}.{case.name}"

    def spelled(self, test: str) -> str:
        return test.replace("::", ".").removesuffix(".*")

    def additions(self, ask: Ask) -> Additions:
        # Variables also reach a program that a script starts.
        added = Additions(["--gtest_list_tests"] * ask.listing, {"GTEST_COLOR": "no"})
        if ask.reporting:
            added.env["GTEST_OUTPUT"] = f"xml:{ask.folder}/reports/"
        if ask.tests:
            chosen = ":".join(test if "." in test else f"{test}.*" for test in map(self.spelled, ask.tests))
            added.files["flags"] = f"--gtest_filter={chosen}\n".encode()
            added.arguments.append(f"--gtest_flagfile={ask.folder}/flags")
            added.env |= {"GTEST_FILTER": chosen} if len(chosen) < _MAX_VARIABLE else {}
        return added

    def listed(self, lines: list[str]) -> list[str]:
        tests, suite = [], None
        for line in lines:
            if suite and (test := re.fullmatch(r"  (\S+)(?:  # .*)?", line)):
                tests.append(suite[1] + test[1])
            else:
                suite = re.fullmatch(r"(\S+\.)(?:  # .*)?", line)
        return [test for test in tests if not re.search(r"(?:^|[./])DISABLED_", test)]


class CTest(Runner):
    program = named("ctest")
    # CTest writes its report last, so after a timeout this is all there is.
    _END = r"^ *\d+/\d+ +Test +#\d+: (?P<classname>(?P<name>.+?)) \.* *"
    printed = {
        "start": [r"^ +Start +\d+: (?P<classname>(?P<name>.+))"],
        "pass": [rf"{_END}Passed +(?P<seconds>[\d.]+) sec"],
        "skip": [rf"{_END}\*\*\*(?:Skipped|Not Run \(Disabled\))"],
        "fail": [rf"{_END}(?:\*\*\*|Subprocess \w+\*\*\*)"],
    }

    def test_id(self, case: Named) -> str:
        return case.name

    def additions(self, ask: Ask) -> Additions:
        if ask.listing:
            return Additions(["--show-only"])
        added = Additions(["--output-on-failure", *["--output-junit", ask.report] * ask.reporting])
        pattern = "|".join(re.sub(r"[][\\^$.|?*+()]", r"\\\g<0>", test) for test in ask.tests)
        if len(pattern) > _MAX_CMAKE_PATTERN:
            added.arguments += ["--tests-from-file", f"{ask.folder}/tests"]  # from CMake 3.29
        elif pattern:
            added.arguments += ["--tests-regex", f"^({pattern})$"]
        return added

    def listed(self, lines: list[str]) -> list[str]:
        found = (re.fullmatch(r" +Test +#\d+: (.+?)(?: \(Disabled\))?", line) for line in lines)
        return [each[1] for each in found if each]
