"""Choosing a branch, wherever lists and figures can be narrowed to one."""

from streamlit_app.components.address_bar import dropdown
from streamlit_app.session import call
from testyard.insights.branches import list_branches


def branch_names(project: str | None = None) -> list[str]:
    return list(dict.fromkeys(each.branch for each in call(list_branches, project)))


def branch_filter() -> str | None:
    return dropdown("branch", branch_names(), "Any branch", width=170)
