from pathlib import Path

from pantry.search import Index


def test_finds_a_word(pantry):
    pantry.put("jam", "plums and sugar")
    index = Index(pantry, Path("index.cache"))
    index.ready.wait(0.3)
    assert index.find("plums") == ["jam"]
