"""How soon people rule on failures, and how often they agree with the diagnosis."""

from dataclasses import dataclass

from sqlalchemy import select

from testyard.core.actor import Actor
from testyard.core.yard import Yard
from testyard.insights.period import Calendar, Daily, Period, Rows, middle
from testyard.triage.arguments import visible
from testyard.triage.clusters import Source
from testyard.triage.tables import diagnoses


@dataclass(frozen=True)
class Reviews:
    verdicts: int
    rules_confirmed: int
    rules_corrected: int
    agent_confirmed: int
    agent_corrected: int
    median_seconds: float | None  # from a cluster's opening to a person's first verdict on it


def review_figures(
    yard: Yard, actor: Actor, project: str | None = None, period: Period | None = None
) -> Daily[Reviews]:
    """People's verdicts. One that overrules another person says nothing of the rules or the agent."""
    query = select(*diagnoses.c["at", "verdict", "judged_source", "judged_verdict", "waited"]).where(
        visible(actor, diagnoses.c.project, project), diagnoses.c.source == Source.PERSON
    )
    with yard.store.read() as conn:
        calendar = Calendar(conn, period)
        return calendar.daily(conn.execute(query.where(diagnoses.c.at >= calendar.start)).all(), _reviews)


def _reviews(rows: Rows) -> Reviews:
    judged = [(row.judged_source, row.verdict == row.judged_verdict) for row in rows]
    return Reviews(
        verdicts=len(rows),
        rules_confirmed=judged.count((Source.RULES, True)),
        rules_corrected=judged.count((Source.RULES, False)),
        agent_confirmed=judged.count((Source.AGENT, True)),
        agent_corrected=judged.count((Source.AGENT, False)),
        median_seconds=middle([row.waited for row in rows if row.waited is not None]),
    )
