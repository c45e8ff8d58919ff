"""What must be true once the faults are over. Each check yields its violations, and uses no product code."""

import math
from collections import Counter, defaultdict

from tests.product.chaos.lab import GRACE
from tests.product.chaos.workload import DESIGNS, RESOURCES

ENDED = ("done", "cancelled")


def one_owner(seen):
    """A machine is given out only when free, is free only after cleaning, and runs only its owner's jobs."""
    last = defaultdict(lambda: {"state": "free", "holder": None})
    for event in seen.events:
        before, last[event["machine"]] = last[event["machine"]], event
        allowed = {
            "reserved": before["state"] == "free",
            "busy": (before["state"], before["holder"]) == ("reserved", event["holder"]),
            "preserved": (before["state"], before["holder"]) == ("busy", event["holder"]),
            "free": before["state"] in ("cleaning", "free"),
        }
        if not allowed.get(event["state"], True):
            yield f"{event} follows {before}"
    spells = _spells(seen)
    for mark in seen.marks:
        began, ended = spells[mark["batch"]].get(mark["machine"], (math.inf, 0))
        if mark["what"] == "clash":
            yield f"batch {mark['batch']} met another's processes on {mark['machine']}"
        elif not began <= mark["at"] <= ended:
            yield f"batch {mark['batch']} ran on {mark['machine']} without owning it"


def quota_kept(seen):
    projects, using = {batch["id"]: batch["project"] for batch in seen.batches}, {}
    for event in seen.events:
        project = projects[event["holder"]] if event["state"] in ("reserved", "busy", "preserved") else None
        using[event["machine"]] = project
        if project and (count := Counter(using.values())[project]) > seen.quota:
            yield f"{project} had {count} machines, over its quota of {seen.quota}"


def one_user(seen):
    """A unit exists, and passes on only once its batch's machines are clean or out of service."""
    units = {f"unit-{name}-{number + 1}" for name, count in RESOURCES.items() for number in range(count)}
    spells, last = _spells(seen, ends=("free", "quarantined")), {}
    for mark in sorted(seen.marks, key=lambda mark: mark["at"]):
        if (unit := mark["what"]).startswith("unit-"):
            began, ended = spells[mark["batch"]][mark["machine"]]
            batch, until = last.get(unit, (None, 0))
            if unit not in units or (batch != mark["batch"] and began < until):
                yield f"batch {mark['batch']} had {unit}, which was batch {batch}'s"
            last[unit] = mark["batch"], ended


def loans_kept(seen):
    """A loan that was made is kept whole until its borrower releases it, and runs no test."""
    yield from (f"loan {mark['batch']} ran its suite's tests" for mark in _marks(seen, "tested"))
    for batch in seen.batches:
        if (batch["origin"], batch["state"], batch["outcome"]) == ("loan", "done", "passed"):
            told = [entry["action"] for entry in seen.audit if entry["subject"] == f"batch:{batch['id']}"]
            if (story := [each for each in told if each.startswith("hold.")]) != [
                "hold.began",
                "hold.released",
            ]:
                yield f"loan {batch['id']} went {story}"


def nothing_leaked(seen):
    yield from (f"unit {each}" for each in seen.units)
    yield from (f"reservation {each}" for each in seen.reservations if each["state"] != "released")
    yield from (f"machine {each}" for each in seen.machines if each["state"] != "free" or each["holder"])
    yield from (f"process {each}" for each in seen.processes)
    yield from (f"pod {each}" for each in seen.pods)
    yield from (f"folder {each}" for each in seen.folders)


def nothing_stuck(seen):
    yield from (f"batch {each}" for each in seen.batches if each["step"] != "finished")
    for kind, rows in (("attempt", seen.attempts), ("task", seen.tasks)):
        yield from (f"{kind} {each}" for each in rows if each["state"] in ("pending", "running"))
    ends = defaultdict(list)
    for entry in seen.audit:
        if entry["action"] in ("batch.done", "batch.cancelled"):
            ends[entry["subject"]].append(entry["action"].removeprefix("batch."))
    for batch in seen.batches:
        if (told := ends[f"batch:{batch['id']}"]) != [batch["state"]]:
            yield f"batch {batch['id']} is {batch['state']}, and its audit trail ends it as {told}"


def nothing_run_twice(seen):
    """Only a fault that outlasts the grace, or a reboot, excuses an infrastructure error and its retry."""
    starts = Counter(
        (m["batch"], m["job"], m["machine"] * (m["job"] == "server")) for m in _marks(seen, "start")
    )
    yield from (f"{job} started {count} times" for job, count in starts.items() if count > 1)
    firsts = Counter(b["submission_id"] for b in seen.batches if not b["is_build"] and not b["retry_of"])
    if firsts != Counter(list(seen.orders)):
        yield f"{len(seen.orders)} orders became {firsts.total()} batches"
    spells = _spells(seen)
    for batch in seen.batches:
        if batch["outcome"] == "infrastructure_error" and batch["state"] == "done":
            targets = [*spells[batch["id"]], "archive"]
            if not any(blow.target in targets and _excuses(blow, batch) for blow in seen.blows):
                yield f"batch {batch['id']} was given up for no good reason: {batch['reason']}"


def true_outcomes(seen):
    """No false pass, no false failure, and no cancellation that was not asked for or not carried out."""
    reported = {mark["batch"] for mark in _marks(seen, "reported")}
    for batch, design in _designed(seen):
        number, outcome = batch["id"], batch["outcome"]
        if batch["state"] == "cancelled":
            if number not in seen.cancels:
                yield f"nobody cancelled batch {number}: {batch['reason']}"
        elif seen.cancels.get(number):
            yield f"batch {number} is {batch['state']}, though its cancellation was confirmed"
        elif outcome == "passed" and (design.outcome != "passed" or number not in reported):
            yield f"batch {number} is a false pass"
        elif outcome == "infrastructure_error" and batch["origin"] == "loan":
            continue  # A loan is not retried, and `nothing_run_twice` asks for the excuse.
        elif outcome != design.outcome and not batch["retried_by"]:
            yield f"batch {number} should be {design.outcome}, and is {outcome}: {batch['reason']}"


def no_result_lost(seen):
    results = defaultdict(list)
    for row in seen.results:
        results[row["batch_id"]].append(row["status"])
        if row["duration"] != row["batch_id"]:
            yield f"batch {row['batch_id']} has a result of batch {row['duration']:g}"
    yield from (
        f"attempt {each} gave up its diagnosis" for each in seen.attempts if each["reason"] == "crashed"
    )
    judged = set()
    for batch, design in _designed(seen):
        if batch["state"] == "done" and batch["outcome"] == design.outcome:
            judged.add(batch["id"])
            if sorted(results[batch["id"]]) != design.results.split():
                yield f"batch {batch['id']} has the results {results[batch['id']]}, not {design.results}"
    kept = {(file["batch_id"], file["name"]) for file in seen.files}
    for mark in _marks(seen, "start"):
        log = f"{mark['machine']}/{mark['job'].replace('rerun', 'rerun-1')}.log"
        if mark["batch"] in judged and mark["job"] != "setup" and (mark["batch"], log) not in kept:
            yield f"batch {mark['batch']} has lost {log}"
    for file in seen.files:
        if (size := seen.archived.get(file["key"])) != file["size"]:
            yield f"the archive has {size} of the {file['size']} bytes of {file['key']}"


def no_notification_lost(seen):
    """Delivery is at least once, so a repeat is no fault unless it says something else."""
    ends = defaultdict(set)
    for event in seen.received:
        if event["kind"] == "batch.finished":
            ends[event["data"]["id"]].add((event["data"]["state"], event["data"]["outcome"]))
    for batch in seen.batches:
        if ends[batch["id"]] != {(batch["state"], batch["outcome"])}:
            yield f"batch {batch['id']} was announced as {ends[batch['id']] or 'nothing'}"
    kinds = {event["key"]: event["kind"] for event in seen.received}
    yield from (f"event {each} never arrived" for each in seen.outbox if each["event_key"] not in kinds)
    for kind in ("hold.began", "hold.shortened", "hold.refused"):
        happened, told = sum(entry["action"] == kind for entry in seen.audit), Counter(kinds.values())[kind]
        if told != happened:
            yield f"{kind} happened {happened} times, and was told {told} times"


def airflow_agrees(seen):
    """Every run ends, and a batch's run is green only if it passed."""
    yield from (f"run {run} is {state}" for run, state in seen.runs.items() if state in ("queued", "running"))
    for batch in seen.batches:
        colour = "success" if batch["outcome"] == "passed" and not batch["cancelled_by"] else "failed"
        if batch["dag_run_id"] and (shown := seen.runs.get(batch["dag_run_id"])) != colour:
            yield f"batch {batch['id']} is {batch['outcome']}, and its run {shown}"


CHECKS = [
    *(one_owner, one_user, quota_kept, loans_kept, nothing_leaked, nothing_stuck),
    *(nothing_run_twice, true_outcomes, no_result_lost, no_notification_lost, airflow_agrees),
]


def violations(seen):
    return {check.__name__: found for check in CHECKS if (found := list(check(seen)))}


def _marks(seen, what):
    return [mark for mark in seen.marks if mark["what"] == what]


def _designed(seen):
    for batch in seen.batches:
        if not batch["is_build"] and batch["state"] in ENDED and batch["submission_id"] in seen.orders:
            yield batch, DESIGNS[seen.orders[batch["submission_id"]].design]


def _spells(seen, ends=("free",)):
    """By batch and machine: from when it became busy until it was next free."""
    spells, users = defaultdict(dict), {}
    for event in seen.events:
        machine = event["machine"]
        if event["state"] == "busy":
            users[machine] = event["holder"]
            spells[event["holder"]][machine] = [event["at"], math.inf]
        elif event["state"] in ends and machine in users:
            spells[users.pop(machine)][machine][1] = event["at"]
    return spells


def _excuses(blow, batch):
    serious = blow.fault == "reboot_host" or blow.ended - blow.began >= GRACE
    return serious and blow.began <= batch["finished_at"] and (batch["started_at"] or math.inf) <= blow.ended
