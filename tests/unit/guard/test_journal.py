"""The law of the journal: whatever reruns do to files, they end as a plain run leaves them.

Every path and every link here stays inside a temporary folder.
"""

import contextlib
import os
import shutil
import sqlite3
import stat
import tempfile
from pathlib import Path

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from harness import posix_only
from pytest_minimize.guard.guard import Guard
from pytest_minimize.guard.repair import OpenJournal, repair
from pytest_minimize.guard.rules import Rules
from pytest_minimize.runner.cleanup import Cleanup
from pytest_minimize.runner.protocol import Request
from pytest_minimize.runner.scenario import Ending, Observation

pytestmark = posix_only


class Raised(Exception):
    pass


def stop(*_):
    raise Raised


def write(mode):
    def operation(path, other):
        with open(path, mode) as file:
            file.write(other.name * 3)

    return operation


def store_a_row(path, other):
    with contextlib.closing(sqlite3.connect(path)) as database, database:
        database.execute("pragma synchronous=off")
        database.execute("create table if not exists names(name)")
        database.execute("insert into names values (?)", [other.name])


def write_in_folder(path, other):
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        os.close(os.open(path.name, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, dir_fd=folder))
    finally:
        os.close(folder)


OPERATIONS = {
    "write": write("w"),
    "append": write("a"),
    "update": write("r+"),
    "truncate": lambda path, other: os.truncate(path, 1),
    "copy": lambda path, other: shutil.copy2(path, other),
    "unlink": lambda path, other: path.unlink(),
    "mkdir": lambda path, other: path.mkdir(),
    "rmdir": lambda path, other: path.rmdir(),
    "rmtree": lambda path, other: shutil.rmtree(path),
    "rename": os.rename,
    "link": os.link,
    "symlink": lambda path, other: path.symlink_to(other.name),
    "chmod": lambda path, other: path.chmod(0o700 + len(other.name)),
    "sqlite": store_a_row,
    "dir_fd": write_in_folder,
    "raise": stop,
}
names = st.sampled_from(["a", "bb", "d", "d/a", "d/e", "d/e/a", "bb/a", "temp/a", "temp/d"])
steps = st.lists(st.tuples(st.sampled_from(sorted(OPERATIONS)), names, names), max_size=10)


def lay_out(world):
    (world / "d" / "e").mkdir(parents=True)
    (world / "temp").mkdir()
    for name in ("a", "d/a", "d/e/a"):
        (world / name).write_text(f"precious {name}")
    return world


def run(sequence, world):
    with contextlib.suppress(Raised):
        for name, path, other in sequence:
            with contextlib.suppress(OSError, sqlite3.Error):
                OPERATIONS[name](world / path, world / other)
    # A runner's temporary folder goes with it.
    shutil.rmtree(world / "temp")
    (world / "temp").mkdir()


def state(world):
    def describe(path):
        mode = path.lstat().st_mode
        if stat.S_ISLNK(mode):
            return os.readlink(path)
        return mode, path.read_bytes() if stat.S_ISREG(mode) else None

    walked = (
        Path(top, name) for top, *inside in os.walk(world) for each in inside for name in each
    )
    return {str(path.relative_to(world)): describe(path) for path in walked}


@contextlib.contextmanager
def after_the_real_run(sequence):
    """A project, the folder that its test works in, and what a plain run leaves there."""
    with tempfile.TemporaryDirectory() as home:
        plain, root = Path(home, "plain").resolve(), Path(home, "project").resolve()
        for world in (plain, root / "world"):
            run(sequence, lay_out(world))
        yield root, root / "world", state(plain)


def guard(journal, name, world):
    return Guard(Rules(journal.journal, name, (str(world / "temp"),))).watching(None)


@settings(max_examples=150)
@given(steps, st.lists(st.lists(steps, max_size=2), min_size=1, max_size=3))
@example([("link", "a", "bb")], [[[("write", "a", "a"), ("append", "bb", "a")]]])
@example(
    [("symlink", "bb", "d")],
    [[[("unlink", "bb", "a"), ("mkdir", "bb", "a"), ("write", "bb/a", "a")]]],
)
@example([], [[[("link", "a", "temp/a"), ("write", "temp/a", "a")]]])
@example([], [[[("unlink", "a", "a"), ("link", "d/a", "a")]]])
@example([], [[[("rename", "d", "bb"), ("write", "bb/a", "a"), ("raise", "a", "a")]]])
def test_every_rerun_starts_from_what_the_real_run_left(real, runners):
    with after_the_real_run(real) as (root, world, plain):
        journal = OpenJournal(root, None, is_strict=True)
        for number, reruns in enumerate(runners):
            cleanup = Cleanup(journal.journal, str(number))
            for sequence in reruns:
                assert state(world) == plain
                with guard(journal, str(number), world):
                    run(sequence, world)
                after = cleanup.after_rerun(Request((None,)), Observation(Ending.FAILED))
                assert not after.is_last
            cleanup.finish()
        assert journal.close() == []
        assert state(world) == plain
        assert os.listdir(root) == ["world"]


@settings(max_examples=50)
@given(steps, steps)
def test_repair_needs_only_what_is_on_disk(real, rerun):
    with after_the_real_run(real) as (root, world, plain):
        journal = OpenJournal(root, None, is_strict=True)
        with guard(journal, "runner", world):
            run(rerun, world)
        left = state(world)
        repair(root)
        assert state(world) == left, "its owner is alive"
        journal._lock.close()  # as when the process dies
        repair(root)
        assert state(world) == plain
        assert not (root / ".minimize-journal").exists()


@pytest.fixture
def killed(tmp_path):
    """The file of a project in which a rerun was overwriting it."""
    root = tmp_path.resolve() / "project"
    world = lay_out(root / "world")
    journal = OpenJournal(root, None, is_strict=True)
    with guard(journal, "runner", world):
        (world / "a").write_text("candidate")
    journal._lock.close()
    return world / "a"


def test_repair_leaves_what_the_user_has_edited_since(killed, capsys):
    killed.write_text("edited")
    os.utime(killed, (later := killed.stat().st_mtime + 60, later))
    repair(root := killed.parents[1])
    assert killed.read_text() == "edited"
    assert "left alone 'world/a', which changed since" in capsys.readouterr().err
    assert [f.read_text() for f in root.glob(".minimize-repair-*/world/a")] == ["precious a"]


def test_repair_of_a_copied_project_stays_in_the_copy(killed):
    shutil.copytree(killed.parents[1], copy := killed.parents[2] / "copy")
    repair(copy)
    assert ((copy / "world/a").read_text(), killed.read_text()) == ("precious a", "candidate")
    assert [f.read_text() for f in copy.glob(".minimize-repair-*/world/a")] == ["candidate"]
