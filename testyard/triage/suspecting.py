"""Draws up the lineup of each cluster that a batch found new or returned."""

import logging
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

from sqlalchemy import Connection, exists, select

from failure_analysis.grouping.signatures import Signature, signature, signatures
from failure_analysis.reports.cases import Case, Status
from testyard.core.store.bulk import where_in
from testyard.core.yard import Yard
from testyard.triage.batch_run import load_batch_run
from testyard.triage.catalogue import Transaction
from testyard.triage.clusters import OPEN, take_turn
from testyard.triage.fingerprints import Difference, differences, what_else
from testyard.triage.lineups import IN_THIS_EPISODE, SuspectCommit
from testyard.triage.ranges import Good, Ranges
from testyard.triage.tables import (
    RESULT_OF_FAILURE,
    cluster_branches,
    clusters,
    failures,
    lineups,
    results,
    sightings,
    tests,
)
from testyard_base.masking import Masker

log = logging.getLogger(__name__)

MOST_RANKED = 200  # of a batch's clusters, the largest
MOST_DIFFERENCES = 200
_SAMPLED_TESTS = 10
_SLIGHTEST_CHANCE = 0.001
_REMEMBERED_CULPRITS = 200

type Members = Mapping[int, Sequence[Signature]]


@dataclass(frozen=True)
class _Onset:
    cluster_id: int
    good: Good
    broke_before: set[str]
    differences: list[Difference]


def draw_up_lineups(
    ranges: Ranges, transaction: Transaction, masker: Masker, members: Members | None = None
) -> None:
    """Safe to repeat. `members` saves reading each cluster's failures back from the store."""
    with ranges.yard.store.read() as conn:
        if not (onsets := _onsets(conn, ranges, _due(conn, ranges), masker)):
            return
        members = members or _stored_members(conn, ranges.run.batch_id)
    _store(transaction, ranges, onsets, _lineups(ranges, onsets, members, masker))


def draw_up_anew(yard: Yard, cluster_id: int) -> None:
    """For a cluster that was split off."""
    with yard.store.read() as conn:
        broke = select(cluster_branches.c.first_bad_batch_id).filter_by(cluster_id=cluster_id)
        runs = [load_batch_run(conn, batch_id) for batch_id in conn.scalars(broke).all()]
    for run in runs:
        draw_up_lineups(Ranges(yard, run), yard.store.write, Masker())


def _due(conn: Connection, ranges: Ranges) -> list[int]:
    run, standing = ranges.run, cluster_branches.c
    if run.sick or not (run.mainline or ranges.target):
        return []
    done = select(lineups.c.cluster_id).filter_by(batch_id=run.batch_id)
    met = select(sightings.c.cluster_id).where(
        sightings.c.batch_id == run.batch_id, sightings.c.cluster_id.not_in(done)
    )
    there = select(standing.cluster_id).where(standing.cluster_id == sightings.c.cluster_id)
    if ranges.target:
        met = met.where(
            ~there.where(standing.branch == ranges.target.branch, standing.mark.in_(OPEN)).exists()
        )
    else:
        # The batch that met it first may be of a suite that has never passed.
        there = there.filter_by(branch=run.branch, submission_id=run.submission_id)
        met = met.where(there.where(~exists().where(IN_THIS_EPISODE)).exists())
    return list(conn.scalars(met.order_by(sightings.c.tests.desc(), sightings.c.cluster_id)))


def _onsets(conn: Connection, ranges: Ranges, cluster_ids: list[int], masker: Masker) -> list[_Onset]:
    if not cluster_ids:
        return []
    batch_id, theirs = ranges.run.batch_id, defaultdict(list)
    query = select(failures.c.cluster_id, failures.c.test_id).filter_by(batch_id=batch_id)
    for cluster_id, test_id in conn.execute(query.order_by(failures.c.id)):
        theirs[cluster_id].append(test_id)
    # The batch's own failure is only as good as a stand-in, so it speaks where no test does.
    samples = {id: [*filter(None, theirs[id])][:_SAMPLED_TESTS] or [None] for id in cluster_ids}
    passes = ranges.last_good(conn, {test for sample in samples.values() for test in sample})
    goods = {
        id: max(known, key=lambda good: good.batch_id or 0)
        for id, sample in samples.items()
        if (known := [passes[test] for test in sample if test in passes])
    }
    broke = _broke_before(conn, ranges.run.project) if goods else {}
    changed = {
        id: differences(conn, id, batch_id, masker) for id in {good.batch_id for good in goods.values()} if id
    }
    return [
        _Onset(
            id,
            good,
            {path for test in theirs[id] for path in broke.get(test, ())},
            changed[good.batch_id] if good.batch_id else [],
        )
        for id, good in goods.items()
    ]


def _broke_before(conn: Connection, project: str) -> dict[int, set[str]]:
    """For each test, the files of the commits that were proven to have broken it."""
    proven = select(*lineups.c["cluster_id", "batch_id", "culprit_files"]).filter_by(project=project)
    proven = proven.where(lineups.c.culprit.is_not(None)).order_by(lineups.c.id.desc())
    files = {row[:2]: row.culprit_files for row in conn.execute(proven.limit(_REMEMBERED_CULPRITS))}
    query = select(*failures.c["cluster_id", "batch_id", "test_id"]).where(failures.c.test_id.is_not(None))
    found = defaultdict(set)
    for row in where_in(conn, query, failures.c.batch_id, {batch_id for _, batch_id in files}):
        found[row.test_id].update(files.get(row[:2], ()))
    return found


def _stored_members(conn: Connection, batch_id: int) -> Members:
    query = select(
        *failures.c["cluster_id", "error"], *tests.c["name", "file"], *results.c["message", "text"]
    )
    query = query.select_from(failures).outerjoin(results, RESULT_OF_FAILURE)
    query = query.outerjoin(tests, tests.c.id == failures.c.test_id).where(failures.c.batch_id == batch_id)
    cases, found = defaultdict(list), defaultdict(list)
    for row in conn.execute(query):
        if row.name:
            classname, _, name = row.name.partition("::")
            said = {"file": row.file or None, "message": row.message, "text": row.text}
            cases[row.cluster_id].append(Case(classname, name, Status.FAILED, **said))
        else:
            found[row.cluster_id].append(signature(Case("", "", Status.ERRORED, message=row.error)))
    return {id: found[id] + signatures(cases[id]) for id in {*cases, *found}}


def _lineups(ranges: Ranges, onsets: list[_Onset], members: Members, masker: Masker) -> list[dict[str, Any]]:
    bad, by_commit = ranges.run.commit, defaultdict(list)
    for onset in onsets[:MOST_RANKED]:
        if ranges.repository and bad and onset.good.commit not in (None, bad):
            by_commit[onset.good.commit].append(onset)
    ranked: dict[int, dict[str, Any]] = {}
    for good, some in by_commit.items():
        ranked |= _rank(ranges, good or "", some, members, masker)
    rows = []
    for place, onset in enumerate(onsets):
        row = {"good": onset.good.commit, "bad": bad, "summary": ""} | ranked.get(onset.cluster_id, {})
        same_code = bool(bad) and (row["good"] == row["bad"] or row.get("suspects") == [])
        found, in_full = onset.differences, place < MOST_RANKED
        found = _telling_first(found, members.get(onset.cluster_id, ())) if in_full else found
        row["differences"] = list(map(vars, found[: MOST_DIFFERENCES if in_full else 1]))
        row["drifted"] = same_code and any(each.is_dependency for each in found)
        if same_code:
            besides = what_else(found) and f"The code did not change, but {what_else(found)}"
            row["summary"] = besides or row["summary"] or "It has passed on this very commit."
        rows.append(row)
    return rows


def _rank(
    ranges: Ranges, good: str, onsets: list[_Onset], members: Members, masker: Masker
) -> dict[int, dict[str, Any]]:
    ids = [onset.cluster_id for onset in onsets]
    if isinstance(changes := ranges.since(good), str):
        return {
            id: {"summary": masker.mask(f"The commits could not be ranked: {changes}")[:500]} for id in ids
        }
    from failure_analysis.suspects.ranker import rank_suspects

    # The ranker takes the tests that it is not shown to pass.
    others = [*members.keys() - set(ids)][:MOST_RANKED]
    before = [onset.broke_before for onset in onsets] + [set() for _ in others]
    try:
        rankings = rank_suspects(changes, [members[id] for id in ids + others], before, masker)
    except Exception as error:  # No repository, however odd, may cost a batch its results.
        log.exception("batch %s: its commits could not be ranked", ranges.run.batch_id)
        return {id: {"summary": f"The commits could not be ranked: {type(error).__name__}"} for id in ids}
    kept = [field.name for field in fields(SuspectCommit)]
    return {
        id: {
            "good": changes.good,
            "bad": changes.bad,
            "summary": ranking.summary,
            "stands_out": ranking.stands_out,
            "suspects": [
                {name: _storable(getattr(each, name)) for name in kept} for each in ranking.suspects
            ],
            "chances": {key: round(p, 4) for key, p in ranking.chances.items() if p >= _SLIGHTEST_CHANCE},
        }
        for id, ranking in zip(ids, rankings, strict=False)
    }


def _storable(value: object) -> object:
    """Git gives bytes that are not UTF-8 as lone surrogates, which MySQL's JSON refuses."""
    return value.encode(errors="replace").decode() if isinstance(value, str) else value


def _telling_first(found: list[Difference], members: Sequence[Signature]) -> list[Difference]:
    said = " ".join(f"{each.case.message} {each.case.text[:20_000]}" for each in members[:3]) if found else ""
    words = set(re.findall(r"\w+", said.lower().replace("-", "_")))
    return sorted(
        found,
        key=lambda each: (
            not each.is_dependency,
            each.name.rpartition(" ")[2].lower().replace("-", "_") not in words,
            None in (each.before, each.after),
        ),
    )


def _store(
    transaction: Transaction, ranges: Ranges, onsets: list[_Onset], rows: list[dict[str, Any]]
) -> None:
    run = ranges.run
    common = {"project": run.project, "batch_id": run.batch_id, "branch": run.branch}
    common |= {"submission_id": run.submission_id, "stands_out": False, "suspects": [], "chances": {}}
    with transaction() as conn:
        take_turn(conn, run.project)
        query = select(*clusters.c["id", "merged_into"])  # a person may have merged one meanwhile
        homes = {
            row.id: row.merged_into or row.id
            for row in where_in(conn, query, clusters.c.id, [onset.cluster_id for onset in onsets])
        }
        conn.execute(
            lineups.insert(),
            [
                common | row | {"cluster_id": homes[onset.cluster_id], "good_batch_id": onset.good.batch_id}
                for onset, row in zip(onsets, rows, strict=True)
            ],
        )
