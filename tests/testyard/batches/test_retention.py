import os

from testyard.batches.retention import expire


def test_old_cached_files_go_but_not_a_checkouts_fresh_link_to_an_old_file(yard, home, tmp_path):
    cache = home / "cache" / "checkouts"
    (tree := cache / "being-made" / "tree").mkdir(parents=True)
    for old in (cache / "old.tar", cache / ".lock", tmp_path / "python"):
        old.touch()
        os.utime(old, (0, 0))
    (cache / "new.tar").touch()
    (tree / "python").symlink_to(tmp_path / "python")

    expire(yard)

    assert {path.name for path in cache.iterdir()} == {"new.tar", ".lock", "being-made"}
    assert (tree / "python").is_symlink()
