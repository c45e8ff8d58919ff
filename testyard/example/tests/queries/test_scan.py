import pytest


@pytest.mark.parametrize("label", [10, 100, 400, 800, 1600])
def test_scan_finds_a_shelf(pantry, label):
    pantry.put("shelf/jam", "j" * label)
    pantry.put("cellar/cider", "c")
    assert pantry.scan("shelf/") == ["shelf/jam"]
