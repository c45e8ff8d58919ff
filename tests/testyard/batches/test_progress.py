from testyard.batches.progress import BatchProgress

ENDING = {"outcome": "timed_out", "reason": "slow", "machine": "a", "job": "test", "code": None}
FORMAT_0001 = {
    "tries": 1,
    "avoid": ["b"],
    "delivered": True,
    "ready": ["server"],
    "server_started": 5.5,
    "tests": 3,
    "launched": True,
    "exit": 0,
    "reports": {"test": ["no report matches *.xml"]},
    "reruns": 1,
    "reruns_until": 9.5,
    "ending": {**ENDING, "suspects": ["a"], "rebooted": [], "final": False},
    "grace_until": 10.5,
    "examined": True,
    "collected": ["a"],
    "unarchived": [],
    "diagnose_until": 11.5,
    "trouble": {"since": 8.5, "tries": 2},
    "content": "abc",
}


def test_stored_progress_is_written_back_unchanged():
    assert BatchProgress.model_validate(FORMAT_0001).stored() == FORMAT_0001


def test_only_what_has_been_assigned_is_stored():
    progress = BatchProgress.model_validate({"server_started": 5.5})
    progress.exit = 0
    assert (progress.role_started("server", 7), progress.role_started("cache", 7)) == (5.5, 7)
    assert progress.stored() == {"exit": 0, "server_started": 5.5, "cache_started": 7}
