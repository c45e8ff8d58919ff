"""How a cluster is described wherever it appears, and the verdicts that can be given on it."""

from markupsafe import Markup

from diagnosis_agent.report import Verdict
from streamlit_app.components.markup import h
from streamlit_app.components.words import spoken
from testyard.triage.clusters import Cluster, Source

VERDICTS = {verdict: spoken(verdict) for verdict in Verdict}
SOURCES = {
    Source.RULES: "from the rules",
    Source.AGENT: "from the agent",
    Source.KNOWN_ISSUE: "known issue",
    Source.PERSON: "reviewed",
}


def verdict_of(cluster: Cluster) -> Markup:
    if not (cluster.verdict and cluster.source):
        return h("div.muted", "No diagnosis")
    settled = cluster.source in (Source.PERSON, Source.KNOWN_ISSUE)
    source = h("span.toned.green", "✓ ", SOURCES[cluster.source]) if settled else SOURCES[cluster.source]
    return h("div", h("b", VERDICTS[cluster.verdict]), h("div.muted", source))
