"""Copying today's checkout into a folder in which other versions can take its place."""

from __future__ import annotations

import contextlib
import itertools
import os
import shutil
import stat
from collections.abc import Callable, Collection, Iterator
from pathlib import Path

from .copy import link
from .git import NoReference
from .repository import Repository, is_left_out

_LARGEST_EXTRA = 200_000_000  # of a file that git does not track
MOST_BYTES = 2_000_000_000
# An ignored folder beyond these is not copied at first, unless code is imported from it.
_MOST_IGNORED_FILES, _MOST_IGNORED_BYTES = 1000, 20_000_000
_NOT_THE_PROJECT = ("CACHEDIR.TAG", "pyvenv.cfg", ".pytest-minimize")  # the last marks our own
_FILES_BETWEEN_CHECKS = 200


class Export:
    def __init__(
        self, repository: Repository, imported_from: Collection[Path], check: Callable[[], None]
    ) -> None:
        """`check` raises to interrupt the work. The next call goes on from there."""
        self._repository, self._root = repository, repository.root
        self._imported_from, self._check = imported_from, check
        self._folders: set[str] = set()
        self._ways_out: dict[str, str] = {}
        self._bytes = self._files = 0

    def into(self, target: Path) -> dict[str, str]:
        """Returns the places that lead out of the copy, by name, and where each leads.

        They stay empty, since any program could follow a link there to the user's own files.
        """
        repository, ignored = self._repository, self._repository.ignored()
        folders = tuple(name for name in ignored if name.endswith("/"))
        target.mkdir(parents=True, exist_ok=True)
        for name in dict.fromkeys(repository.tracked):
            self._copy(name, target, MOST_BYTES)
        for name in repository.untracked:
            self._copy(name.removesuffix("/"), target, _LARGEST_EXTRA)
        for name in (each.removesuffix("/") for each in ignored):
            if not name.startswith(folders):
                self._copy_ignored(name, target)
        return self._ways_out

    def fill(self, place: Path, source: str) -> None:
        """Copies what a way out leads to. Raises NoReference if that is too much."""

        def copy(file: str, target: str) -> None:
            self._count()
            self._add(os.stat(file).st_size)
            shutil.copy2(file, target)

        with contextlib.suppress(shutil.Error, FileNotFoundError, PermissionError):
            if os.path.isdir(source):
                shutil.copytree(source, place, copy_function=copy, dirs_exist_ok=True)
            else:
                copy(source, str(place))

    def _add(self, size: int) -> None:
        self._bytes += size
        if self._bytes > MOST_BYTES:
            raise NoReference(f"the checkout has more than {MOST_BYTES // 10**9} GB")

    def _count(self) -> None:
        self._files += 1
        if not self._files % _FILES_BETWEEN_CHECKS:
            self._check()

    def _copy_ignored(self, name: str, target: Path) -> None:
        path = self._root / name
        is_needed = path.is_symlink() or not path.is_dir() or path in self._imported_from
        is_tagged = any(os.path.exists(path / tag) for tag in _NOT_THE_PROJECT)
        if is_left_out(name) or is_tagged:
            return
        if is_needed or _is_small(path):
            self._copy(name, target, _LARGEST_EXTRA)
        else:
            (target / name).parent.mkdir(parents=True, exist_ok=True)
            self._ways_out[name] = str(path)

    def _copy(self, name: str, target: Path, largest: int) -> None:
        """Copies a file, a link or a folder. A folder is a submodule, or one that git ignores."""
        self._count()
        source, copy = os.path.join(self._root, name), os.path.join(target, name)
        if is_left_out(name) or os.path.islink(copy) or os.path.isfile(copy):
            return
        # A tracked file may be gone, and one that we cannot read is of no use to a test either.
        with contextlib.suppress(FileNotFoundError, NotADirectoryError, PermissionError):
            status = os.lstat(source)
            if stat.S_ISDIR(status.st_mode):
                os.makedirs(copy, exist_ok=True)
                for inner in set(os.listdir(source)) - {".git"}:
                    self._copy(f"{name}/{inner}", target, _LARGEST_EXTRA)
                return
            if (folder := os.path.dirname(copy)) not in self._folders:
                if os.path.realpath(above := os.path.dirname(source)) != os.path.normpath(above):
                    return  # its folder has become a link, which is copied as one
                os.makedirs(folder, exist_ok=True)
                self._folders.add(folder)
            if stat.S_ISLNK(status.st_mode):
                if outside := link(Path(copy), Path(source), os.readlink(source), self._root):
                    self._ways_out[name] = str(outside)
            elif stat.S_ISREG(status.st_mode) and status.st_size < largest:
                self._add(status.st_size)
                shutil.copy2(source, copy)


def _is_small(folder: Path) -> bool:
    def sizes() -> Iterator[int]:
        for above, _, names in os.walk(folder):
            yield from (os.lstat(os.path.join(above, name)).st_size for name in names)

    try:
        found = list(itertools.islice(sizes(), _MOST_IGNORED_FILES + 1))
    except OSError:
        return False
    return len(found) <= _MOST_IGNORED_FILES and sum(found) <= _MOST_IGNORED_BYTES
