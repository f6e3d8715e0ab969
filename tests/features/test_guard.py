"""A candidate may touch only what the unchanged test touched.

Even with the guard broken, every path here stays inside the project's temporary folder, and every
address is a loopback port that the test itself holds.
"""

import contextlib
import socket
import sqlite3
import subprocess
import sys

import pytest

from harness import any_values, posix_only

pytestmark = any_values

IN_STORE = """
    import os, pathlib, shutil, sqlite3, subprocess, sys
    STORE = pathlib.Path(__file__).parent / "store"

    def act(path):
        {action}

    @pytest.mark.parametrize("name, rows", [("ab", list(range(9)))])
    def test_rows(name, rows):
        assert name in ("ab", "a", "b", "")
        {before}
        assert 7 not in rows or "FIXED" in os.environ
        {after}
    """
SWALLOWED = """try: act(STORE / name)
        except BaseException: pass"""


@pytest.fixture
def store(project):
    """Returns a check that the files which shrunken names lead to are as they were."""
    folder = project.path / "store"
    folder.mkdir()
    for name in "ab":
        (folder / name).write_text("irreplaceable")

    def state():
        return [((folder / n).read_text(), (folder / n).stat().st_mode) for n in "ab"]

    before = state()
    return lambda: state() == before


@pytest.mark.slow
@pytest.mark.parametrize(
    "action",
    [
        "(path / 'a' if path.is_dir() else path).write_text('x'); path.unlink()",
        "path.exists() or path.mkdir(); shutil.rmtree(path)",
        "path.unlink(missing_ok=True)",
        "path.exists() and path.rename(STORE / 'moved')",
        "path.exists() and path.chmod(0o400)",
        "sqlite3.connect(path).close(); path.unlink(missing_ok=True)",
        "subprocess.run([sys.executable, '-Sc', f'open({str(path)!r}, \"w\")']); path.unlink()",
    ],
    ids=["write", "rmtree", "unlink", "rename", "chmod", "database", "child"],
)
def test_other_files_are_out_of_reach_even_if_the_test_swallows_it(project, store, action):
    project.write(IN_STORE.format(action=action, before=SWALLOWED, after=""))
    run = project.minimize()
    assert store()
    assert run.shown() == "name = 'ab'\nrows = [7]"
    assert "stopped by the guard" in run.told
    assert run.failure["caveats"] == []


@pytest.mark.slow
@posix_only
@pytest.mark.parametrize(
    "action",
    [
        "os.mkfifo(f'{path}-pipe'); os.unlink(f'{path}-pipe')",
        "folder = os.open(STORE, 0); "
        "os.close(os.open(path.name, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, dir_fd=folder))",
    ],
    ids=["mkfifo", "dir_fd"],
)
def test_calls_whose_audit_events_say_too_little(project, store, action):
    project.write(IN_STORE.format(action=action, before="act(STORE / name)", after=""))
    run = project.minimize("--minimize-only=inputs")
    assert (run.shown(), store()) == ("name = 'ab'\nrows = [7]", True)
    assert f" {project.path / 'store'}" in run.told.partition("stopped by the guard")[2]
    assert not list(project.path.rglob("*-pipe"))


def test_guard_works_in_every_kind_of_runner(project, isolation, store):
    action = "path.is_file() and path.unlink(); path == STORE and shutil.rmtree(path)"
    project.write(IN_STORE.format(action=action, before="act(STORE / name)", after=""))
    assert project.minimize().shown() == "name = 'ab'\nrows = [7]"
    assert store()


def test_unguarded_lifts_it_but_reruns_still_get_copies(project, store):
    action = "path.write_text('x'); __import__('spy').note(path.name)"
    project.write(IN_STORE.format(action=action, before="act(STORE / name)", after=""))
    run = project.minimize("--minimize-unguarded", "--minimize-only=inputs")
    assert "stopped by the guard" not in run.told
    assert {"'a'", "'b'"} & set(project.calls)
    assert store()


@pytest.mark.slow
def test_name_that_does_not_matter_keeps_its_value_for_the_code_after_the_bug(project, store):
    action = "path.mkdir(exist_ok=True); shutil.rmtree(path)"
    project.write(IN_STORE.format(action=action, before="", after="act(STORE / name)"))
    run = project.minimize("--minimize-only=inputs")
    assert "name = 'ab'  # does not matter" in run.told
    project.assert_faithful(run.failure)
    assert store()


@pytest.mark.slow
@pytest.mark.parametrize("action", ["path.write_text('x')", "path.unlink()"])
def test_replay_refuses_to_destroy_what_the_unchanged_test_left_alone(project, store, action):
    project.write(IN_STORE.format(action=action, before="assert name", after=SWALLOWED))
    failure = project.minimize("--minimize-only=inputs").failure
    project.fix_bug()
    run = project.replay(failure)
    assert run.code == 1
    assert "which the original test left alone" in run.output
    assert store()
    assert project.replay(failure, "--minimize-unguarded").code == 0


def test_files_that_the_test_leaves_end_as_after_a_plain_run(project, isolation):
    project.write(
        """
        import pathlib

        @pytest.fixture(scope="session")
        def timings():
            yield
            pathlib.Path("timings.txt").write_text("fast")

        @pytest.mark.parametrize("rows", [list(range(9))])
        def test_rows(rows, timings):
            pathlib.Path("out.txt").write_text(str(len(rows)))
            assert 7 not in rows
        """
    )
    failure = project.minimize().failure
    assert failure["status"] == "minimal"
    assert failure["caveats"] == []
    assert (project.path / "out.txt").read_text() == "9"
    assert "left alone" not in project.replay(failure).output


@pytest.mark.slow
def test_temporary_files_own_servers_and_own_children_are_free(project, isolation):
    project.write(
        """
        import os, shutil, socket, subprocess, sys, tempfile, uuid

        @pytest.mark.parametrize("rows", [list(range(9))])
        def test_rows(rows, tmp_path, monkeypatch):
            monkeypatch.setenv("DATA", str(tmp_path / "data"))
            with open(f"scratch-{uuid.uuid4()}", "w") as scratch:
                pass
            os.unlink(scratch.name)
            monkeypatch.chdir(tmp_path)
            for row in rows:
                (tmp_path / str(row)).touch()
                shutil.rmtree(tempfile.mkdtemp())
            with socket.create_server(("127.0.0.1", 0)) as server:
                socket.create_connection(server.getsockname()).close()
            with subprocess.Popen([sys.executable, "-c", "input(1)"], stdin=-1, stdout=-1) as child:
                child.stdout.read(1)
                child.kill()
            assert 7 not in rows
        """
    )
    run = project.minimize()
    assert run.shown() == "rows = [7]", run.output
    assert "guard" not in run.summary_of()


def test_other_servers_are_out_of_reach(project):
    with (
        socket.create_server(("127.0.0.1", 0), backlog=200) as used,
        socket.create_server(("127.0.0.1", 0)) as other,
    ):
        project.write(
            f"""
            import socket
            PORTS = dict(used={used.getsockname()[1]}, other={other.getsockname()[1]})

            @pytest.mark.parametrize("servers", [["used", "other"]])
            def test_first(servers):
                socket.create_connection(("127.0.0.1", PORTS[servers[0]])).close()
                raise LookupError
            """
        )
        named = f"--minimize-disposable=127.0.0.1:{used.getsockname()[1]}"
        assert project.minimize(named).shown() == "servers = ['used']"
        other.setblocking(False)
        with pytest.raises(BlockingIOError):
            other.accept()


@posix_only
def test_other_processes_are_out_of_reach(project):
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as bystander:
        project.write(
            f"""
            import os

            @pytest.mark.parametrize("rows", [[3, 7]])
            def test_rows(rows):
                if 3 not in rows:
                    os.kill({bystander.pid}, 9)
                assert 7 not in rows
            """
        )
        failure = project.minimize().failure
        assert failure["status"] == "declined"
        assert "nothing could shrink: the guard stopped" in failure["reason"]
        assert bystander.poll() is None
        bystander.kill()


@pytest.mark.slow
@pytest.mark.parametrize(
    "fence",
    [
        "monkeypatch.setenv('MODE', mode)",
        "monkeypatch.chdir('test' if mode == 'test' else 'live')",
        "subprocess.run([sys.executable, '-Sc', ''], env={**os.environ, 'MODE': mode})",
    ],
    ids=["variable", "directory", "child"],
)
def test_input_cannot_widen_what_the_guard_allows(project, fence):
    for name in ("test", "live"):
        (project.path / name).mkdir()
    project.write(
        f"""
        import os, subprocess, sys

        @pytest.mark.parametrize("mode, rows", [("test", [3, 7])])
        def test_rows(mode, rows, monkeypatch):
            {fence}
            spy.note(mode)
            assert 7 not in rows
        """
    )
    assert project.minimize().shown() == "mode = 'test'\nrows = [7]"
    assert set(project.calls) == {"'test'"}


def test_teardown_of_a_module_fixture_is_guarded_too(project, store):
    project.write(
        """
        import pathlib

        @pytest.fixture(scope="module", params=["ab"])
        def scratch(request):
            assert request.param in ("ab", "a", "b")
            yield
            (pathlib.Path(__file__).parent / "store" / request.param).unlink(missing_ok=True)

        @pytest.mark.parametrize("rows", [[3, 7]])
        def test_rows(scratch, rows):
            assert 7 not in rows
        """
    )
    assert project.minimize().shown().endswith("rows = [7]")
    assert store()


def test_file_that_the_test_puts_back_survives_reruns_and_the_command(project, isolation):
    (notes := project.path / "notes").write_text("irreplaceable")
    project.write(
        """
        import pathlib
        import app

        @pytest.mark.parametrize("rows", [list(range(20))])
        def test_it(rows):
            lines = []
            lines.append(pathlib.Path("notes").read_text())
            pathlib.Path("notes").write_text("temporary")
            try:
                app.save(rows)
            finally:
                pathlib.Path("notes").write_text("".join(lines))
        """,
        app="def save(rows):\n    if 7 in rows: raise LookupError",
    )
    run = project.minimize()
    assert (run.shown(), notes.read_text()) == ("rows = [7]", "irreplaceable")
    assert f"about to spoil {notes}" in run.told
    assert (project.replay(run.failure).code, notes.read_text()) == (1, "irreplaceable")


def test_file_that_every_run_changes_ends_as_after_a_plain_run(project, isolation):
    (count := project.path / "count").write_text("0")
    project.write(
        """
        import pathlib

        @pytest.mark.parametrize("rows", [list(range(20))])
        def test_it(rows):
            count = pathlib.Path("count")
            count.write_text(str(int(count.read_text()) + 1))
            assert 7 not in rows
        """
    )
    assert (project.minimize().shown(), count.read_text()) == ("rows = [7]", "1")


@pytest.mark.slow
def test_file_that_a_module_fixture_has_swapped_stays_swapped_between_reruns(project, isolation):
    (settings := project.path / "settings").write_text("real")
    project.write(
        """
        import pathlib
        FILE = pathlib.Path("settings")

        @pytest.fixture(scope="module", autouse=True)
        def swapped():
            original = FILE.read_text()
            FILE.write_text("strict")
            yield
            FILE.write_text(original)

        @pytest.mark.parametrize("rows", [list(range(20))])
        def test_it(rows):
            assert 7 not in rows or FILE.read_text() != "strict"
        """
    )
    run = project.minimize("--minimize-keep=FILE")
    assert (run.shown(), settings.read_text()) == ("rows = [7]", "real")
    assert "disagreed" not in run.told


@pytest.mark.parametrize(
    "how", ["f\"ATTACH '{path}' AS other\"", "'attach ? as other', [str(path)]"]
)
@pytest.mark.parametrize("folder", ["tmp_path", "pathlib.Path()"])
@pytest.mark.slow
def test_attached_database_is_changed_only_if_it_is_temporary(project, how, folder):
    project.write(
        f"""
        import contextlib, pathlib, sqlite3

        @pytest.mark.parametrize("rows", [list(range(9))], ids=[""])
        def test_rows(rows, tmp_path):
            path = {folder} / "other.db"
            with contextlib.closing(sqlite3.connect(":memory:", isolation_level=None)) as main:
                main.execute({how})
                main.execute("CREATE TABLE IF NOT EXISTS other.runs (n)")
                main.execute("INSERT INTO other.runs VALUES (1)")
            assert 7 not in rows
        """
    )
    failure = project.minimize("--minimize-only=inputs").failure
    assert failure["status"] == ("minimal" if folder == "tmp_path" else "declined")
    if folder != "tmp_path":
        assert "other.db" in failure["reason"]
        with contextlib.closing(sqlite3.connect(project.path / "other.db")) as other:
            assert other.execute("SELECT count(*) FROM runs").fetchone() == (1,)
