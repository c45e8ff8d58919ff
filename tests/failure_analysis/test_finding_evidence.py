import gzip
import json
import random

import lightgbm
import numpy as np
import pytest

from benchmarks import train_ranker
from failure_analysis.logs.evidence import cause_line, excerpts, find_evidence
from failure_analysis.logs.scoring import Study, lay_out, settle

CAUSES = {
    "compiler": "src/ledger.c:212:9: error: 'balance' undeclared (first use in this function)",
    "traceback": "Traceback (most recent call last):\n  File \"app/pay.py\", line 7\nKeyError: 'iban'",
    "sanitizer": "==41==ERROR: AddressSanitizer: heap-use-after-free on address 0x6020000000f0",
    "oops": "[ 8123.441200] BUG: kernel NULL pointer dereference, address: 0000000000000008",
    "oom": "[ 8123.441200] Out of memory: Killed process 4242 (mysqld) total-vm:9000000kB",
    "database": "2026-03-01 10:00:00.1 UTC [77] PANIC:  could not locate a valid checkpoint record",
}


def calm(count):
    return "".join(
        f"10:00:{n % 60:02} INFO worker {n % 7} served request {n * 7919:x}\n" for n in range(count)
    )


def noisy(count):
    return "".join(f"10:00:{n % 60:02} ERROR request {n * 7919:x} failed, will retry\n" for n in range(count))


def varied(count):
    words = ["".join(random.Random(n).choices("ghijklmnopqrstuvwxyz", k=6)) for n in range(999)]
    pick = random.Random(0).choices
    return "".join(f"ERROR {' '.join(pick(words, k=5))}\n" for _ in range(count))


@pytest.fixture
def write(tmp_path):
    def write(text, name="run.log"):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return tmp_path / name

    return write


def shown(excerpts):
    return {line.number: line.text for excerpt in excerpts for line in excerpt.lines}


@pytest.mark.parametrize("cause", CAUSES.values(), ids=CAUSES)
@pytest.mark.parametrize(("filler", "count"), [(calm, 20), (calm, 3000), (noisy, 3000), (noisy, 30_000)])
def test_a_cause_far_from_the_end_comes_first_and_names_the_log(write, cause, filler, count):
    log = write(f"{filler(count)}{cause}\n{filler(count)}")
    number = count + 1 + cause.count("\n")
    assert number in shown(find_evidence(log)[:1])
    assert cause_line(log).number == number


@pytest.mark.parametrize("filler", [calm, noisy])
def test_an_error_of_no_known_form_is_found_by_its_rarity(write, filler):
    log = write(f"{filler(30_000)}10:00:00 ERROR checksum of the journal is wrong\n{filler(30_000)}")
    assert 30_001 in shown(find_evidence(log, 10))


def test_a_known_form_is_found_among_errors_that_all_differ(write):
    assert 30_001 in shown(
        find_evidence(write(f"{varied(30_000)}{CAUSES['compiler']}\n{varied(30_000)}"), 10)
    )


@pytest.mark.parametrize("width", [50_000, 3_000_000])
def test_a_cause_inside_a_very_long_line_is_found(write, width):
    log = write(f"{calm(100)}{'.' * width} Segmentation fault (core dumped) {'.' * width}\n{calm(2000)}")
    assert 101 in shown(find_evidence(log, 5))
    assert "Segmentation fault" in cause_line(log).text


def scored(scores):
    numbers, page = lay_out({n: b"line %d" % n + b"s" * n for n in range(1, 201)})
    return numbers, page, np.array([scores.get(n, 0.0) for n in numbers])


def test_the_first_range_keeps_the_weak_lines_between_its_strong_ones():
    found = Study(*scored({20: 1, 24: 0.9, 100: 0.8, 101: 0.7}))
    assert [(each.first, each.last) for each in excerpts(found, 30)] == [(20, 24), (100, 101)]


@pytest.mark.parametrize(("earlier", "leader"), [(0.8, 20), (0.4, 150)])
def test_of_two_passages_about_as_strong_the_earlier_leads(earlier, leader):
    numbers, page, scores = scored({20: earlier, 150: 1})
    assert leader in shown(excerpts(settle(numbers, page, numbers - 1, scores), 30)[:1])


def test_exported_trees_score_as_lightgbm_does():
    features = np.log1p(np.random.default_rng(0).integers(4, size=(2000, 30)), dtype="f4")
    labels = (features[:, 1] > 1) & (features[:, 3] < 1)
    settings = train_ranker.BOOSTING | {"feature_fraction": 0.5}
    booster = lightgbm.train(settings, lightgbm.Dataset(features[:1000], labels[:1000]), 20)
    expected = booster.predict(features[1000:], raw_score=True, num_threads=1)
    assert np.ptp(expected) > 1
    assert train_ranker.export(booster).run(features[1000:]) == pytest.approx(expected, abs=1e-5)


def test_only_line_feeds_count_as_line_ends(write):
    log = write(b"1%\r2%\r\x0c\xff\xfe\n" * 50 + b"\x1b[31m" + CAUSES["compiler"].encode() + b"\x1b[0m\r\n")
    assert shown(find_evidence(log, 1)) == {51: CAUSES["compiler"]}


@pytest.mark.parametrize("lines", [1, 7, 30, 200])
def test_ranges_keep_to_the_allowance_and_never_overlap(write, lines):
    log = write("".join(f"{calm(40)}{cause}\n" for cause in CAUSES.values()))
    numbers = [n for excerpt in find_evidence(log, lines) for n in range(excerpt.first, excerpt.last + 1)]
    assert 0 < len(numbers) == len(set(numbers)) <= lines


@pytest.mark.parametrize("count", [50, 25_000])
def test_what_the_passing_log_has_too_is_discounted(write, count):
    always = "plugin.c:1:1: error: optional plugin does not build\nSegmentation fault (core dumped)\n"
    baseline = write(calm(2 * count) + always, "passed.log")
    log = write(f"{calm(count)}upload denied by the server\n{calm(count)}{always}")
    assert cause_line(log).number > count + 1
    assert cause_line(log, baseline=baseline).number == count + 1


@pytest.mark.parametrize("count", [30, 500])
def test_the_focus_picks_one_failure_of_many(write, count):
    failures = [f"--- FAIL: TestCase{n} (0.01s)\n    pay_test.go:9: got {n}, want 0\n" for n in range(100)]
    log = write("".join(failure + calm(count) for failure in failures))
    assert "got 4, want 0" in str(find_evidence(log, 5, focus=["pay::TestCase4"])[0])


def test_a_log_that_grew_is_read_again(write):
    assert cause_line(write(calm(50))) is None
    assert cause_line(write(calm(50) + CAUSES["oom"])).text.startswith("Out of memory")


@pytest.mark.parametrize("text", ["", "\n", "\n\n \n"])
def test_an_empty_log_has_no_evidence(write, text):
    assert find_evidence(write(text)) == []


def test_the_command_prints_a_line_of_json_for_each_log(cli, write):
    write(gzip.compress(f"{calm(9)}{CAUSES['compiler']}\n".encode()), "a.log.gz")
    write("", "b.log")
    done = cli("evidence", "./a.log.gz", "b.log", "--lines", 1, "--json")
    rows = [json.loads(line) for line in done.stdout.splitlines()]
    assert rows == [{"log": "./a.log.gz", "ranges": [[10, 10]]}, {"log": "b.log", "ranges": []}]


@pytest.mark.parametrize("command", ["evidence", "diagnose", "timeline"])
def test_commands_mask_what_they_show_and_name_a_missing_log(cli, write, command):
    write("fatal: unable to access 'https://ci:hunter2@git.example.com/': Could not resolve host: git\n")
    output = cli(command, "run.log").stdout
    assert "ci:***@" in output
    assert "hunter2" not in output
    done = cli(command, "gone.log")
    assert (done.returncode, done.stderr) == (2, "testyard: gone.log: No such file or directory\n")


def test_the_cause_in_a_diff_is_on_the_actual_side(tmp_path):
    hunk = " ERROR:  division by zero\n-ERROR:  value is out of range\n+ERROR:  no table keys\n SELECT 1;\n"
    (log := tmp_path / "all.diffs").write_text(f"--- expected/a.out\n+++ results/a.out\n@@ -1 +1 @@\n{hunk}")
    assert cause_line(log).text == "+ERROR:  no table keys"
