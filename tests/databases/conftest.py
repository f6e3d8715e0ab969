"""A PostgreSQL server of these tests' own: on loopback, in a temporary folder."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import psycopg
import pytest

from harness import free_port


class Server:
    def __init__(self, port):
        self.port = port

    def query(self, statement, database="postgres"):
        address = f"postgresql://tester@127.0.0.1:{self.port}/{database}"
        with psycopg.connect(address, autocommit=True) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else None

    def contents(self):
        """The columns and rows of every table, by database."""
        columns = """
            select table_name, column_name from information_schema.columns
            where table_schema = 'public' order by 1, 2
        """
        found = {}
        for (name,) in self.query("select datname from pg_database where oid > 16000"):
            shape = self.query(columns, name)
            tables = {table for table, _ in shape}
            found[name] = (
                shape,
                {t: self.query(f'select count(*) from "{t}"', name) for t in tables},
            )
        return found


@pytest.fixture(scope="session")
def running_server():
    debians = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    if not (initdb := shutil.which("initdb") or next(reversed(debians), None)):
        pytest.fail("these tests need PostgreSQL's initdb")
    user = "nobody" if os.geteuid() == 0 else None  # the server refuses to run as root
    port = free_port()
    with tempfile.TemporaryDirectory() as folder:

        def run(program, *words):
            command = [Path(initdb).with_name(program), "-D", f"{folder}/data", *words]
            subprocess.run(command, check=True, user=user, cwd=folder, stdout=subprocess.DEVNULL)

        if user:
            shutil.chown(folder, user)
        run("initdb", "--username=tester", "--auth=trust", "--no-sync", "--encoding=UTF8")
        options = f"-h 127.0.0.1 -p {port} -k '' -F"
        run("pg_ctl", "start", "--wait", "-l", f"{folder}/log", "-o", options)
        try:
            yield Server(port)
        finally:
            run("pg_ctl", "stop", "--mode=immediate")


@pytest.fixture
def server(running_server):
    running_server.query("create database shop")
    yield running_server
    for name in running_server.contents():
        running_server.query(f'drop database "{name}" with (force)')
