"""Writes cases as JUnit XML, for results that came in no file of their own."""

import re
from collections.abc import Iterable
from pathlib import Path

from lxml import etree

from failure_analysis.reports.cases import Case, Status

_TAGS = {Status.FAILED: "failure", Status.ERRORED: "error", Status.SKIPPED: "skipped"}
_NOT_XML = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def write_junit(cases: Iterable[Case], path: Path) -> None:
    with etree.xmlfile(str(path), encoding="utf-8") as file, file.element("testsuite"):
        for case in cases:
            told = {"classname": case.classname, "name": case.name, "file": case.file}
            attributes = {key: _clean(value) for key, value in told.items() if value}
            element = etree.Element("testcase", attributes, time=f"{case.duration:g}")
            if tag := _TAGS.get(case.status):
                etree.SubElement(element, tag, message=_clean(case.message)).text = _clean(case.text)
            file.write(element, "\n")


def _clean(text: str) -> str:
    return _NOT_XML.sub("\ufffd", text)
