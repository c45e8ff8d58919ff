"""How a cluster is described wherever it appears, and the verdicts that can be given on it."""

from markupsafe import Markup

from failure_analysis.diagnosis import Verdict
from streamlit_app.components.markup import h, link, show
from streamlit_app.components.parts import muted, table
from streamlit_app.components.words import count, spoken
from streamlit_app.session import call
from testyard.triage.clusters import DECIDED, Cluster, Source
from testyard.triage.known_issues import preview_known_issue

VERDICTS = {verdict: spoken(verdict) for verdict in Verdict}
SOURCES = {
    Source.RULES: "from the rules",
    Source.AGENT: "from the agent",
    Source.KNOWN_ISSUE: "known issue",
    Source.PERSON: "reviewed",
}


def claim_of(cluster: Cluster) -> Markup | None:
    return h("span.toned.blue", f"claimed by {cluster.claimed_by}") if cluster.claimed_by else None


def show_matches(cluster_id: int, error: str, tests: str) -> None:
    """The clusters that a known issue's rule reaches."""
    matches = call(preview_known_issue, cluster_id, error, tests).matches
    show(muted(f"It matches {count(len(matches), 'cluster')} in the project's history."))
    columns = {
        "Cluster": lambda match: link("cluster", match.cluster.id, match.cluster.title),
        "Failures": lambda match: f"{match.matched} of {match.failures}",
    }
    table(matches, columns, wide="Cluster")


def verdict_of(cluster: Cluster) -> Markup:
    if not (cluster.verdict and cluster.source):
        return h("div.muted", "No diagnosis")
    settled = cluster.source in DECIDED
    source = h("span.toned.green", "✓ ", SOURCES[cluster.source]) if settled else SOURCES[cluster.source]
    return h("div", h("b", VERDICTS[cluster.verdict]), h("div.muted", source))
