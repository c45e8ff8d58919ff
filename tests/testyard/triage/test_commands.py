import json

from tests.support.nights import crashed, night, overflowed


def test_a_mornings_triage_from_the_command_line(yard, cli):
    night(yard, crashed("test_a"), crashed("test_b"), overflowed("test_c"), commit="c1")

    def run(*arguments):
        done = cli(*arguments)
        assert done.returncode == 0, done.stderr
        return done.stdout

    assert "New on main" in run("cluster", "show", 1)
    assert "test bug (person)" in run("cluster", "verdict", 2, "--as", "Test-bug")
    assert "known issue 1" in run(
        "known-issue", "save", 1, "--ticket", "DB-1", "--owner", "dev", "--as", "flaky"
    )
    assert json.loads(run("cluster", "list", "--view", "needs-person", "--json"))["items"] == []
    assert "is quarantined until" in run(
        "test", "quarantine", 1, "--owner", "dev", "--reason", "races", "--for", "2d"
    )
    refused = cli("cluster", "verdict", 1, "--as", "gremlins")
    assert (refused.returncode, "product-bug" in refused.stderr) == (2, True)
