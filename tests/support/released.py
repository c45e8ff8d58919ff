"""Installations as released code left them, kept as text in tests/product/released/FORMAT.

    sqlite.sql, mysql.sql   the statements with which that release made its tables
    rows.jsonl              each row of its store, as [table, values]
    home.json               the files in its home, oldest first; a name that ends in / is an empty folder
    repository.txt          the repository that its suites test, from `git fast-export`
    facts.json              when it was written, its batches under way by step, and the API reads it answered

They are never rewritten: a new release adds a folder. @HOME@ and @BOOT@ stand for the home's path and the
machine's boot id. All times are moved up on loading, as if the old release had stopped a moment ago.
"""

import json
import re
import secrets
import subprocess
import time
from pathlib import Path

from sqlalchemy import column, create_engine, table

FOLDER = Path(__file__).parents[1] / "product/released"
FORMATS = sorted(path.name for path in FOLDER.iterdir())
BOOT_ID = Path("/proc/sys/kernel/random/boot_id")


class Released:
    def __init__(self, version, home):
        self.folder, self.home = FOLDER / version, home
        facts = json.loads((self.folder / "facts.json").read_text())
        self.under_way, self.reads = facts["under_way"], facts["reads"]
        self._shift = int(time.time()) - facts["written_at"]
        self.rows = [json.loads(line) for line in self._read("rows.jsonl").splitlines()]

    def restore(self, store_url):
        """Uses none of today's code."""
        self._restore_home()
        engine = create_engine(store_url + ("?charset=utf8mb4" if store_url.startswith("mysql") else ""))
        with engine.begin() as conn:
            for statement in (self.folder / f"{engine.name}.sql").read_text().splitlines():
                conn.exec_driver_sql(statement)
            for name, values in self.rows:
                conn.execute(table(name, *map(column, values)).insert().values(values))
        engine.dispose()

    def _restore_home(self):
        own = secrets.randbits(20) << 20
        for name, text in json.loads(self._read("home.json")).items():
            path = self.home / name
            (path if name.endswith("/") else path.parent).mkdir(parents=True, exist_ok=True)
            if path.name == "marks":  # Cleaning kills every process with these, so tests must share none.
                text = "".join(f"{int(mark) + own}\n" for mark in text.split())
            if not name.endswith("/"):
                path.write_text(text)
        repository = self.home / "classified"
        subprocess.run(["git", "init", "-q", "-b", "main", repository], check=True)
        history = (self.folder / "repository.txt").read_bytes()
        subprocess.run(["git", "-C", repository, "fast-import", "--quiet"], input=history, check=True)

    def _read(self, name):
        text = (self.folder / name).read_text()
        text = re.sub(r"(?<![\w.])1[78]\d{8}\b", lambda found: str(int(found[0]) + self._shift), text)
        boot_id = BOOT_ID.read_text().strip() if BOOT_ID.exists() else ""
        return text.replace("@HOME@", str(self.home)).replace("@BOOT@", boot_id)
