import json
from dataclasses import asdict

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.evaluations import region
from testyard.evaluation.regions import GroundTruth, Region, score_files, score_regions
from testyard_base.errors import BadInput

TRUTH = {
    "core_regions": [region("a.py", 10, 19), region("a.py", 40, 49), region("b.py", 1, 20)],
    "optional_regions": [region("c.py", 1, 10)],
}
PREDICTED = [region("a.py", 5, 14), region("a.py", 12, 24), region("c.py", 10, 14), region("d.py", 1, 25)]
WORKED = {
    "region_recall": 1 / 3,
    "region_precision": 2 / 4,
    "line_recall": 10 / 40,
    "line_precision": 10 / 50,
    "file_recall": 1 / 2,
    "file_precision": 1 / 3,
    "context_efficiency": 3 / 4,
}


def files(folder, truth=TRUTH, predicted=PREDICTED, encoding="utf-8"):
    (folder / "case.json").write_text(json.dumps({"id": "x", "ground_truth": truth}), encoding)
    (folder / "regions.json").write_text(json.dumps({"regions": predicted}), encoding)
    return folder / "case.json", folder / "regions.json"


def test_the_command_gives_the_worked_example(tmp_path, cli):
    done = cli("eval", "regions", *files(tmp_path), "--json")
    assert (done.returncode, json.loads(done.stdout)) == (0, WORKED)

    refused = cli("eval", "regions", "case.json", "absent.json", "--json")
    assert (refused.returncode, refused.stdout) == (2, "")
    assert "absent.json: No such file" in refused.stderr


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_and_paths_from_windows_score_the_same(tmp_path, encoding):
    predicted = [each | {"path": f".\\{each['path']}", "score": 0.5} for each in PREDICTED]
    assert asdict(score_files(*files(tmp_path, predicted=predicted, encoding=encoding))) == WORKED


def test_predicting_nothing_scores_nothing(tmp_path):
    assert set(asdict(score_files(*files(tmp_path, predicted=[]))).values()) == {0}


def test_a_vast_region_costs_no_more_than_a_short_one(tmp_path):
    scores = score_files(*files(tmp_path, predicted=[region("a.py", 1, 10**15)]))
    assert (scores.line_recall, scores.line_precision) == (0.5, 20 / 10**15)


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"predicted": [region("a.py", 9, 3)]}, "regions.json: regions.0: a.py: end .3. comes before start"),
        ({"predicted": [region("a.py", 0, 3)]}, "regions.json: regions.0.start"),
        ({"predicted": [region("a.py", True, 3)]}, "should be a line number"),
        ({"predicted": [{"start": 1, "end": 2}]}, "regions.0.path: is missing"),
        ({"truth": {"core_regions": []}}, "case.json: ground_truth: core_regions is empty"),
        ({"truth": TRUTH | {"optional_region": []}}, "did you mean 'optional_regions'"),
    ],
)
def test_bad_regions_are_named(tmp_path, changes, said):
    with pytest.raises(BadInput, match=said):
        score_files(*files(tmp_path, **changes))


regions = st.builds(
    lambda path, start, more: Region(path=path, start=start, end=start + more),
    st.sampled_from("abc"),
    st.integers(1, 30),
    st.integers(0, 12),
)


def lines(*listed):
    return {(each.path, line) for each in listed for line in range(each.start, each.end + 1)}


def part(some, every):
    return len(some) / len(every) if every else 0


@settings(max_examples=300)
@given(
    st.lists(regions, min_size=1, max_size=6), st.lists(regions, max_size=4), st.lists(regions, max_size=8)
)
def test_the_metrics_equal_those_of_plain_sets_of_lines(core, optional, predicted):
    wanted, found = lines(*core), lines(*predicted)
    wanted_files, found_files = {path for path, _ in wanted}, {path for path, _ in found}
    assert asdict(score_regions(GroundTruth(core_regions=core, optional_regions=optional), predicted)) == {
        "region_recall": part([each for each in core if lines(each) & found], core),
        "region_precision": part([each for each in predicted if lines(each) & wanted], predicted),
        "line_recall": part(wanted & found, wanted),
        "line_precision": part(wanted & found, found),
        "file_recall": part(wanted_files & found_files, wanted_files),
        "file_precision": part(wanted_files & found_files, found_files),
        "context_efficiency": part([p for p in predicted if lines(p) & lines(*core, *optional)], predicted),
    }
