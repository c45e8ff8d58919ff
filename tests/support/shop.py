"""A small project with a real pytest suite, for tests of selection."""

from tests.support.git_project import GitProject
from tests.support.suites import write_suite

FILES = {
    ".testyard/selection.yaml": (
        "modules:\n  cart: [cart.py, tests/test_cart*.py]\n  tax: [tax.py, tests/test_tax.py]\n"
        "ignore: '*.md'\n"
    ),
    "cart.py": "def total(prices):\n    return sum(prices)\n",
    "tax.py": "def rate():\n    return 20\n",
    "tests/test_cart.py": (
        "from cart import total\n\n"
        "def test_total():\n    assert total([1, 2]) == 3\n\n"
        "def test_empty():\n    assert total([]) == 0\n"
    ),
    "tests/test_tax.py": "from tax import rate\n\ndef test_rate():\n    assert rate() == 20\n",
}
BROKEN_CART = {"cart.py": "def total(prices):\n    return len(prices)\n"}
QUICK = {"batches": {"poll": "0.2s"}}


def shop(folder, more=None):
    return GitProject(folder, FILES | (more or {}))


def shop_suite(home, repository, **keys):
    command = "python -m pytest -q -p no:cacheprovider tests --junitxml=report.xml"
    usual = {"command": command, "preserve": "never"}
    return write_suite(home / "suites", "unit", repository=str(repository), **usual | keys)
