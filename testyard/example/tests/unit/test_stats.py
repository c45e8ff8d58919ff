import pytest
from pantry import stats


@pytest.mark.parametrize(("percent", "expected"), [(0, 1), (50, 3), (90, 4), (100, 4)])
def test_percentile(percent, expected):
    assert stats.percentile([4, 1, 3, 2], percent) == expected


@pytest.mark.parametrize("samples", [[7], [1, 7, 3]])
def test_summary_names_the_worst(samples):
    assert stats.summary(samples)["worst"] == 7
