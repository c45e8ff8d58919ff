import pytest

from testyard_base.markdown import defused


@pytest.mark.parametrize(
    "marked",
    [
        "Thanks to @|ada, (@|db/leads) and _@|all_",
        "Clos|es: #12, resolv|ed db/core#3 and FIX|ES issue https://example.com/db/core/-/issues/4",
        "Implement|s CORE-12 [|ci skip]",
        "Tidy up\n\nskip|-checks: true",
        "Fix the prefix in ada@example.com, as #12 asks, for a @ b[0]",
    ],
)
def test_a_forge_finds_nothing_to_act_on_and_people_read_the_same(marked):
    assert defused(marked.replace("|", "")) == marked.replace("|", "\N{ZERO WIDTH SPACE}")
