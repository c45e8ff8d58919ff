"""The Branches and Compare pages, and choosing a branch elsewhere."""

from tests.support.nights import crashed, night, overflowed, passed
from tests.support.pages import markup, press, signed_in, text, visit
from testyard.batches.states import Outcome
from testyard.triage.intake import BatchFailure


def test_from_the_branches_to_what_blocks_one_and_what_changed(yard):
    night(yard, crashed("test_a"), passed("test_b"), commit="c1", outcome="failed")
    night(yard, crashed("test_c"), suite="soak", commit="c1", outcome="failed")
    night(yard, passed("test_a"), overflowed("test_<b>"), commit="c2", outcome="failed")
    night(yard, passed("test_a"), commit="r1", branch="release/2", outcome="passed")
    hang = BatchFailure(Outcome.TIMED_OUT, "timed out after 15 s")
    night(yard, failure=hang, commit="t1", branch="topic", outcome="timed_out")

    with signed_in(yard):
        assert "main db 2 unreviewed" in text(page := visit("branches"))
        assert "branches?project=db&amp;branch=release%2F2" in markup(page)
        assert "Nothing unreviewed blocks a release" in text(visit("branches?branch=release/2"))
        main = visit("branches?branch=main")
        assert "Nobody has reviewed 2 causes. On the tip, soak has not run." in text(main)
        assert "a=commit%3Ac1&amp;b=commit%3Ac2" in markup(main)
        assert "has run on branch mian" in text(visit("branches?branch=mian"))

        compared = visit("compare?a=c1&b=c2")
        assert "Newly failing 1 test OverflowError: year is out of range" in text(compared)
        assert "In B, soak did not run." in text(compared)
        assert "test_&lt;b&gt;" in markup(compared)
        assert "Fixed 1 test KeyError" in text(compared)
        assert "Newly failing 2 tests" in text(press(compared, "Swap"))
        assert "Fixed 0 No result in B 3" in text(visit("compare?a=c1&b=topic"))

        assert "OverflowError" in text(visit("?branch=main"))
        assert "OverflowError" not in text(visit("?branch=topic"))
        assert "main" not in text(visit("batches?branch=topic"))
        assert "release/2 100%" in text(visit("insights"))
