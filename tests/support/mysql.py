"""A real MySQL server on loopback, installed from conda-forge when none is on the PATH."""

import getpass
import shutil
import subprocess
import uuid
from pathlib import Path

import pytest

from tests.support.programs import program
from tests.support.waiting import free_port, wait_for


def find_mysqld():
    pytest.importorskip("MySQLdb", reason="mysqlclient is not installed; it needs libmariadb-dev to build")
    return program("mysqld", "mysql-server", "mysql-client")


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


class MariaDB(MySQL):
    """Debian's, from mariadb-server-core."""

    def __init__(self, folder):
        self.folder, self.address, self.port = Path(folder), "127.0.0.1", free_port()
        pytest.importorskip("MySQLdb", reason="mysqlclient is not installed")
        self.mysqld = shutil.which("mariadbd", path="/usr/sbin") or pytest.skip("MariaDB is not installed")
        (self.folder / "data").mkdir()

    def start(self):
        command = [self.mysqld, "--no-defaults", f"--user={getpass.getuser()}", "--skip-grant-tables"]
        command += [f"--datadir={self.folder / 'data'}", "--innodb-log-file-size=16M", "--socket=mysql.sock"]
        command += [f"--bind-address={self.address}", f"--port={self.port}"]
        with (self.folder / "log").open("ab") as log:
            self.process = subprocess.Popen(command, stdout=log, stderr=log)
        wait_for(self._answers, every=0.2)
        return self
