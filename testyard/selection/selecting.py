"""Selecting a configured suite's tests for a change."""

from diagnosis_agent.model_settings import ModelSettings
from testyard.batches.states import Origin
from testyard.batches.submit import Submission, Submitted, submit
from testyard.core.actor import Actor, Role
from testyard.core.settings import SelectionSettings
from testyard.core.yard import Yard
from testyard.selection.choice import Selection
from testyard.selection.diffs import Diff
from testyard.suites.files import configured_suites, suite_for
from testyard.suites.suite import Suite
from testyard_base.errors import BadInput
from testyard_base.yaml_files import explained


def select_tests(
    yard: Yard,
    actor: Actor,
    diff: Diff,
    suite: str | None = None,
    max_tests: int | None = None,
    max_seconds: float | None = None,
) -> Selection:
    """The tests that a change is likeliest to break, each with its reason."""
    found = named_suite(yard, suite, actor, Role.DEVELOPER)
    settings = yard.settings.selection
    if (max_tests, max_seconds) != (None, None):
        with explained("budget"):
            settings = SelectionSettings(max_tests=max_tests, max_time=max_seconds)
    return choose(yard, found, diff, settings)


def submit_selection(
    yard: Yard,
    actor: Actor,
    commit: str | None = None,
    tests: list[str] | None = None,
    suite: str | None = None,
) -> Submitted:
    """Runs selected tests on a proposed commit, whose results will not speak for any branch."""
    found = named_suite(yard, suite, actor, Role.DEVELOPER)
    if found.repository and not commit:
        raise BadInput("commit: is missing; name the pushed commit that holds the change")
    pinned = commit if found.repository else None
    return submit(
        yard, actor, Submission(found.name, commit=pinned, tests=tests, origin=Origin.MERGE_REQUEST)
    )


def named_suite(yard: Yard, name: str | None, actor: Actor, role: Role) -> Suite:
    """The name can be left out where there is one suite."""
    actor.require_any(role)
    shelf = configured_suites(yard.settings)
    if name is None and len(shelf.items) != 1:
        names = [each.name for each in shelf.items.values() if actor.can(Role.VIEWER, each.project)]
        raise BadInput(f"name the suite: {', '.join(names)}" if names else "no suite is configured")
    suite = suite_for(actor, shelf, name or next(iter(shelf.items)))
    actor.require(role, suite.project)
    return suite


def choose(
    yard: Yard, suite: Suite, diff: Diff, settings: SelectionSettings, branch: str | None = None
) -> Selection:
    # Imported here so that the API and the worker start without numpy and the model layer.
    from testyard.selection.funnel import Funnel
    from testyard.selection.rules import parse_rules
    from testyard.selection.suite_history import load_known

    rules = parse_rules(diff.rules)
    with yard.store.read() as conn:
        known = load_known(conn, suite, branch)
    if not known.tests:
        return Selection.of_everything(0, "its catalogue is empty until it has run or been imported")
    model = None
    if model_settings := ModelSettings.from_env():
        from diagnosis_agent.model import Model

        model = Model(model_settings)
    return Funnel(known, diff, rules).select(settings, model)
