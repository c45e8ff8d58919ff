"""Small suites whose commands are plain shell, so that they are quick."""

import shlex

import yaml


def junit(passed=(), failed=(), skipped=(), message="AssertionError: 2 != 3"):
    cases = [f'<testcase classname="t" name="{name}"/>' for name in passed]
    cases += [f'<testcase classname="t" name="{n}"><failure message="{message}"/></testcase>' for n in failed]
    cases += [f'<testcase classname="t" name="{name}"><skipped/></testcase>' for name in skipped]
    return f"<testsuite>{''.join(cases)}</testsuite>"


def reporting(**cases):
    """A command that writes report.xml."""
    return f"echo {shlex.quote(junit(**cases))} > report.xml"


GREEN = reporting(passed=["a"])
RED = reporting(passed=["a"], failed=["b"]) + "; exit 1"


def write_suite(folder, name="suite", **keys):
    path = folder / f"{name}.yaml"
    path.parent.mkdir(parents=True, exist_ok=True)
    defaults = {"name": name, "reports": ["report.xml"], "timeout": "5m"}
    path.write_text(
        yaml.safe_dump(defaults | ({} if "roles" in keys else {"command": GREEN}) | keys, sort_keys=False)
    )
    return path
