"""A real MySQL server on loopback, installed from conda-forge when none is on the PATH."""

import fcntl
import getpass
import os
import shutil
import subprocess
import uuid
from pathlib import Path

import pytest

from tests.support.waiting import free_port, wait_for

PREFIX = Path("/var/tmp") / f"testyard-mysql-{os.getuid()}"


def find_mysqld():
    pytest.importorskip("MySQLdb", reason="mysqlclient is not installed; it needs libmariadb-dev to build")
    with PREFIX.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (PREFIX / "bin/mysqld").exists() and shutil.which("micromamba"):
            packages = ["-c", "conda-forge", "mysql-server", "mysql-client"]
            subprocess.run(["micromamba", "create", "-qy", "-p", PREFIX, *packages], check=False)
    found = shutil.which("mysqld", path=f"{PREFIX / 'bin'}{os.pathsep}{os.environ['PATH']}")
    return found or pytest.skip("no mysqld on the PATH, and no micromamba to install one")


class MySQL:
    def __init__(self, folder, address="127.0.0.1"):
        self.folder, self.address, self.port = Path(folder), address, free_port()
        self.mysqld = Path(find_mysqld())
        self._command = [self.mysqld, "--no-defaults", f"--user={getpass.getuser()}"]
        self._command += [f"--datadir={self.folder / 'data'}", "--innodb-redo-log-capacity=16M"]
        subprocess.run([*self._command, "--initialize-insecure"], check=True, capture_output=True)

    def start(self):
        options = [f"--bind-address={self.address}", f"--port={self.port}", "--socket=mysql.sock"]
        options += ["--mysqlx=OFF", "--skip-log-bin", "--performance-schema=OFF", "--max-connections=500"]
        options += ["--innodb-file-per-table=OFF", "--innodb-doublewrite=OFF"]  # each test makes every table
        with (self.folder / "log").open("ab") as log:
            self.process = subprocess.Popen([*self._command, *options], stdout=log, stderr=log)
        wait_for(self._answers, every=0.2)
        return self

    def stop(self):
        self.process.kill()
        self.process.wait()

    def execute(self, statement):
        import MySQLdb

        with MySQLdb.connect(host=self.address, port=self.port, user="root") as connection:
            connection.cursor().execute(statement)

    def new_database(self):
        name = f"t{uuid.uuid4().hex}"
        self.execute(f"CREATE DATABASE {name}")
        return f"mysql://root@{self.address}:{self.port}/{name}"

    def _answers(self):
        import MySQLdb

        assert self.process.poll() is None, (self.folder / "log").read_text()
        try:
            self.execute("SELECT 1")
        except MySQLdb.OperationalError:
            return False
        return True
