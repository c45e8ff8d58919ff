def test_compacting_nothing_is_harmless(pantry):
    pantry.compact()
    assert pantry.records == []


def test_compaction_drops_old_versions(pantry):
    pantry.put("rice", "1 kg")
    pantry.put("rice", "2 kg")
    pantry.compact()
    assert len(pantry.records) == 1
