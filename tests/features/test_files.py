"""The user's files end as the real run left them, and every rerun starts from there.

Even with the guard broken, every path here stays inside the project's temporary folder.
"""

import contextlib
import os
import signal
import sqlite3

import pytest

from harness import posix_only, wait_until

AROUND_THE_BUG = """
    import contextlib, logging, os, pathlib, shutil, sqlite3, time
    {module}

    def work(rows):
        {work}
        if 7 in rows and "FIXED" not in os.environ:
            raise LookupError

    @pytest.mark.parametrize("rows", [list(range(9))], ids=["big"])
    def test_rows(rows):
        work(rows)
    """


def write(project, work, module=""):
    """The work is code under test, so none of its statements can go."""
    source = AROUND_THE_BUG.format(work=work, module=module)
    app, mark, test = source.partition("    @pytest.mark")
    project.write("\n    from app import work\n" + mark + test, app=app)


def files_of(project):
    found = (p for p in project.path.rglob("*") if p.is_file() and p.suffix not in (".py", ".pyc"))
    names = {p.relative_to(project.path).as_posix(): p for p in found}
    return {
        name: p.read_text() for name, p in names.items() if not name.startswith((".", "pytest"))
    }


@pytest.mark.slow
@pytest.mark.parametrize(
    ("work", "left"),
    [
        ("os.rename('data', 'aside'); 1 / len(rows); os.rename('aside', 'data')", {}),
        ("with open('data/log', 'a') as log: log.write(f'{len(rows)}')", {"data/log": "old9"}),
        (
            "log = pathlib.Path('data/log'); log.read_text(); log.unlink(); "
            "log.write_text(f'{len(rows)}')",
            {"data/log": "9"},
        ),
        ("os.remove(native('made-in-c'))", {}),
    ],
    ids=["renamed-aside", "appended", "rewritten", "made-by-c-code"],
)
def test_it_shrinks_and_files_end_as_after_a_plain_run(project, isolation, work, left):
    (project.path / "data").mkdir()
    (project.path / "data/log").write_text("old")
    native = "native = lambda name: sqlite3.connect('').execute('vacuum into ?', [name]) and name"
    write(project, work, native)
    run = project.minimize()
    assert (run.shown(), run.failure["caveats"]) == ("rows = [7]", [])
    assert "guard" not in run.told
    assert files_of(project) == {"data/log": "old"} | left


@pytest.mark.slow
def test_every_rerun_starts_from_what_the_real_run_left(project, isolation):
    write(
        project,
        "spy.note(pathlib.Path('log').read_text()); logging.warning(len(rows))",
        "import spy; logging.root.addHandler(logging.FileHandler('log'))",
    )
    assert project.minimize("--minimize-keep=log").shown() == "rows = [7]"
    assert (project.calls[0], set(project.calls[1:])) == ("''", {r"'9\n'"})
    assert files_of(project) == {"log": "9\n"}


DATABASE = """
    import sqlite3
    {module}

    @pytest.mark.parametrize("prefix, rows", [("tmp_", list(range(9)))], ids=["big"])
    def test_rows(prefix, rows{fixture}):
        {connect}
        database.execute("delete from user where name like ?", [prefix + "%"])
        database.execute("insert into user values ('tmp_new')")
        database.commit()  # minimize: keep
        spy.note(database.execute("select count(*) from user where name = 'tmp_new'").fetchone())
        if 7 in rows:
            raise LookupError
    """
SESSION = """@pytest.fixture(scope="session")
    def database():
        yield (connection := sqlite3.connect("dev.db"))
        connection.close()"""


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["delete", "wal"])
@pytest.mark.parametrize(
    "where",
    [
        {"connect": "database = sqlite3.connect('dev.db')"},
        pytest.param({"module": "database = sqlite3.connect('dev.db')"}, marks=pytest.mark.slow),
        pytest.param({"module": SESSION, "fixture": ", database"}, marks=pytest.mark.slow),
    ],
    ids=["left-open", "at-import", "session"],
)
def test_rows_of_a_database_survive_reruns_and_the_command(project, isolation, mode, where):
    def query(script="", question="select name from user"):
        with contextlib.closing(sqlite3.connect(project.path / "dev.db")) as database:
            database.executescript(script)
            return [name for (name,) in database.execute(question)]

    query(f"pragma journal_mode={mode}; create table user(name); insert into user values ('ann')")
    project.environment["PYTHONWARNINGS"] = "error,ignore::ResourceWarning"
    project.write(DATABASE.format(**{"module": "", "fixture": "", "connect": ""} | where))
    failure = project.minimize("--minimize-only=inputs", "--minimize-keep=dev.db").failure
    assert (failure["status"], query()) == ("minimal", ["ann", "tmp_new"])

    (replay,) = project.path.glob(".minimize/*.json")
    replay.write_text(replay.read_text().replace('"tmp_"', '""'))
    run = project.replay(failure)
    assert (run.code, query()) == (1, ["ann", "tmp_new"])
    assert "minimize: the test changed only a copy of dev.db;" in run.output


@pytest.mark.slow
def test_command_leaves_new_files_and_what_is_added_to_a_log(project):
    work = "pathlib.Path('out').write_text(str(rows)); print(len(rows), file=open('log', 'a'))"
    project.environment["PYTHONWARNINGS"] = "error,ignore::ResourceWarning"
    write(project, work)
    failure = project.minimize().failure
    assert "minimize: the test changed only a copy of out;" in project.replay(failure).output
    assert files_of(project) == {"out": str(list(range(9))), "log": "9\n1\n"}
    (project.path / "out").unlink()
    assert "a copy" not in project.replay(failure).output
    assert files_of(project)["out"] == "[7]"


def test_what_cannot_be_copied_is_not_changed(project, isolation):
    with (project.path / "huge").open("wb") as huge:
        huge.truncate(600_000_000)  # a hole, which takes no room
    write(project, "with open('huge', 'r+b') as file: file.write(bytes([len(rows)]))")
    failure = project.minimize().failure
    assert failure["status"] == "declined"
    assert (
        "huge, of which no private copy can be made: it is larger than 500 MB" in failure["reason"]
    )
    with (project.path / "huge").open("rb") as huge:
        assert huge.read(2) == b"\x09\0"


@pytest.mark.slow
def test_large_log_needs_no_copy(project):
    with (project.path / "huge").open("wb") as huge:
        huge.truncate(600_000_000)
    write(project, "with open('huge', 'ab') as file: file.write(b'.')")
    assert project.minimize().shown() == "rows = [7]"
    assert (project.path / "huge").stat().st_size == 600_000_001


def start_and_get_stuck(project, before=""):
    (project.path / "settings").write_text("precious")
    stuck = before + "len(rows) < 9 and (spy.note(), time.sleep(99))"
    work = (
        f"os.rename('settings', 'aside'); pathlib.Path('out').write_text(str(len(rows))); {stuck}"
    )
    write(project, f"{work}; os.rename('aside', 'settings')", "import spy")
    process = project.start_minimizing()
    wait_until(lambda: project.calls)
    return process


@posix_only
@pytest.mark.slow
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP"])
def test_signal_leaves_nothing_of_a_candidate(project, isolation, name):
    process = start_and_get_stuck(project)
    os.killpg(process.pid, getattr(signal, name))
    assert project.finish(process).code == 1
    assert files_of(project) == {"settings": "precious", "out": "9"}
    project.assert_nothing_left(process)


@posix_only
def test_killed_run_has_changed_nothing(project, isolation):
    start_and_get_stuck(project)
    assert files_of(project) == {"settings": "precious", "out": "9"}
    project.end_processes()
    assert files_of(project) == {"settings": "precious", "out": "9"}
    assert not (project.path / ".minimize-journal").exists()


@posix_only
def test_next_run_repairs_what_a_killed_one_had_shown_to_a_program(project, isolation):
    process = start_and_get_stuck(project, "os.system('true'); ")
    project.end_processes()
    assert "settings" not in files_of(project)
    output = project.pytest("--collect-only").output
    assert "a run was killed during a rerun; put back 'aside', 'out', 'settings'" in output
    assert files_of(project) == {"settings": "precious", "out": "9"}
    assert "was killed" not in project.pytest("--collect-only").output
    assert process.returncode == -signal.SIGKILL


@pytest.mark.slow
@pytest.mark.parametrize("how", [{"flag": True}, {"flag": False}], ids=["flag", "marker"])
def test_no_worker_reruns_while_another_tests_or_finishes(project, how):
    project.load("xdist")
    project.write(
        """
        import time
        pytestmark = pytest.mark.minimize

        @pytest.mark.parametrize("rows", [[3, 7], [4, 5, 7]])
        def test_fails(rows):
            with open("log", "a") as log: log.write("fails\\n")  # minimize: keep
            assert 7 not in rows

        def test_slow():
            for _ in range(10):
                time.sleep(0.2)
                with open("log", "a") as log: log.write("slow\\n")
        """,
        conftest="""
        def pytest_sessionfinish():
            with open("log", "a") as log: log.write("done\\n")
        """,
    )
    assert project.minimize("-n3", **how).code == 1
    assert sorted(files_of(project)["log"].split()) == ["done"] * 4 + ["fails"] * 2 + ["slow"] * 10


@pytest.mark.slow
def test_worker_that_gives_up_does_not_wait_for_ever(project):
    project.load("xdist")
    project.write(
        """
        @pytest.mark.parametrize("n", range(40))
        def test_it(n, request):
            request.session.shouldstop = n == 0 and "enough"
        """
    )
    assert "enough" in project.minimize("-n2").output


def while_it_reruns(project, act):
    """Minimizes, and acts between a rerun's work on its files and its end."""
    process = project.start_minimizing("--minimize-only=inputs", "--minimize-keep=shared")
    wait_until(lambda: len(project.calls) >= WAITING)
    act()
    (project.temp / "pytest-go").touch()
    return project.finish(process)


WAITING = 6  # this call waits, well after those of the unchanged test
WAIT = f"""import spy
    def wait():
        spy.note()
        while spy.count() == {WAITING} and not os.path.exists(spy._path[:-5] + "go"):
            time.sleep(0.01)
    """


@pytest.mark.parametrize(
    "program", ["", pytest.param("os.system('cat shared');", marks=[posix_only, pytest.mark.slow])]
)
def test_file_that_is_saved_meanwhile_stays_as_it_was_saved(project, isolation, program):
    (shared := project.path / "shared").write_text("old")
    write(project, f"pathlib.Path('shared').write_text(str(rows)); {program} wait()", WAIT)
    run = while_it_reruns(project, lambda: shared.write_text("an hour of work"))
    assert (run.shown(), shared.read_text()) == ("rows = [7]", "an hour of work")


@pytest.mark.slow
@pytest.mark.parametrize("delay", [False, True])
def test_shared_log_keeps_the_lines_of_others_and_gets_none_of_ours(project, isolation, delay):
    def add_a_line():
        with (project.path / "shared").open("a") as log:
            log.write("theirs\n")

    handler = f"logging.root.addHandler(logging.FileHandler('shared', delay={delay}))"
    write(project, "logging.warning(len(rows)); wait()", f"{handler}; {WAIT}")
    assert while_it_reruns(project, add_a_line).shown() == "rows = [7]"
    assert files_of(project) == {"shared": "9\ntheirs\n"}


@pytest.mark.parametrize("mode", ["delete", pytest.param("wal", marks=pytest.mark.slow)])
def test_rows_that_another_program_commits_meanwhile_stay(project, isolation, mode):
    with contextlib.closing(sqlite3.connect(project.path / "shared", isolation_level=None)) as own:
        own.executescript(f"pragma journal_mode={mode}; create table names(name)")
        work = (
            "db = sqlite3.connect('shared'); db.execute('insert into names values (1)'); "
            "db.commit(); db.close(); wait()"
        )
        write(project, work, WAIT)
        run = while_it_reruns(project, lambda: own.execute("insert into names values (2)"))
        assert (run.shown(), [*own.execute("select * from names")]) == ("rows = [7]", [(1,), (2,)])


@pytest.mark.slow
def test_plain_pytest_beside_ours_sees_the_real_files(project):
    (project.path / "shared").write_text("precious")
    write(project, "os.rename('shared', 'aside'); wait(); os.rename('aside', 'shared')", WAIT)
    project.write(other="def test_reads():\n    with open('shared') as file: assert file.read()")
    codes = []
    run = while_it_reruns(project, lambda: codes.append(project.pytest("other.py").code))
    assert (run.shown(), codes) == ("rows = [7]", [0])


@posix_only
@pytest.mark.slow
@pytest.mark.parametrize(
    "work",
    [
        "pathlib.Path('in').write_text(str(rows)); rows = eval(run(['cat', 'in']))",
        "os.mkdir('build'); pathlib.Path('build/in').write_text(str(rows)); "
        "run(['cp', 'in', 'out'], cwd='build'); rows = eval(pathlib.Path('build/out').read_text());"
        "shutil.rmtree('build')",
        "file = open('out', 'w'); subprocess.run(['echo', str([])], stdout=file); file.close(); "
        "rows = rows + eval(pathlib.Path('out').read_text())",
        "pathlib.Path('made.py').write_text(f'print({rows})'); "
        "rows = eval(run([sys.executable, 'made.py']))",
    ],
    ids=["reads", "own-folder", "open-file", "script"],
)
def test_program_without_a_guard_sees_what_the_rerun_wrote(project, isolation, work):
    write(project, work, "import subprocess, sys; run = subprocess.check_output")
    project.pytest()
    plain = files_of(project)
    run = project.minimize("--minimize-only=inputs")
    assert (run.shown(), files_of(project)) == ("rows = [7]", plain)
    assert not list(project.path.glob(".minimize-repair-*"))


@pytest.mark.slow
def test_module_that_the_test_writes_can_be_imported(project, isolation):
    work = (
        "pathlib.Path('made.py').write_text(f'ROWS = {rows}'); importlib.invalidate_caches(); "
        "rows = importlib.import_module('made').ROWS; del sys.modules['made']; os.remove('made.py')"
    )
    write(project, work, "import importlib, sys; sys.dont_write_bytecode = True")
    assert project.minimize().shown() == "rows = [7]"
