"""Prints who broke it."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from testyard.cli.output import say

if TYPE_CHECKING:
    from failure_analysis.suspects.ranker import Suspect
    from testyard.triage.lineups import Lineup, SuspectCommit

_SUSPECTS, _DIFFERENCES = 3, 5
_DIFF_COLOURS = {"+": "green", "-": "red"}


def say_suspects(summary: str, suspects: Sequence[Suspect | SuspectCommit], *, with_hunk: bool) -> None:
    say(f"  {summary}", bold=True)
    for place, each in enumerate(suspects[:_SUSPECTS]):
        say(f"    {each.probability:4.0%}  {each.commit[:10]}  {each.author}: {each.subject}")
        say(f"          {each.why}")
        if with_hunk and not place:
            for line in each.hunk.splitlines():
                say(f"            {line}", colour=_DIFF_COLOURS.get(line[:1]))


def say_lineup(lineup: Lineup | None, *, in_full: bool) -> None:
    if not lineup:
        return
    if lineup.culprit and lineup.lead:
        say(f"  {lineup.lead.text}", bold=True)
        say(f"    {lineup.culprit.reason}")
    elif lineup.suspects:
        shown = lineup.suspects[:1] if lineup.stands_out and not in_full else lineup.suspects
        say_suspects(
            f"Suspects, not proven. {lineup.summary}", shown, with_hunk=in_full and lineup.stands_out
        )
    elif lineup.summary and (in_full or not lineup.drifted):  # a drift's diagnosis says the same
        say(f"  {lineup.summary}", bold=True)
    if in_full and lineup.differences:
        say(f"  Besides the code, since batch {lineup.good_batch_id}:")
        for each in lineup.differences[:_DIFFERENCES]:
            say(f"    {each}")
        if more := len(lineup.differences[_DIFFERENCES:]):
            say(f"    and {more} more; --json has them")
