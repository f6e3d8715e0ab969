"""Child processes. Even with the guard broken, they reach only the project's temporary folder."""

import os
import sys

import pytest

from harness import any_values, posix_only, processes_in_session

pytestmark = any_values

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="children are found through /proc")

APP = """
import multiprocessing, os, pathlib, shutil, subprocess, sys
STORE = pathlib.Path(__file__).parent / "store"

def clean(name):
    shutil.rmtree(STORE / name.strip(), ignore_errors=True)

def in_process(method, name):
    process = multiprocessing.get_context(method).Process(target=clean, args=[name])
    process.start()
    process.join()

def build(name, rows):
    assert name in ("ab", "a", "b", "")
    {start}
    if 7 in rows:
        raise LookupError

if __name__ == "__main__":
    clean(sys.stdin.read())
"""
TEST = """
    import app

    @pytest.mark.parametrize("name, rows", [("ab", [3, 7])], ids=[""])
    def test_rows(name, rows):
        app.build(name, rows)
    """
SHELL = """["sh", "-c", 'read name; rm -rf "./$name"/*'], cwd="store", text=True"""


@pytest.fixture
def precious(project):
    for name in "ab":
        (project.path / "store" / name).mkdir(parents=True)
    (file := project.path / "store/a/precious").write_text("irreplaceable")
    return file


@pytest.mark.slow
@pytest.mark.parametrize(
    "start",
    [
        "subprocess.run([sys.executable, __file__], input=name, text=True)",
        *(
            pytest.param(start, marks=[pytest.mark.slow, posix_only])
            for start in (
                "subprocess.run([sys.executable, __file__], input=name, text=True, env={})",
                "in_process('spawn', name)",
                "in_process('fork', name)",
            )
        ),
    ],
    ids=["stdin", "own-environment", "spawn", "fork"],
)
def test_python_child_has_the_guard_too(project, isolation, precious, start):
    project.environment["PYTHONWARNINGS"] = "error,ignore::DeprecationWarning"
    project.write(TEST, app=APP.format(start=start))
    run = project.minimize()
    assert precious.exists()
    assert (run.shown(), run.failure["caveats"]) == ("name = 'ab'\nrows = [7]", [])
    assert "stopped by the guard (one was about to delete the folder" in run.told


@pytest.mark.slow
def test_python_child_sees_its_own_path_and_sitecustomize(project):
    project.environment["PYTHONPATH"] = str(project.path / "custom")
    project.environment["PYTHONDONTWRITEBYTECODE"] = "1"  # as in the standalone file's check
    path = "[p for p in sys.path if p != os.getcwd()]"  # that check adds the project's folder
    look = f"import os, sys; print({path}, sorted(os.environ), sys.is_customized)"
    project.write(
        TEST,
        app="import spy"
        + APP.format(start=f"spy.note(subprocess.check_output([sys.executable, '-c', {look!r}]))"),
        **{"custom/sitecustomize": "import sys; sys.is_customized = True"},
    )
    assert project.minimize("--minimize-only=inputs").failure["status"] == "minimal"
    assert len(project.calls) > len(set(project.calls)) == 1


@posix_only
def test_names_that_reach_another_program_stay_whole(project, precious):
    project.write(TEST, app=APP.format(start=f"subprocess.run({SHELL}, input=name)"))
    run = project.minimize()
    assert precious.exists()
    assert run.shown() == "name = 'ab'\nrows = [7]"
    assert run.failure["caveats"][0].startswith("the guard cannot see what sh did with the test's")


@posix_only
@pytest.mark.slow
def test_steps_and_lists_that_feed_another_program_stay(project, precious):
    project.write(
        f"""
        import subprocess

        @pytest.mark.parametrize("names", [["ab", "ba"]])
        def test_rows(names):
            child = subprocess.Popen({SHELL}, stdin=subprocess.PIPE)
            child.stdin.write("\\n".join(names))
            child.stdin.close()
            child.wait()  # minimize: keep
            raise LookupError(child.returncode)
        """
    )
    assert project.minimize().failure["status"] != "error"
    assert precious.exists()


@pytest.mark.slow
@posix_only
def test_program_that_gets_no_data_is_only_named(project, precious):
    project.write(TEST, app=APP.format(start="subprocess.run(['true'])"))
    failure = project.minimize().failure
    assert failure["caveats"] == []
    assert "the guard cannot see what true did, nor undo it" in failure["notes"]


@pytest.mark.slow
@linux_only
@pytest.mark.parametrize(
    "start",
    ["subprocess.Popen(['sleep', '99'], start_new_session=True).pid", "os.system(DAEMON)"],
    ids=["own-session", "daemon"],
)
def test_leaked_child_is_ended_after_each_rerun(project, isolation, start):
    project.environment["PYTHONWARNINGS"] = "error,ignore::ResourceWarning"
    project.write(
        "import app\n@pytest.mark.parametrize('rows', [[3, 7]])\ndef test_it(rows): app.run(rows)",
        app=f"""
        import os, pathlib, subprocess, spy
        DAEMON = "sleep 99 > /dev/null 2>&1 &"

        def sleepers():
            for folder in pathlib.Path("/proc").glob("[0-9]*"):
                try:
                    if (folder / "cmdline").read_bytes().startswith(b"sleep"):
                        if (folder / "cwd").resolve() == pathlib.Path.cwd():
                            yield int(folder.name)
                except OSError:
                    pass

        def run(rows):
            spy.note(list(sleepers()))
            {start.replace("start_new", "stdout=-3, stderr=-3, start_new")}
            assert 7 not in rows
        """,
    )
    process = project.start_minimizing()
    run = project.finish(process)
    (seen,) = set(project.calls[1:])
    (of_the_real_run,) = eval(seen)
    os.kill(of_the_real_run, 9)
    assert run.shown() == "rows = [7]"
    assert set(processes_in_session(process.pid)) <= {of_the_real_run}


@linux_only
def test_server_of_a_session_fixture_lives_from_rerun_to_rerun(project):
    project.write(
        """
        import subprocess

        @pytest.fixture(scope="session")
        def server():
            with subprocess.Popen(["sleep", "99"]) as process:
                yield process
                process.kill()

        @pytest.mark.parametrize("rows", [list(range(30))])
        def test_rows(rows, server):
            spy.note(server.pid)
            assert server.poll() is None
            assert 7 not in rows
        """
    )
    assert project.minimize("--minimize-only=inputs").shown() == "rows = [7]"
    assert len(set(project.calls)) < len(project.calls) / 3
