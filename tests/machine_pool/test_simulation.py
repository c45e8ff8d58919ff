import csv
from dataclasses import astuple, replace

import pytest

from machine_pool.simulation import PADDING_SECONDS, Job, read_trace, simulate
from tests.support.admission import random_jobs
from testyard_base.csv_sheets import SheetError

HEADER = "job,submit_s,machines,runtime_s,limit_s,user\n"


def write_trace(path, jobs):
    path.write_text(HEADER + "".join(",".join(map(str, astuple(job))) + "\n" for job in jobs))
    return path


def read_rows(path):
    return [(name, *map(float, rest)) for name, *rest in list(csv.reader(path.read_text().splitlines()))[1:]]


@pytest.mark.parametrize("seed", range(3))
def test_the_exported_promises_always_stand_and_are_kept(cli, tmp_path, seed):
    jobs = random_jobs(seed)
    trace, schedule, exported = write_trace(tmp_path / "t.csv", jobs), tmp_path / "s.csv", tmp_path / "p.csv"
    cli("pool", "simulate", trace, "--machines", "32", "--schedule", schedule, "--promises", exported)
    starts, rows = dict(read_rows(schedule)), read_rows(exported)
    promises = {name: (made, start_by) for name, made, start_by in reversed(rows)}
    assert len(promises) > 10
    assert all(starts[name] <= start_by <= promises[name][1] for name, _, start_by in rows)

    earlier_started = 0
    for job in jobs:
        start = starts[job.name]
        assert start >= job.submit
        assert sum(j.machines for j in jobs if starts[j.name] <= start < starts[j.name] + j.runtime) <= 32
        longest_waiter_from = max(job.submit, earlier_started)
        if start > longest_waiter_from:
            made, start_by = promises[job.name]
            in_play = [j.limit for j in jobs if starts[j.name] <= made < starts[j.name] + j.runtime]
            assert made == longest_waiter_from
            assert start_by <= made + 3 * (max(job.limit, *in_play) + PADDING_SECONDS)
        earlier_started = max(earlier_started, start)


def test_no_decision_depends_on_a_runtime_that_has_not_ended():
    jobs = random_jobs(4)
    starts, moment = simulate(jobs, 32).starts, jobs[250].submit
    changed = [replace(j, runtime=j.limit) if starts[j.name] + j.runtime > moment else j for j in jobs]
    other = simulate(changed, 32).starts
    assert other != starts
    assert {n: t for n, t in other.items() if t <= moment} == {n: t for n, t in starts.items() if t <= moment}


@pytest.mark.parametrize("scale", [1 / 64, 128])
def test_the_schedule_is_the_same_at_any_time_scale(scale, monkeypatch):
    monkeypatch.setattr("machine_pool.simulation.PADDING_SECONDS", 0)
    jobs = random_jobs(5)
    scaled = [
        replace(j, submit=j.submit * scale, runtime=j.runtime * scale, limit=j.limit * scale) for j in jobs
    ]
    assert simulate(scaled, 32).starts == {name: t * scale for name, t in simulate(jobs, 32).starts.items()}


def test_jobs_of_no_length_are_scheduled():
    jobs = [Job("a", 0, 2, 0, 0), Job("b", 0, 2, 0, 10), Job("c", 0, 2, 0, 0), Job("d", 5, 1, 3, 10)]
    assert simulate(jobs, 2).starts == {"a": 0, "b": 0, "c": 0, "d": 5}


def test_every_bad_row_of_a_trace_is_named(tmp_path):
    trace = tmp_path / "t.csv"
    trace.write_text(
        HEADER + "a,0,1,5,10,u\na,0,1,5,10,u\nb,0,9,5,10,u\nc,nan,1,5,10,u\nd,0,1,50,10,u\ne,0,0,5,10,u\n"
    )
    with pytest.raises(SheetError) as error:
        read_trace(trace, 4)
    assert str(error.value).replace(f"{trace}: ", "").splitlines() == [
        "row 3: job a is also in row 2",
        "row 4: job b needs 9 machines, and the pool has 4",
        "row 5: submit_s is 'nan', and must be a number of at least 0",
        "row 6: job d runs for 50 s, past its limit of 10 s",
        "row 7: machines is '0', and must be a number of at least 1",
    ]
