"""An installed Testyard has every file that a checkout has."""

import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[2]
INSTALLED_AS = {"dags": "testyard_dags", "plugins/testyard_airflow": "testyard_airflow"}
NOT_SHIPPED = {"benchmarks", "tests"}


def test_the_wheel_holds_every_package_and_data_file(tmp_path):
    packages = {path.parent.name for path in ROOT.glob("*/__init__.py")} - NOT_SHIPPED
    folders = {name: name for name in packages} | INSTALLED_AS
    source = tmp_path / "source"  # a copy, since building leaves files behind and reuses them
    for folder in folders:
        shutil.copytree(
            ROOT / folder, source / folder, ignore=shutil.ignore_patterns("__pycache__", "*.egg-info")
        )
    for name in ("README.md", "pyproject.toml", "setup.py"):
        shutil.copy(ROOT / name, source)
    expected = {
        f"{installed}/{path.relative_to(source / folder)}"
        for folder, installed in folders.items()
        for path in (source / folder).rglob("*")
        if path.is_file()
    }

    build = "from setuptools.build_meta import build_wheel; build_wheel('..')"
    subprocess.run([sys.executable, "-c", build], cwd=source, check=True)

    [wheel] = tmp_path.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        assert {name for name in archive.namelist() if ".dist-info/" not in name} == expected
    assert "testyard/__main__.py" in expected
