"""How a cluster is described wherever it appears, and the verdicts that can be given on it."""

from markupsafe import Markup

from failure_analysis.diagnosis import Verdict
from streamlit_app.components.markup import h, link, outside, show
from streamlit_app.components.parts import aside, callout, muted, table
from streamlit_app.components.words import count, sentence, spoken
from streamlit_app.session import call
from testyard.triage.clusters import DECIDED, Cluster, Source
from testyard.triage.issue_preview import preview_known_issue

VERDICTS = {verdict: spoken(verdict) for verdict in Verdict}
SOURCES = {
    Source.RULES: "from the rules",
    Source.AGENT: "from the agent",
    Source.KNOWN_ISSUE: "known issue",
    Source.PERSON: "reviewed",
}


def claim_of(cluster: Cluster) -> Markup | None:
    return h("span.toned.blue", f"claimed by {cluster.claimed_by}") if cluster.claimed_by else None


def known_issue_of(cluster: Cluster) -> Markup | None:
    if not cluster.known_issue_id:
        return None
    ticket = cluster.ticket and (
        " (",
        outside(cluster.ticket, cluster.ticket.rstrip("/").rpartition("/")[2]),
        ")",
    )
    return h("span", link("known_issue", cluster.known_issue_id), ticket)


def show_matches(cluster_id: int, error: str, tests: str) -> None:
    """The clusters that a known issue's rule reaches."""
    matches = call(preview_known_issue, cluster_id, error, tests).matches
    if matches[0].labelled:
        covered = sum(match.labelled for match in matches)
        left = len(matches) > covered and f", and leaves {len(matches) - covered:,} that it also matches"
        show(muted(f"It covers {count(covered, 'cluster')}", left, "."))
    else:
        callout("amber", f"This rule cannot be saved, because it matches no failure of cluster {cluster_id}.")
    columns = {
        "Cluster": lambda match: (
            link("cluster", match.cluster.id, match.cluster.title),
            aside(sentence(match.why_not)),
        ),
        "Matched": lambda match: f"{match.matched} of {match.failures}",
        "Covered": lambda match: "Yes" if match.labelled else "No",
    }
    table(matches, columns, wide="Cluster")


def verdict_of(cluster: Cluster) -> Markup:
    if not (cluster.verdict and cluster.source):
        return h("div.muted", "No diagnosis")
    settled = cluster.source in DECIDED
    source = h("span.toned.green", "✓ ", SOURCES[cluster.source]) if settled else SOURCES[cluster.source]
    return h("div", h("b", VERDICTS[cluster.verdict]), h("div.muted", source))
