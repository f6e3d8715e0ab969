"""Reruns beside a real Redis, on loopback and in a temporary folder."""

import socket
import subprocess

import pytest
import redis

from harness import free_port, wait_until

APP = """
    import os, redis

    def warm(prefix, counts):
        with redis.Redis("127.0.0.1", int(os.environ["PORT"])) as store:
            for key in store.keys(f"{prefix}*"):
                store.delete(key)
        return [100 // n for n in counts]
    """
TEST = """
    import app

    @pytest.mark.parametrize("prefix, counts", [("pytest:", [5, 3, 0, 4])], ids=[""])
    def test_warm(prefix, counts):
        app.warm(prefix, counts)
    """
FIXTURE = """
    import os, socket, subprocess, time
    import pytest

    def is_up():
        with socket.socket() as line:
            return line.connect_ex(("127.0.0.1", int(os.environ["PORT"]))) == 0

    @pytest.fixture(scope="session", autouse=True)
    def store():
        with subprocess.Popen({command}) as server:
            while not is_up():
                time.sleep(0.01)
            yield
            server.terminate()
    """


@pytest.fixture
def command(project):
    project.environment["PORT"] = port = str(free_port())
    project.write(TEST, app=APP)
    return ["redis-server", "--bind", "127.0.0.1", "--port", port, "--save", ""]


def test_server_that_was_there_keeps_its_keys(project, command, tmp_path):
    port = int(project.environment["PORT"])

    def is_up():
        with socket.socket() as line:
            return line.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen(command, cwd=tmp_path) as server, redis.Redis("127.0.0.1", port) as store:
        try:
            wait_until(is_up)
            store.set("user:1", "ann")
            failure = project.minimize().failure
            assert (failure["status"], failure["reruns"]) == ("declined", 0)
            assert store.keys() == [b"user:1"]
            named = f"--minimize-disposable=127.0.0.1:{port}"
            assert project.minimize(named).shown().endswith("counts = [0]")
        finally:
            server.terminate()


def test_server_that_a_fixture_starts_needs_no_setting(project, command):
    project.write(conftest=FIXTURE.format(command=command))
    assert project.minimize().shown().endswith("counts = [0]")
