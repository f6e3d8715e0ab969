"""xdist workers that are lost, that crash, or that have a disk of their own."""

import shutil

import pytest

from harness import posix_only

SERVER = """
from execnet.gateway_base import get_execmodel
from execnet.script import socketserver

socketserver.execmodel = get_execmodel("main_thread_only")
listener = socketserver.bind_and_listen(("127.0.0.1", 0), socketserver.execmodel)
print(listener.getsockname()[1], flush=True)
socketserver.exec_from_one_connection(listener)
"""
CRASHES = """
import faulthandler, os

def store(rows):
    if "FIXED" not in os.environ and {3, 40} <= set(rows):
        faulthandler._sigsegv()
    if rows == [3]:
        os.abort()

def check(rows):
    if "FIXED" not in os.environ and 7 in rows:
        raise LookupError
"""


@pytest.fixture(autouse=True)
def xdist(project):
    project.load("xdist")


@pytest.mark.slow
@posix_only
def test_crash_is_minimized_by_its_signal_and_the_workers_other_failures_are_not_lost(project):
    project.write(
        """
        import app

        @pytest.mark.parametrize("rows", [list(range(20))], ids=["big"])
        def test_before(rows):
            app.check(rows)

        @pytest.mark.parametrize("rows", [list(range(60))], ids=["big"])
        def test_crash(rows):
            unused = len(rows)
            app.store(rows)
        """,
        app=CRASHES,
    )
    run = project.minimize("-n1")
    assert (run.code, " 2 failed in " in run.output) == (1, True)
    assert (run.shown("test_before"), run.shown("test_crash")) == ("rows = [7]", "rows = [3, 40]")
    assert run.steps("test_crash") == ["app.store(rows)"]
    assert "crash at test_it.py:13: its process died of SIGSEGV" in run.output
    crash = run.failure_of("test_crash")
    assert project.replay(crash).code == -11
    project.fix_bug()
    assert project.replay(crash).code == 0


@pytest.mark.slow
@posix_only
def test_failures_that_no_one_can_take_over_are_reported_as_lost(project):
    project.write(
        """
        import os

        @pytest.mark.minimize
        def test_marked():
            raise KeyError

        def test_unmarked():
            os._exit(1)

        """
    )
    failure = project.minimize("-n1", "--max-worker-restart=0", flag=False).failure
    assert (failure["nodeid"], failure["status"]) == ("test_it.py::test_marked", "error")
    assert failure["reason"].startswith("lost with its worker: no other worker could take it over")


@pytest.mark.slow
def test_reproductions_and_data_files_come_from_workers_with_their_own_disk(
    project, tmp_path_factory
):
    project.write(
        """
        import app, pathlib

        ROWS = pathlib.Path(__file__).with_name("rows.txt")

        @pytest.mark.parametrize("number", range(4))
        @pytest.mark.parametrize("path", [ROWS], ids=["rows"])
        def test_file(path, number):
            app.check([int(line) for line in path.read_text().split()])
        """,
        app=CRASHES,
    )
    (project.path / "rows.txt").write_text("".join(f"{n}\n" for n in range(30)))
    hosts = [shutil.copytree(project.path, tmp_path_factory.mktemp("host") / "work") for _ in "ab"]
    servers = [project.start_python("-c", SERVER, cwd=host) for host in hosts]
    specs = [f"--tx=socket=127.0.0.1:{int(s.stdout.readline())}//chdir=." for s in servers]
    run = project.minimize("--dist=load", *specs)
    for host in hosts:
        assert list(host.glob(".minimize/*.json"))
        shutil.rmtree(host)
    assert sorted(run.statuses.values()) == ["duplicate"] * 3 + ["minimal"]
    (failure,) = (failure for failure in run.failures if failure["command"])
    assert {file.read_text().strip() for file in project.path.glob(".minimize/*/rows.txt")} == {"7"}
    assert (project.path / failure["file"]).is_file()
    project.assert_faithful(failure)
