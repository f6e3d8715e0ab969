"""The laws of private copies: a rerun sees what a plain run would, and no real file changes.

Every path and every link here stays inside a temporary folder.
"""

import contextlib
import errno
import io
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
from pytest_minimize import events
from pytest_minimize.guard import disk
from pytest_minimize.guard.audit import Verb
from pytest_minimize.guard.guard import Guard
from pytest_minimize.guard.repair import close, journal_of, repair
from pytest_minimize.guard.rules import Effect, Footprint, Protection, Rules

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


def enter(path, other):
    with contextlib.chdir(path):
        assert Path.cwd() == path.resolve()
        Path(other.name).write_text("relative")


OPERATIONS = {
    "write": write("w"),
    "append": write("a"),
    "update": write("r+"),
    "truncate": lambda path, other: os.truncate(path, 1),
    "copy-folder": lambda path, other: (
        path.is_dir() and path not in other.parents and shutil.copytree(path, other, symlinks=True)
    ),
    "touch": lambda path, other: path.touch(),
    "temporary": lambda path, other: tempfile.NamedTemporaryFile(dir=path).close(),
    "enter": enter,
    "copy": lambda path, other: shutil.copy2(path, other),
    "unlink": lambda path, other: path.unlink(),
    "mkdir": lambda path, other: path.mkdir(),
    "rmdir": lambda path, other: path.rmdir(),
    "rmtree": lambda path, other: shutil.rmtree(path),
    "rename": lambda path, other: os.rename(path, other),
    "link": lambda path, other: os.link(path, other),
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
    """Returns how each step ended."""
    endings = []
    with contextlib.suppress(Raised):
        for name, path, other in sequence:
            try:
                OPERATIONS[name](world / path, world / other)
                endings.append(None)
            except (OSError, sqlite3.Error) as error:
                endings.append(getattr(error, "errno", None) or "error")
    return endings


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
def worlds():
    """A folder that plain runs change, and an equal one in a project with a guard."""
    with tempfile.TemporaryDirectory() as name:
        home = Path(name).resolve()
        plain, world = lay_out(home / "plain"), lay_out(home / "project/world")
        yield plain, world, guard_of(world)


def guard_of(world):
    temp = Path(tempfile.mkdtemp(dir=world.parents[1]))
    rules = Rules.inside(temp, Protection(journal_of(world.parent), None))
    return Guard(rules._replace(scratch=(str(temp), str(world / "temp"))))


def without_temp(found):
    return {name: each for name, each in found.items() if not name.startswith("temp")}


@settings(max_examples=300)
@given(steps)
@example([("link", "a", "bb"), ("write", "a", "a"), ("append", "bb", "a")])
@example([("symlink", "bb", "d"), ("write", "bb/a", "a"), ("rmtree", "d", "a")])
@example([("link", "a", "temp/a"), ("write", "temp/a", "a")])
@example([("write", "d/a", "a"), ("rename", "d", "bb"), ("unlink", "bb/a", "a")])
@example([("rmtree", "d", "a"), ("mkdir", "d", "a"), ("enter", "d", "a")])
def test_rerun_sees_what_a_plain_run_would_and_changes_nothing(sequence):
    with worlds() as (plain, world, guard):
        before = state(world)
        with guard.watching(None):
            seen = run(sequence, world), state(world)
        assert seen == (run(sequence, plain), state(plain))
        assert without_temp(state(world)) == without_temp(before)
        assert os.listdir(world.parent) == ["world"]


@settings(max_examples=150)
@given(steps, st.lists(steps, min_size=1, max_size=3))
@example([("write", "d/a", "a")], [[("rmtree", "d", "a")], [("rename", "d", "bb")]])
@example([("append", "bb", "a")], [[("rename", "bb", "a")]])
@example([("rmtree", "d", "a")], [[("mkdir", "d", "a")]])
def test_every_rerun_starts_from_what_the_fixtures_left(fixture, reruns):
    with worlds() as (_, world, guard):
        with guard.watching(None):
            run(fixture, world)
            with events.unheard:
                guard.files.overlay.hold("fixture")
            held = without_temp(state(world))
        for sequence in reruns:
            with guard.watching(None):
                run(sequence, world)
                with events.unheard:
                    assert guard.files.overlay.reset()
                assert without_temp(state(world)) == held


def show(guard):
    """As before the start of a program that has no guard."""
    with events.unheard:
        guard.files.show(guard.files.overlay.outermost(), is_lasting=False)


@settings(max_examples=100)
@given(st.lists(steps, min_size=1, max_size=3))
def test_what_a_program_is_shown_is_put_back(parts):
    parts = [[s for s in each if s[0] not in ("append", "sqlite", "link")] for each in parts]
    with worlds() as (plain, world, guard):
        before, inode = state(world), (world / "a").stat().st_ino
        for sequence in parts:
            with guard.watching(None):
                run(sequence, world)
                show(guard)
            run(sequence, plain)
            assert state(world) == state(plain)
        close(guard.files.rules.protection.journal)
        assert without_temp(state(world)) == without_temp(before)
        assert ((world / "a").stat().st_ino, os.listdir(world.parent)) == (inode, ["world"])


@pytest.fixture
def shown(tmp_path):
    """A real file whose place a candidate's version has taken, and the journal."""
    guard = guard_of(world := lay_out(tmp_path.resolve() / "project/world"))
    with guard.watching(Footprint({Effect(Verb.WRITE, str(world / "a"))})):
        (world / "a").write_text("candidate")
        show(guard)
    return world / "a", guard.files.rules.protection.journal


def kept_aside(root):
    return [file.read_text() for file in root.glob(".minimize-repair-*/*-a")]


def test_edit_of_a_file_that_is_shown_stays_and_the_older_version_is_kept(shown, capsys):
    file, journal = shown
    file.write_text("edited")
    close(journal)
    assert (file.read_text(), kept_aside(file.parents[1])) == ("edited", ["precious a"])
    assert "another program changed 'a' during a rerun" in capsys.readouterr().err


@pytest.fixture
def killed(shown, monkeypatch):
    repair(shown[0].parents[1])
    assert shown[0].read_text() == "candidate", "its owner is alive"
    monkeypatch.setattr("pytest_minimize.guard.repair._is_running", lambda *_: False)
    return shown[0]


def test_repair_puts_back_what_a_killed_run_has_left(killed):
    repair(root := killed.parents[1])
    assert (killed.read_text(), os.listdir(root)) == ("precious a", ["world"])


def test_repair_leaves_what_the_user_has_edited_at_once(killed, capsys):
    killed.write_text("edited")
    repair(root := killed.parents[1])
    assert (killed.read_text(), kept_aside(root)) == ("edited", ["precious a"])
    assert "left alone 'world/a'" in capsys.readouterr().err


def test_repair_of_a_copied_project_stays_in_the_copy(killed):
    shutil.copytree(killed.parents[1], copy := killed.parents[2] / "copy")
    repair(copy)
    assert ((copy / "world/a").read_text(), killed.read_text()) == ("precious a", "candidate")


def test_file_that_is_written_past_the_wrappers_is_put_back_and_no_version_is_lost():
    with worlds() as (_, world, guard):
        with guard.watching(None), io.FileIO(world / "a", "w") as file:
            file.write(b"candidate")
        close(guard.files.rules.protection.journal)
        assert ((world / "a").read_text(), kept_aside(world.parent)) == (
            "precious a",
            ["candidate"],
        )


@pytest.mark.parametrize("writes", range(4))
def test_full_disk_changes_no_file_and_leaves_no_journal(writes, monkeypatch):
    real, left = disk.real.write, iter(range(writes))

    def write(*given):
        if next(left, None) is None:
            raise OSError(errno.ENOSPC, "No space left on device")
        return real(*given)

    with worlds() as (_, world, guard):
        with guard.watching(None):
            (world / "a").write_text("candidate")
            with monkeypatch.context() as patch:
                patch.setattr(disk.real, "write", write)
                with pytest.raises(pytest.fail.Exception, match="No space left"):
                    show(guard)
        assert ((world / "a").read_text(), os.listdir(world.parent)) == ("precious a", ["world"])


def test_journal_that_cannot_be_read_goes_without_losing_what_it_holds(tmp_path):
    (tmp_path / ".minimize-journal/empty/images").mkdir(parents=True)
    (tmp_path / ".minimize-journal/full").mkdir()
    (tmp_path / ".minimize-journal/full/content").write_text("precious")
    repair(tmp_path)
    assert not (tmp_path / ".minimize-journal").exists()
    assert [f.read_text() for f in tmp_path.glob(".minimize-repair-*/*/content")] == ["precious"]
