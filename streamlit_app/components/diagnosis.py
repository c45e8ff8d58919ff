"""A cluster's diagnosis, and the evidence that it cites."""

from failure_analysis.diagnosis import SourceCitation
from failure_analysis.logs.lines import Line
from streamlit_app.components import logs
from streamlit_app.components.clusters import SOURCES, VERDICTS
from streamlit_app.components.crash import show_crash
from streamlit_app.components.markup import h, show
from streamlit_app.components.parts import aside, empty, muted, panel, prose
from streamlit_app.components.words import count, sentence, when
from testyard.triage.clusters import DECIDED
from testyard.triage.details import ClusterDetail
from testyard.triage.diagnoses import StoredDiagnosis


def show_diagnosis(diagnosis: StoredDiagnosis | None, has_machines: bool) -> None:
    """Advice on the machines is of use only while the batch has them."""
    if diagnosis is None:
        return panel(muted("No diagnosis yet."))
    report = diagnosis.report
    parts: list[object] = [
        h("div.spread", h("h3", "Diagnosis"), aside(report.model, when(diagnosis.at))),
        h("div.row", h("b.lead", VERDICTS[report.verdict]), _source(diagnosis)),
        prose(report.summary),
    ]
    if report.root_cause and report.root_cause not in report.summary:
        parts += [h("h3", "Root cause"), prose(report.root_cause)]
    if report.commit:
        parts += [h("h3", "The agent suspects"), prose(f"{report.commit:.12} {report.commit_title}")]
    parts += map(_quoted, report.source)
    for title, items in (("Next steps", report.next_steps), ("Missing evidence", report.missing_evidence)):
        if items:
            parts += [h("h3", title), h("ul", (h("li.prose", item) for item in items))]
    if has_machines and (advice := report.machine).reason:
        parts += [h("h3", f"Advice: {advice.action} the machines"), prose(sentence(advice.reason))]
    return panel(parts)


def _quoted(cited: SourceCitation) -> object:
    lines = (Line(number, text) for number, text in enumerate(cited.lines, cited.first))
    title = (cited.note and h("b", cited.note), muted(f"{cited.file}, at the tested commit"))
    return logs.excerpt(title, logs.numbered(lines))


def _source(diagnosis: StoredDiagnosis) -> object:
    if diagnosis.source in DECIDED:
        return h("span.toned.green", f"✓ reviewed by {diagnosis.author}")
    confidence = diagnosis.report.confidence
    return muted(SOURCES[diagnosis.source], confidence and f", {confidence:.0%} sure")


def show_evidence(detail: ClusterDetail) -> None:
    if (by_rules := detail.context.by_rules) and (crash := by_rules.report.crash):
        show_crash(crash)
    if (diagnosis := detail.diagnosis) and diagnosis.report.evidence:
        errors = {test.error for test in detail.context.tests if test.error}
        first, *rest = (logs.cited(diagnosis.batch_id, each, errors) for each in diagnosis.report.evidence)
        more = rest and h("details", h("summary.muted", count(len(rest), "more excerpt")), rest)
        show(h("div.evidence", first, more))
    elif tests := detail.context.tests:
        show(logs.excerpt(h("b", tests[0].name), h("div.output", tests[0].text or tests[0].message)))
    else:
        empty("No log lines are cited")
