"""Guesses how a project runs its tests, from the files at its top."""

from pathlib import Path

type Keys = dict[str, str]

# By the file that gives a project's kind away.
_BY_FILE: dict[str, Keys] = {
    ".config/nextest.toml": {"runner": "nextest", "command": "cargo nextest run --workspace"},
    "Cargo.toml": {"runner": "cargo", "command": "cargo test --workspace"},
    "go.mod": {"runner": "go", "command": "go test ./..."},
    "mvnw": {"runner": "maven", "command": "./mvnw test"},
    "pom.xml": {"runner": "maven", "command": "mvn test"},
    "gradlew": {"runner": "gradle", "command": "./gradlew test"},
    "build.gradle": {"runner": "gradle", "command": "gradle test"},
    "build.gradle.kts": {"runner": "gradle", "command": "gradle test"},
    "CMakeLists.txt": {
        "runner": "ctest",
        "command": "cmake -B build && cmake --build build && ctest --test-dir build",
    },
}
# By the runner that package.json names.
_BY_PACKAGE: dict[str, Keys] = {
    "vitest": {"runner": "vitest", "command": "npx vitest"},
    "jest": {"runner": "jest", "command": "npx jest"},
    "mocha": {
        "command": "npx mocha --reporter xunit --reporter-option output=report.xml",
        "reports": "report.xml",
    },
    "tape": {"command": "npx tape 'test/**/*.js' > report.tap", "reports": "report.tap"},
}
_PYTHON_PROJECT = ("pyproject.toml", "setup.py", "pytest.ini", "conftest.py")
_PYTHON_TESTS = ("test_*.py", "*_test.py", "test*/test_*.py", "test*/*/test_*.py", "test*/*_test.py")


def guess_runner(folder: Path) -> Keys | None:
    """The suite's `command` with its `runner` or `reports`, or None if nothing gives them away."""
    if not any((folder / name).exists() for name in _PYTHON_PROJECT):
        if keys := next((keys for name, keys in _BY_FILE.items() if (folder / name).exists()), None):
            return keys
        if manifest := _content(folder / "package.json"):
            named = (keys for name, keys in _BY_PACKAGE.items() if f'"{name}"'.encode() in manifest)
            keys = next(named, {"runner": "node", "command": "node --test"})
            return keys | {"command": f"npm install && {keys['command']}"}
        if all(word in _content(folder / "Makefile") for word in (b"REGRESS", b"PGXS")):
            return {"runner": "pg_regress", "command": "make install && make installcheck"}
        if not any(any(folder.glob(pattern)) for pattern in _PYTHON_TESTS):
            return None
    # Otherwise the tests would import an installed copy of the package, and pass whatever the commit holds.
    path = "PYTHONPATH=src:$PYTHONPATH " if (folder / "src").is_dir() else ""
    return {"runner": "pytest", "command": f"{path}python3 -m pytest"}


def _content(file: Path) -> bytes:
    return file.read_bytes() if file.is_file() else b""
