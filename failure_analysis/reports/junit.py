"""JUnit XML in its dialects, streamed."""

from collections.abc import Iterator
from sys import intern
from typing import IO, cast

from lxml import etree

from failure_analysis.reports.cases import BrokenReport, Case, NotAReport, Status, clip, seconds

Element = etree._Element

_RESULTS = {"error": Status.ERRORED, "failure": Status.FAILED, "skipped": Status.SKIPPED}
_RERUNS = {"flakyFailure", "flakyError", "rerunFailure", "rerunError", "rerun"}
_STATUS_ATTRIBUTE = {
    **dict.fromkeys(("notrun", "disabled", "skipped", "ignored"), Status.SKIPPED),
    **dict.fromkeys(("fail", "failed", "failure"), Status.FAILED),
    "error": Status.ERRORED,
}
_PASSED = Status.PASSED
_CHUNK = 1 << 16


def read_junit(stream: IO[bytes]) -> Iterator[Case]:
    parser = etree.XMLPullParser(
        events=("end",),
        tag=("{*}testcase", "{*}testsuite"),
        resolve_entities=False,
        no_network=True,
        huge_tree=True,  # One test's output may pass libxml2's limit of 10 MB for a text node.
        remove_comments=True,
        remove_pis=True,
        collect_ids=False,
    )
    unexplained: list[Case] = []
    try:
        while chunk := stream.read(_CHUNK):
            parser.feed(chunk)
            yield from _cases(parser, unexplained)
        root = parser.close()
    except etree.XMLSyntaxError as error:
        raise BrokenReport(f"truncated or malformed XML: {error.msg}") from None
    yield from _cases(parser, unexplained)
    _check_root(root)


def _cases(parser: etree.XMLPullParser, unexplained: list[Case]) -> list[Case]:
    elements = cast(list[Element], [element for _, element in parser.read_events()])
    cases = []
    for element in elements:
        if element.tag.endswith("testsuite"):
            cases += _close_suite(element, unexplained)
            continue
        get = element.get
        classname, name = get("classname") or _suite_name(element), get("name") or get("id") or ""
        cases.append(case := Case(intern(classname), name, _PASSED, seconds(get("time")), get("file")))
        if status := get("status"):
            case.status = _STATUS_ATTRIBUTE.get(status.lower(), _PASSED)
        if len(element):
            _read_children(element, case)
            if not case.text and case.red:
                unexplained.append(case)
    if elements:
        del elements[:-1]  # lxml frees a node at once only if nothing refers to it
        _forget(elements[0])
    return cases


def _forget(element: Element) -> None:
    """Drop what was read before `element`, so that memory does not grow with the file."""
    for node in (element, *element.iterancestors()):
        if (parent := node.getparent()) is not None:
            kept = list(parent.iterchildren("{*}error", "{*}failure", "{*}system-out"))
            if parent.tag.endswith(("testsuite", "testsuites")):
                del parent[: parent.index(node)]
                parent[:0] = [child for child in kept if child.getparent() is None]


def _suite_name(element: Element) -> str:
    suite = element.getparent()
    return "" if suite is None else suite.get("name", "")


def _read_children(element: Element, case: Case) -> None:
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
    if details:
        case.message = clip((details[0].get("message") or "").strip())
        case.text = _text(details)
    if case.red and not case.text:
        case.text = _text(children.get("system-err", []) + children.get("system-out", []))


def _text(elements: list[Element]) -> str:
    texts = (etree.tostring(each, method="text", encoding="unicode", with_tail=False) for each in elements)
    return clip("\n".join(texts).strip())


def _close_suite(suite: Element, unexplained: list[Case]) -> list[Case]:
    """Read what Bazel and Ant say of the suite and not of its cases: the output, and a failure to start."""
    if len(unexplained) == 1:
        unexplained[0].text = _text(list(suite.iterchildren("{*}system-out")))
    unexplained.clear()
    name = suite.get("name", "")
    return [
        Case(
            name,
            "[suite failed]",
            Status.ERRORED,
            message=clip(error.get("message", "")),
            text=_text([error]),
        )
        for error in suite.iterchildren("{*}error", "{*}failure")
    ]


def _check_root(root: Element) -> None:
    name = root.tag.rpartition("}")[2]
    if name not in ("testsuites", "testsuite", "testcase") and root.find(".//{*}testsuite") is None:
        raise NotAReport(f"not JUnit XML: its root element is <{name}>, not <testsuites> or <testsuite>")
    declarations = root.getroottree().docinfo.internalDTD
    if declarations is not None and declarations.entities():  # type: ignore[attr-defined]
        raise BrokenReport("it declares XML entities, which are not expanded; remove its DOCTYPE")
