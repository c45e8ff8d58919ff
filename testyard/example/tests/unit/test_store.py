import pytest


def test_the_last_write_wins(pantry):
    pantry.put("flour", "1 kg")
    pantry.put("flour", "2 kg")
    assert pantry.get("flour") == "2 kg"


def test_a_missing_key_is_none(pantry):
    assert pantry.get("saffron") is None


@pytest.mark.parametrize("step", ["stir", "knead", "rest", "bake"])
def test_keeps_a_long_recipe(pantry, step):
    pantry.put("recipe", f"{step}, then " * 60)
    assert pantry.get("recipe").count(step) == 60
