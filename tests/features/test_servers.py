"""A test that reaches a server is edited, or run on other code, only if that is disposable.

Every server here is one that the test has started, on loopback or in its temporary folder.
"""

import contextlib
import os
import socket
import socketserver
import subprocess
import sys
import tempfile
import textwrap
import threading
import tomllib

import pytest

from harness import ONE_CULPRIT, free_port, needs_git, posix_only
from pytest_minimize import system

APP = """
    import os, socket, subprocess, sys
    ADDRESS = {address!r}

    def send(key, address=None):
        family = socket.AF_INET if isinstance(ADDRESS, tuple) else socket.AF_UNIX
        with socket.socket(family) as line:
            line.connect(address or ADDRESS)
            line.sendall(key.encode() + b"\\n")
            return line.recv(9)

    def check(rows):
        if 7 in rows and "FIXED" not in os.environ:
            raise LookupError
    """
TEST = """
    import subprocess, sys
    import app

    @pytest.mark.parametrize("key, rows", [("pytest:", [3, 7])], ids=[""])
    def test_it(key, rows):
        {before}
        app.check(rows)
        {after}
    """
CHILD = "subprocess.run([sys.executable, {!r}, 'import app; app.send(\"pytest:\")'])"
CLIENT = (  # like psql, it connects and then reads its input
    "import app; line = app.socket.create_connection(app.ADDRESS); "
    "line.sendall(input().encode() + bytes([10])); line.recv(9); line.close()"
)


class Store(socketserver.StreamRequestHandler):
    def handle(self):
        if line := self.rfile.readline():
            self.server.heard.append(line.decode().strip())
            self.wfile.write(b"ok")


@contextlib.contextmanager
def serving(kind=socketserver.ThreadingTCPServer, address=("127.0.0.1", 0)):
    with kind(address, Store) as server:
        server.heard, server.daemon_threads, where = [], True, server.server_address
        server.name = where if isinstance(where, str) else "{}:{}".format(*where)
        thread = threading.Thread(target=server.serve_forever, args=[0.01])
        thread.start()
        try:
            yield server
        finally:
            server.shutdown()
            thread.join()


@pytest.fixture
def server(project):
    """It was there before the run, as a developer's is."""
    with serving() as server:
        project.write(app=APP.format(address=server.server_address))
        yield server


def write_test(project, before="app.send(key)", after=""):
    project.write(TEST.format(before=before, after=after))


def assert_declined(failure, server):
    assert failure["status"] == "declined", failure
    assert failure["reason"].endswith(f"minimize_disposable = {server.name}")


def test_it_is_not_rerun_until_the_line_of_the_reason_is_added(project, isolation, server):
    write_test(project)
    failure = project.minimize().failure
    assert_declined(failure, server)
    assert (failure["reruns"], server.heard) == (0, ["pytest:"])
    project.save({"pytest.ini": f"[pytest]\n{failure['reason'].rpartition(': ')[2]}"})
    run = project.minimize()
    assert run.shown().endswith("rows = [7]")
    project.assert_faithful(run.failure)


@pytest.mark.slow
def test_line_for_a_toml_file_is_toml_and_keeps_the_servers_named_there(project, server):
    write_test(project)
    settings = '[tool.pytest.ini_options]\nminimize_disposable = ["localhost:9"]'
    project.save({"pytest.ini": None, "pyproject.toml": settings})
    line = project.minimize().failure["reason"].rpartition(": ")[2]
    assert tomllib.loads(line) == {"minimize_disposable": ["localhost:9", server.name]}


@pytest.mark.slow
def test_flag_may_use_another_name_and_the_command_keeps_it(project, server):
    write_test(project)
    run = project.minimize(f"--minimize-disposable=localhost:{server.server_address[1]}")
    assert run.shown().endswith("rows = [7]")
    project.assert_faithful(run.failure)


@posix_only
@pytest.mark.slow
def test_unix_socket(project):
    with (
        tempfile.TemporaryDirectory(dir="/tmp") as folder,  # a socket's path has to be short
        serving(socketserver.ThreadingUnixStreamServer, f"{folder}/socket") as server,
    ):
        project.write(app=APP.format(address=server.name))
        write_test(project)
        assert_declined(project.minimize().failure, server)
        assert server.heard == ["pytest:"]
        assert project.minimize(f"--minimize-disposable={server.name}").failure["command"]


@posix_only
@pytest.mark.slow
@pytest.mark.parametrize("named", ["socket", ""])
def test_program_that_is_given_a_unix_socket_or_its_folder_is_not_started(project, named):
    with (
        tempfile.TemporaryDirectory(dir="/tmp") as folder,
        serving(socketserver.ThreadingUnixStreamServer, f"{folder}/socket") as server,
    ):
        project.write(app=APP.format(address=server.name))
        words = f"sys.executable, '-Sc', 'import app; app.send(\"a\")', '{folder}/{named}'"
        write_test(project, f"subprocess.run([{words}])")
        assert_declined(project.minimize().failure, server)
        assert server.heard == ["a"]


def sees_unix_sockets():
    with socket.socket() as own, system.borrowed(os.getpid(), own.fileno()) as copies:
        return bool(copies) or sys.platform == "darwin"


@pytest.mark.slow
@pytest.mark.skipif(not sees_unix_sockets(), reason="a child's Unix sockets cannot be seen here")
def test_program_that_finds_a_unix_socket_by_itself_sends_nothing(project):
    with (
        tempfile.TemporaryDirectory(dir="/tmp") as folder,
        serving(socketserver.ThreadingUnixStreamServer, f"{folder}/socket") as server,
    ):
        project.write(app=APP.format(address=server.name))
        unix = "app.socket.socket(app.socket.AF_UNIX); line.connect(app.ADDRESS)"
        client = CLIENT.replace("app.socket.create_connection(app.ADDRESS)", unix)
        words = f"sys.executable, '-Sc', {client!r}"
        write_test(project, f"subprocess.run([{words}], input=key, text=True)")
        assert_declined(project.minimize().failure, server)
        assert server.heard == ["pytest:"]


@pytest.mark.slow
def test_program_that_connects_after_a_pause_is_seen(project, server):
    pausing = "import app, time; time.sleep(0.2); line = app.socket.create_connection(app.ADDRESS)"
    write_test(project, f"subprocess.run([sys.executable, '-Sc', '{pausing}; time.sleep(0.5)'])")
    assert_declined(project.minimize().failure, server)


@pytest.mark.slow
@pytest.mark.parametrize(
    "before",
    [
        CHILD.format("-c"),
        f"subprocess.run([sys.executable, '-Sc', {CLIENT!r}], input=key, text=True)",
        "LINE.sendall(key.encode() + b'\\n'); LINE.recv(9)",
    ],
    ids=["python-child", "other-program", "open-since-import"],
)
def test_one_rerun_tells_what_the_real_run_could_not(project, isolation, server, before):
    write_test(project, before)
    if "LINE" in before:
        opening = "import app, atexit\nLINE = app.socket.create_connection(app.ADDRESS)\n"
        source = (project.path / "test_it.py").read_text()
        project.save({"test_it.py": f"{opening}atexit.register(LINE.close)\n{source}"})
    failure = project.minimize().failure
    assert_declined(failure, server)
    assert failure["reruns"] <= 1
    assert server.heard == ["pytest:"]


@pytest.mark.slow
def test_fixture_that_an_earlier_test_has_set_up_counts(project, server):
    project.write(
        """
        import app

        @pytest.fixture(scope="session")
        def emptied(): app.send("all")

        def test_first(emptied): pass
        def test_it(emptied): app.check([3, 7])
        """
    )
    failure = project.minimize().failure
    assert_declined(failure, server)
    assert (failure["reruns"], server.heard) == (0, ["all"])


@pytest.mark.slow
def test_line_behind_the_failure_reaches_no_server_in_a_rerun_or_the_command(project, server):
    write_test(project, before="", after="app.send(key)")
    run = project.minimize("--minimize-only=inputs")
    project.fix_bug()
    assert f"minimize_disposable = {server.name}" in project.replay(run.failure).output
    assert server.heard == []


@pytest.mark.slow
def test_other_tests_mocks_and_refused_connections_are_no_obstacle(project, server):
    nowhere = "127.0.0.1", free_port()
    project.write(
        f"""
        import contextlib
        import app

        def test_first(): app.send("first")

        @pytest.mark.parametrize("rows", [[3, 7]])
        def test_it(rows, monkeypatch):
            with contextlib.suppress(OSError):
                app.send("refused", {nowhere})  # minimize: keep
            monkeypatch.setattr(app, "send", print)
            app.send("mocked")
            app.check(rows)
        """
    )
    assert (project.minimize().shown(), server.heard) == ("rows = [7]", ["first"])


@needs_git
@pytest.mark.slow
@pytest.mark.parametrize("old", ["send('import')", "check = lambda rows: send('call')"])
def test_older_code_reaches_none(project, server, old):
    write_test(project, before="")
    today = (project.path / "app.py").read_text()
    project.commit("Passing", {"app.py": f"{today.replace('7 in', '8 in')}\n{old}\n"})
    project.save({"app.py": today})
    run = project.minimize("--minimize-against=HEAD")
    assert (run.failure["passes_on"], server.heard) == (None, [])
    assert f"reach the server {server.name}" in run.failure["warnings"][0]


ORDER = """
    import subprocess, sys
    import app
    SEEN = []

    def test_first(): {first}
    def test_second(): {reach}; {second}
    def test_victim(): assert not SEEN
    """
REACHES = ["app.send('pytest:')", CHILD.format("-c")]


@pytest.mark.slow
@pytest.mark.parametrize("reach", REACHES, ids=["itself", "child"])
@pytest.mark.parametrize("polluter", ["first", "second"])
def test_earlier_test_that_reaches_one_is_left_out_of_orders(project, server, reach, polluter):
    bodies = {"first": "pass", "second": "pass", polluter: "SEEN.append(1)"}
    project.write(ORDER.format(reach=reach, **bodies))
    failure = project.minimize().failure
    assert server.heard == ["pytest:"]
    if polluter == "first":
        assert failure["after"] == ["test_it.py::test_first"]
    else:
        assert_declined(failure, server)


SERVER = """
    import socket, sys
    with socket.create_server(("127.0.0.1", 0)) as server:
        print(server.getsockname()[1], flush=True)
        while True:
            with server.accept()[0] as line:
                line.send(line.recv(99)[:2])
    """

ONE_VISIT = """
    import socket
    with socket.create_server(("127.0.0.1", 0)) as server:
        print(server.getsockname()[1], flush=True)
        line, _ = server.accept()
    line.close()
    """


@posix_only
@pytest.mark.parametrize("flags", ["-B", pytest.param("-S", marks=pytest.mark.slow)])
def test_server_that_a_fixture_starts_is_disposable(project, isolation, flags):
    project.write(
        f"""
        import subprocess, sys
        import app

        @pytest.fixture(scope="session")
        def address():
            with subprocess.Popen([sys.executable, {flags!r}, "server.py"], stdout=-1) as child:
                yield "127.0.0.1", int(child.stdout.readline())
                child.kill()

        @pytest.mark.parametrize("rows", [[3, 7]])
        def test_it(address, rows):
            assert app.send("key", address) == b"ke"
            app.check(rows)
        """,
        app=APP.format(address=()),
        server=SERVER,
    )
    run = project.minimize("--minimize-only=inputs", "--minimize-keep=address")
    assert run.shown() == "rows = [7]"


@posix_only
@pytest.mark.slow
@pytest.mark.parametrize("starts_one", [True, False])
def test_engine_of_containers_may_be_asked_for_a_new_server(project, starts_one):
    class Engine(socketserver.StreamRequestHandler):
        def handle(self):
            self.wfile.write(b"%d" % started.enter_context(serving()).server_address[1])

    with contextlib.ExitStack() as started, serving() as engine:
        engine.RequestHandlerClass = Engine
        project.environment["DOCKER_HOST"] = f"tcp://{engine.name}"
        project.write(app=APP.format(address=engine.server_address))
        use = "app.send(key, ('127.0.0.1', port))" if starts_one else ""
        write_test(project, f"port = int(app.send('run')); {use}")
        failure = project.minimize("--minimize-only=inputs").failure
    assert failure["status"] == ("minimal" if starts_one else "declined")


@pytest.mark.slow
def test_server_that_the_controller_starts_is_disposable_for_its_workers(project):
    project.load("xdist")
    conftest = """
        import os, subprocess, sys

        def pytest_configure(config):
            if not hasattr(config, "workerinput") and "PORT" not in os.environ:
                child = subprocess.Popen([sys.executable, "server.py"], stdout=-1)
                os.environ["PORT"] = child.stdout.readline().decode()
                config.add_cleanup(lambda: (child.kill(), child.communicate()))
        """
    project.write(app=APP.format(address=()), server=SERVER, conftest=conftest)
    write_test(project, "app.send(key, ('127.0.0.1', int(app.os.environ['PORT'])))")
    assert project.minimize("-n1", "--minimize-only=inputs").failure["status"] == "minimal"


@pytest.mark.slow
def test_ports_that_were_in_use_at_the_start_do_not_disturb_a_new_pytest(project):
    project.write(
        ONE_CULPRIT,
        earlier_servers="""
        from pytest_minimize.guard import servers

        # As if most ports had had a server, which has ended since.
        servers._listeners = lambda: [((n, True), None) for n in range(2**16) if n % 11]
        """,
    )
    project.load("earlier_servers")
    assert project.minimize("--minimize-isolation=spawn").shown() == "rows = [77]"


@posix_only
@pytest.mark.slow
def test_fixtures_server_is_disposable_on_a_port_that_an_older_one_gave_up(project, isolation):
    with subprocess.Popen([sys.executable, "-c", textwrap.dedent(ONE_VISIT)], stdout=-1) as older:
        address = "127.0.0.1", int(older.stdout.readline())
        project.write(
            f"""
            import socket
            import app

            @pytest.fixture
            def server():
                with socket.create_server({address}) as server:
                    yield server

            @pytest.mark.parametrize("rows", [[3, 7]])
            def test_it(server, rows):
                socket.create_connection({address}).close()
                app.check(rows)
            """,
            app=APP.format(address=()),
            conftest=f"""
            import socket, spy

            def pytest_collection_finish():
                if not spy.count():
                    spy.note()
                    with socket.create_connection({address}) as line:
                        line.recv(1)
            """,
        )
        try:
            assert project.minimize("--minimize-only=inputs").shown() == "rows = [7]"
        finally:
            older.kill()
