"""The comment's Markdown. Whatever tests, commits or models wrote goes in code spans, where it stays text."""

from testyard.core.links import link
from testyard.core.settings import Settings
from testyard.forges.forge import MAX_BODY
from testyard.merge_requests.record import Stage, SuiteChoice, TrackedRequest
from testyard.merge_requests.verdict import Blame, Failure, Verdict
from testyard.triage.lineups import SuspectCommit

APPROVE = "/testyard approve"
LISTED = 20  # lines in each list
_ROOM = MAX_BODY - 200  # the forge's client adds its marker


def code(text: str, limit: int = 160) -> str:
    line = " ".join(text.replace("`", "'").split()) or " "
    return f"`{line[:limit]}{'…' if len(line) > limit else ''}`"


def render(settings: Settings, request: TrackedRequest, verdict: Verdict | None) -> str:
    page = link(settings, "merge_request", request.id)
    parts = [f"### Testyard: {request.summary}", f"Commit {request.head} · [Open in the workbench]({page})"]
    if request.stage is Stage.NEEDS_APPROVAL:
        parts.append(
            "This code comes from a fork. To run it on the pool, a maintainer who has read this very commit "
            f"comments `{APPROVE} {request.head}`."
        )
    if verdict:
        parts.append(", ".join(f"{count:,} {status}" for status, count in verdict.counts.items() if count))
        parts += _section("Without a full answer", [code(problem, 400) for problem in verdict.problems])
        titles = {
            Blame.NEW: "New failures",
            Blame.ON_BASE: f"Already failing on {code(request.target_branch)}",
            Blame.FLAKY: "Known flaky",
        }
        for blame, title in titles.items():
            parts += _section(title, [_failure(settings, each) for each in verdict.blamed(blame)])
        suspects = {each.cluster_id: each.suspect for each in reversed(verdict.failures) if each.suspect}
        lines = [_suspect(settings, cluster_id, each) for cluster_id, each in sorted(suspects.items())]
        parts += _section("Suspects, not proven", lines)
    parts += map(_choice, request.selections)
    text = "\n\n".join(filter(None, parts))
    # Whole lines only: a cut inside a code span would bring its text to life.
    return text if len(text) <= _ROOM else text[:_ROOM].rpartition("\n")[0] + "\n\n…"


def _section(title: str, lines: list[str]) -> list[str]:
    more = [f"and {len(lines) - LISTED:,} more"] if len(lines) > LISTED else []
    listed = "\n".join(f"- {line}" for line in [*lines[:LISTED], *more])
    return [f"**{title}** ({len(lines):,})", listed] if lines else []


def _failure(settings: Settings, failure: Failure) -> str:
    cluster = link(settings, "cluster", failure.cluster_id)
    return f"{code(failure.test)}: {code(failure.error)} ([cause]({cluster}))"


def _suspect(settings: Settings, cluster_id: int, suspect: SuspectCommit) -> str:
    cluster = link(settings, "cluster", cluster_id)
    return f"{suspect.commit} {code(suspect.subject)}: {code(suspect.why, 300)} ([cause]({cluster}))"


def _choice(choice: SuiteChoice) -> str:
    notes = [code(note, 400) for note in choice.notes]
    reasons = [f"{code(test)}: {code(reason)}" for test, reason in choice.reasons.items()][:LISTED]
    listed = "\n".join(f"- {line}" for line in [*notes, *reasons])
    # A suite's name has no character that HTML would read.
    return f"<details><summary>{choice.suite}: {choice.summary}</summary>\n\n{listed}\n\n</details>"
