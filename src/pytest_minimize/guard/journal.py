"""Putting a rerun's version in the place of a real file, for code that cannot be sent to a copy.

The real version moves into the journal, and moves back afterwards. If someone else has changed the
path meanwhile, their version stays, and the other one is kept aside. Each entry is a folder:

    TIME/about      the path, who replaced it, and a digest of what they left there
    TIME/before     what was there
"""

from __future__ import annotations

import contextlib
import os
import time
from collections.abc import Iterator
from hashlib import sha256
from json import dumps, loads
from typing import NamedTuple

from . import disk
from .disk import CannotCopy, paths, real

_MARKS = (".gitignore", ".pytest-minimize")  # they hide a folder from git and from pytest
_clock = (time.time_ns,)  # in a tuple, where no library that freezes time finds it


class JournalEntry(NamedTuple):
    path: str  # relative to the root if it is inside, since a project may be moved before a repair
    runner: str
    owner: tuple[int, float]  # the id and start time of the pytest that will put it back
    left: dict[str, str] | None  # None if that is not known
    is_shared: bool  # code that we cannot watch is expected to change it further
    root: str


class Journal(NamedTuple):
    root: str
    folder: str  # it exists only while it has entries
    aside: str  # for the versions that are not put back
    owner: tuple[int, float]
    only_in: str | None = None  # other code may replace nothing outside its own folder

    def replace(self, path: str, version: str | None, runner: str, *, is_shared: bool) -> None:
        """Saves the real path, and puts any `version` in its place. Raises CannotCopy."""
        if self.only_in and not disk.is_inside(path, self.only_in):
            raise CannotCopy(f"{path}, which is outside the copy of the checkout")
        if disk.is_inside(self.folder, path):
            raise CannotCopy(f"{path}, which would have to hold its own saved copy")
        name = paths.relpath(path, self.root) if disk.is_inside(path, self.root) else path
        left = None if version is None else disk.contents(version)
        entry = JournalEntry(name, runner, self.owner, left, is_shared, self.root)
        try:
            with self.opened():
                self._add(entry, path, version)
        except (OSError, CannotCopy) as error:
            cause = getattr(error, "strerror", None) or error
            raise CannotCopy(f"{path}, which cannot be saved: {cause}") from None

    def put_back(self, runner: str | None = None) -> None:
        """Puts back what one runner has replaced, or else what any of this pytest's has."""
        if disk.status(self.folder):
            with contextlib.suppress(OSError), self.opened():
                entries = self.entries()
                own = (h for h, e in entries.items() if e and e.owner == self.owner)
                self.undo([h for h in own if runner in (None, getattr(entries[h], "runner", None))])

    def entries(self) -> dict[str, JournalEntry | None]:
        """Returns the entries by their folders, the latest first. An unreadable one is None."""
        found: dict[str, JournalEntry | None] = {}
        for name in sorted(real.listdir(self.folder), reverse=True):
            if disk.is_folder(home := paths.join(self.folder, name)):
                found[home] = None
                with contextlib.suppress(OSError, ValueError, TypeError):
                    entry = JournalEntry(*loads(disk.read(paths.join(home, "about"))))
                    found[home] = entry._replace(owner=(entry.owner[0], entry.owner[1]))
        return found

    def undo(self, homes: list[str], *, is_late: bool = False) -> dict[str, bool]:
        """Returns each path, and whether it was put back. `is_late` says that the run has died."""
        entries = {home: entry for home, entry in self.entries().items() if entry}
        wanted = {home: self._path_of(entries[home]) for home in homes}
        done = {}
        for home, entry in entries.items():
            path = self._path_of(entry)
            # A later entry for the same place holds an earlier one's version, so it goes first.
            if any(
                home >= other and (disk.is_inside(path, place) or disk.is_inside(place, path))
                for other, place in wanted.items()
            ):
                with contextlib.suppress(OSError):  # the entry stays, for the next run
                    done[path] = self._undo(home, entry, is_shared=entry.is_shared and not is_late)
        return done

    def keep_aside(self, version: str, path: str) -> None:
        """Moves a version to a folder that the user is told of. Equal ones are kept once."""
        digest = sha256(dumps(disk.contents(version), sort_keys=True).encode()).hexdigest()[:8]
        _make_hidden(self.aside)
        target = paths.join(self.aside, f"{digest}-{paths.basename(path)}")
        if disk.status(target):
            disk.remove(version)
        else:
            disk.move(version, target)

    @contextlib.contextmanager
    def opened(self) -> Iterator[None]:
        # The journal itself comes and goes, so the lock is on the folder that holds it.
        holder = paths.dirname(self.folder)
        with disk.locked(holder) if os.name == "posix" else contextlib.nullcontext():
            try:
                yield
            finally:
                with contextlib.suppress(OSError):
                    if not self.entries():
                        disk.remove(self.folder)

    def _add(self, entry: JournalEntry, path: str, version: str | None) -> None:
        _make_hidden(self.folder)
        latest = max((int(n) for n in real.listdir(self.folder) if n.isdigit()), default=0)
        home = paths.join(self.folder, f"{max(_clock[0](), latest + 1):020}")
        before, draft = paths.join(home, "before"), paths.join(home, "draft")
        try:
            real.mkdir(home, 0o700)
            if version is None:
                disk.check_size(path)
            disk.copy(version or path, before if version is None else draft)
            disk.write(paths.join(home, "about"), dumps(entry).encode())
            if version is not None and disk.status(path):
                disk.move(path, before)
        except BaseException:  # as on a full disk
            if disk.status(home) and (version is None or not disk.status(before)):
                disk.remove(home)
            raise
        if disk.status(draft):
            disk.move(draft, path)

    def _undo(self, home: str, entry: JournalEntry, *, is_shared: bool) -> bool:
        path, before = self._path_of(entry), paths.join(home, "before")
        had_one, is_back = disk.status(before) is not None, True
        is_elsewhere = paths.isabs(entry.path) and entry.root != self.root  # as on another machine
        now = disk.contents(path)
        is_ours = now == entry.left or not now
        if not had_one and disk.status(paths.join(home, "draft")):
            pass  # nothing had been replaced yet
        elif is_elsewhere or not (is_ours or is_shared):
            is_back = now == disk.contents(before)
            if had_one and not is_back:
                self.keep_aside(before, path)
        elif entry.left is not None or now != disk.contents(before):
            if had_one and not is_ours and now != disk.contents(before):
                self.keep_aside(path, path)
            elif now:
                disk.remove(path)
            if had_one:
                real.makedirs(paths.dirname(path), exist_ok=True)
                disk.move(before, path)
        disk.remove(home)
        return is_back

    def _path_of(self, entry: JournalEntry) -> str:
        return str(paths.normpath(paths.join(self.root, entry.path)))


def _make_hidden(folder: str) -> None:
    disk.make_folder(folder)
    for name in _MARKS:
        if not disk.status(mark := paths.join(folder, name)):
            disk.append(mark, b"*")
