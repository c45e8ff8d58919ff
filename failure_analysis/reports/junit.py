"""JUnit XML in its dialects, streamed."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from sys import intern
from typing import IO, cast

from lxml import etree

from failure_analysis.reports.cases import BrokenReport, Case, NotAReport, Status, clip, seconds
from failure_analysis.reports.namesakes import blank_attempts, by_name, failed_attempts, place, scope
from failure_analysis.reports.xml_repair import cleaned, escaped

Element = etree._Element

_RESULTS = {"error": Status.ERRORED, "failure": Status.FAILED, "skipped": Status.SKIPPED}
_RERUNS = {"flakyFailure", "flakyError", "rerunFailure", "rerunError", "rerun"}
_STATUS_ATTRIBUTE = {
    **dict.fromkeys(("notrun", "disabled", "skipped", "ignored"), Status.SKIPPED),
    **dict.fromkeys(("fail", "failed", "failure"), Status.FAILED),
    "error": Status.ERRORED,
}
_FAILURES = ("{*}error", "{*}failure")
_PASSED = Status.PASSED
_CHUNK = 1 << 16
_TAIL = 1000
# Node's closing comments are the only sign of a test that failed after its subtests passed.
_NODE_FAILED = re.compile(rb"<!-- (?:fail|cancelled) [1-9]\d* -->")
_EPOCH = re.compile(r"(?:1970-01-01|1969-12-31)T\d\d:[034][05]:00(?:\.000)?Z?")  # in any time zone


def read_junit(stream: IO[bytes], as_text: Callable[[], IO[str]]) -> Iterator[Case]:
    """`as_text` opens the file anew, for when its bytes are not well-formed."""
    report = _Report()
    try:
        try:
            report.read(iter(partial(stream.read, _CHUNK), b""))
        except etree.XMLSyntaxError:
            (report := _Report(encoding="utf-8")).read(cleaned(as_text()))
    except etree.XMLSyntaxError as error:
        salvage = _Report(encoding="utf-8", recover=True)  # for the failures beyond the flaw
        with suppress(etree.XMLSyntaxError):
            salvage.read(map(escaped, cleaned(as_text())))
        report = max(report, salvage, key=lambda each: sum(case.red for case in each.cases))
        raise BrokenReport(f"truncated or malformed XML: {error.msg}") from None
    finally:
        yield from report.tests()


class _Report:
    def __init__(self, encoding: str | None = None, recover: bool = False) -> None:
        self.parser = etree.XMLPullParser(
            events=("end",),
            tag=("{*}testcase", "{*}testsuite"),
            encoding=encoding,
            recover=recover,
            resolve_entities=False,
            no_network=True,
            huge_tree=True,  # One test's output may pass libxml2's limit of 10 MB for a text node.
            remove_comments=True,
            remove_pis=True,
            collect_ids=False,
        )
        self.whole = not recover
        self.cases: list[Case] = []
        self.members: dict[Element | None, list[Case]] = defaultdict(list)  # of each open suite
        self.accounted: set[Element] = set()  # suites that show a failure for those that they count
        self.unexplained: list[Case] = []
        self.folded: dict[int, Case | None] = {}  # what stands in for an attempt, by its id()

    def read(self, chunks: Iterable[bytes]) -> None:
        tail = b""
        try:
            for chunk in chunks:
                tail = tail[-_TAIL:] + chunk[-_TAIL:]
                self.parser.feed(chunk)
                self._take_events()
            root = self.parser.close()
        finally:
            self._take_events()
        if self.whole:
            _check_root(root)
            if root.tag.endswith("testsuites"):
                if _NODE_FAILED.search(tail):
                    root.set("errors", "1")
                self._close_suite(root)

    def tests(self) -> list[Case]:
        if not self.folded:
            return self.cases
        return [test for case in self.cases if (test := self.folded.get(id(case), case))]

    def _take_events(self) -> None:
        elements = cast(list[Element], [element for _, element in self.parser.read_events()])
        parent, suite, members = None, "", self.members[None]
        for element in elements:
            if element.tag.endswith("testsuite"):
                self._close_suite(element)
                continue
            if element.getparent() is not parent:
                parent = element.getparent()
                suite, members = _suite_path(element), self.members[parent]
            get = element.get
            classname, name = get("classname") or _suite_name(element), get("name") or get("id") or ""
            case = Case(intern(classname), name, _PASSED, seconds(get("time")), get("file"), suite=suite)
            self.cases.append(case)
            members.append(case)
            if classname == "test" and suite:  # Node's class name for every test
                case.set_scope(scope(place(case.file), suite))
            if (status := get("status")) or len(element) or not name:
                self._read_result(element, case, status)
        if elements:
            del elements[:-1]  # lxml frees a node at once only if nothing refers to it
            _forget(elements[0])

    def _read_result(self, element: Element, case: Case, status: str | None) -> None:
        if status:
            case.status = _STATUS_ATTRIBUTE.get(status.lower(), _PASSED)
            if case.status is _PASSED and _never_ran(element, case):
                case.status = Status.SKIPPED
        shows_failure = len(element) and _read_children(element, case)
        if self.whole and not case.name and case.status is _PASSED and not element.get("classname"):
            # pytest names a case only once it has a result.
            case.name, case.status = "[run stopped]", Status.ERRORED
            case.message = "The run was stopped in the middle of a test, and later tests did not run."
            case.__post_init__()
        if shows_failure or case.red:
            self.accounted.update(element.iterancestors())
            if case.red and not case.text:
                self.unexplained.append(case)

    def _close_suite(self, suite: Element) -> None:
        """Read what is said of the suite and not of its cases: the output, and a failure to start."""
        if len(self.unexplained) == 1:
            self.unexplained[0].text = _text(list(suite.iterchildren("{*}system-out")))
        self.unexplained.clear()
        self._fold(suite, self.members.pop(suite, []))
        errors = [(each.get("message", ""), _text([each])) for each in suite.iterchildren(*_FAILURES)]
        counted = seconds(suite.get("errors")) + seconds(suite.get("failures"))
        if counted and self.whole and not errors and suite not in self.accounted:
            text = _text([*suite.iterchildren("{*}system-err"), *suite.iterchildren("{*}system-out")])
            errors = [("" if text else "The suite counts a failure that none of its tests shows.", text)]
        for message, text in errors:
            name = suite.get("name", "")
            self.cases.append(Case(name, "[suite failed]", Status.ERRORED, message=clip(message), text=text))
            self.accounted.update(suite.iterancestors())
        self.accounted.discard(suite)

    def _fold(self, suite: Element, cases: list[Case]) -> None:
        """Makes one test of the attempts that a runner listed one by one."""
        groups = [group for group in by_name(cases) if len({case.file for case in group}) == 1]
        declared, distinct = seconds(suite.get("tests")), len(cases) - sum(len(each) - 1 for each in groups)
        # pytest-rerunfailures lists a failed attempt as if it had passed, and leaves it out of the count.
        blank = declared != len(cases) and (declared == distinct or suite.get("name") == "pytest")
        for group in groups:
            self.folded |= blank_attempts(group) if blank and not group[0].red else failed_attempts(group)


def _never_ran(element: Element, case: Case) -> bool:
    """googletest calls a test completed even if a global set-up kept it from starting."""
    if (result := element.get("result")) != "completed":
        return result == "skipped"
    if case.duration or not _EPOCH.fullmatch(element.get("timestamp", "")):
        return False
    return not _EPOCH.fullmatch(element.getroottree().getroot().get("timestamp", ""))


def _forget(element: Element) -> None:
    """Drop what was read before `element`, so that memory does not grow with the file."""
    for node in (element, *element.iterancestors()):
        if (parent := node.getparent()) is not None:
            kept = list(parent.iterchildren(*_FAILURES, "{*}system-out", "{*}system-err"))
            if parent.tag.endswith(("testsuite", "testsuites")):
                del parent[: parent.index(node)]
                parent[:0] = [child for child in kept if child.getparent() is None]


def _suite_name(element: Element) -> str:
    suite = element.getparent()
    return "" if suite is None else suite.get("name", "")


def _suite_path(element: Element) -> str:
    names = [name for suite in element.iterancestors("{*}testsuite") if (name := suite.get("name"))]
    return " > ".join(reversed(names[:8]))[-500:]


def _read_children(element: Element, case: Case) -> bool:
    """Says whether a failure is shown, be it an expected one or an earlier attempt's."""
    children: dict[str, list[Element]] = {}
    for child in element:
        if isinstance(child.tag, str):
            children.setdefault(child.tag.rpartition("}")[2], []).append(child)
    reruns = [child for tag in children if tag in _RERUNS for child in children[tag]]
    case.reran = bool(reruns)
    results = [tag for tag in _RESULTS if tag in children]
    if results:
        case.status = _RESULTS[results[0]]
    # The failure comes before an error beside it, which is usually the teardown's.
    details = children.get("failure") or children.get("error") or children.get("skipped") or reruns[:1]
    if skips := children.get("skipped"):
        if _expects_failure(skips[0]):
            case.status, details = Status.SKIPPED, skips
        elif _could_not_start(element, skips[0]):
            case.status = Status.ERRORED
    if details:
        case.message = clip((details[0].get("message") or "").strip())
        case.text = _text(details)
    if case.red and not case.text:
        case.text = _text(children.get("system-err", []) + children.get("system-out", []))
    return bool(reruns) or "failure" in children or "error" in children


def _expects_failure(skip: Element) -> bool:
    """As Node and Catch2 say it."""
    return skip.get("type") == "todo" or skip.get("message", "").endswith("tagged with !mayfail")


def _could_not_start(element: Element, skip: Element) -> bool:
    """CTest writes a skip for each test that it did not run, and fails all but those that asked for it."""
    if element.get("status") != "notrun" or element.get("name") != element.get("classname"):
        return False
    return not (skip.get("message") or "Disabled").startswith(("SKIP_", "Disabled"))


def _text(elements: list[Element]) -> str:
    texts = (etree.tostring(each, method="text", encoding="unicode", with_tail=False) for each in elements)
    return clip("\n".join(texts).strip())


def _check_root(root: Element) -> None:
    name = root.tag.rpartition("}")[2]
    if name not in ("testsuites", "testsuite", "testcase") and root.find(".//{*}testsuite") is None:
        raise NotAReport(f"not JUnit XML: its root element is <{name}>, not <testsuites> or <testsuite>")
    declarations = root.getroottree().docinfo.internalDTD
    if declarations is not None and declarations.entities():  # type: ignore[attr-defined]
        raise BrokenReport("it declares XML entities, which are not expanded; remove its DOCTYPE")
