"""Say in one sentence, which can be checked against the diff, why a commit is suspected."""

from collections.abc import Sequence

from failure_analysis.suspects.changes import Changes, Spot, Vector
from failure_analysis.suspects.leads import SENTENCES
from failure_analysis.suspects.signals import SIGNALS, Evidence
from failure_analysis.suspects.tree import Role


def reason(
    changes: Changes, commit: int, evidence: Sequence[Evidence], weights: Vector
) -> tuple[str, Spot, int]:
    """The sentence, and the spot and line that it points at."""
    weight = dict(zip(SIGNALS, weights.tolist(), strict=True))
    leads = [lead for each in evidence for kind in SENTENCES if (lead := each.leads.get((kind, commit)))]
    if leads:
        lead = max(leads, key=lambda lead: lead.strength * weight[lead.kind])
        return lead.sentence, lead.spot, lead.line or min(lead.spot.lines)
    spots = [spot for spot in changes.by_commit[commit] if spot.role is not Role.PROSE]
    spot = max(spots, key=lambda spot: (spot.role is Role.PRODUCT, spot.fresh, len(spot.text)))
    return f"It changed {spot.place}.", spot, min(spot.lines)
