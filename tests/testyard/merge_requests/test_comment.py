from types import SimpleNamespace

import pytest

from testyard.core.settings import Settings
from testyard.forges.forge import MARKER, MAX_BODY
from testyard.merge_requests.comment import render
from testyard.merge_requests.record import Stage, SuiteChoice


@pytest.mark.parametrize("suites", [12, 40])
def test_a_comment_past_the_limit_is_not_cut_inside_a_code_span(suites):
    reasons = {f"{number} {'@all ' * 40}": "@all " * 40 for number in range(20)}
    choices = [SuiteChoice("unit", "every test", [], reasons)] * suites
    request = SimpleNamespace(id=7, summary="", head="", stage=Stage.NEW, selections=choices)

    text = render(Settings(), request, None)

    assert len(f"{MARKER}\n{text}") <= MAX_BODY
    assert "@all" in text and "@all" not in "".join(text.split("`")[::2])
    assert text.count("`") % 2 == 0
    assert "/merge_requests?merge_request=7)" in text
