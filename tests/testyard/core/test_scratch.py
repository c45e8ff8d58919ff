from testyard.core.scratch import scratch_folder, sweep_scratch


def test_what_a_killed_upload_left_goes_and_a_live_ones_folder_stays(yard, home):
    (left := home / "uploading-killed" / "1").mkdir(parents=True)
    with scratch_folder(yard, "receiving") as folder:
        assert not left.parent.exists()
        sweep_scratch(yard)
        assert folder.is_dir()
    assert not folder.exists()
