"""A private folder in which any version of the code can stand. Switching costs what differs."""

from __future__ import annotations

import contextlib
import itertools
import os
import shutil
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import TypeAlias

# What takes a file's place: another file or link, new content, or nothing.
Files: TypeAlias = Mapping[str, Path | bytes | None]

_LONG_AGO, _SPAN = 10**9, 5 * 10**8  # in seconds since 1970


class Copy:
    def __init__(self, folder: Path, temp: Path, original: Path | None = None) -> None:
        """The folder starts out as today's version. It is a copy of `original`, if of anything."""
        self.folder, self._original = folder, original
        self._temp = temp
        self._shown: Files = {}
        self._set_aside: dict[str, Path | None] = {}
        self._numbers = itertools.count()

    def show(self, files: Files) -> None:
        """Lays out today's version but for these files."""
        if files is self._shown:
            return
        shown, self._shown, missing = self._shown, files, object()
        names = [n for n in {**shown, **files} if shown.get(n, missing) != files.get(n, missing)]
        for name in names:
            self._clear(name)
        for name in names:
            if name in files and (content := files[name]) is not None:
                self._write(name, content)
            elif name not in files and (today := self._set_aside.pop(name)):
                self._make_room(self.folder / name)
                today.rename(self.folder / name)
        for name in names:  # only now, since a waiting pytest may have one as its working folder
            self._remove_empty_folders(self.folder / name)

    def today(self, name: str) -> Path | None:
        """Returns where today's version of a file is, until the next switch."""
        path = self._set_aside.get(name, self.folder / name)
        return path if path and (path.is_symlink() or path.is_file()) else None

    def _clear(self, name: str) -> None:
        path = self.folder / name
        is_there = (path.is_symlink() or path.is_file()) and not self._link_above(path)
        if name not in self._set_aside:
            aside = self._temp / f"today-{next(self._numbers)}"
            self._set_aside[name] = path.rename(aside) if is_there else None
        elif is_there:
            path.unlink()

    def _remove_empty_folders(self, path: Path) -> None:
        """Removes those above the path, since each would pass for a package."""
        for folder in () if self._link_above(path) else self._folders_above(path):
            if not folder.is_dir() or {*os.listdir(folder)} - {"__pycache__"}:
                break
            shutil.rmtree(folder)

    def _write(self, name: str, content: Path | bytes) -> None:
        path = self.folder / name
        self._make_room(path)
        if isinstance(content, Path) and content.is_symlink():
            assert self._original
            link(path, self._original / name, os.readlink(content), self._original)
            return
        model = content if isinstance(content, Path) else self._set_aside[name]
        path.write_bytes(data := content.read_bytes() if isinstance(content, Path) else content)
        if model and not model.is_symlink():
            shutil.copymode(model, path)
        # Python tells cached bytecode from stale by its source's size and time, to the second.
        os.utime(path, (stamp := _LONG_AGO + zlib.crc32(data) % _SPAN, stamp))

    def _make_room(self, path: Path) -> None:
        # Writing through a link could reach outside the folder.
        if above := self._link_above(path):
            raise OSError(f"{above.relative_to(self.folder)} was a folder, and is now a link")
        if path.is_dir():
            shutil.rmtree(path)
        path.parent.mkdir(parents=True, exist_ok=True)

    def _link_above(self, path: Path) -> Path | None:
        return next(filter(Path.is_symlink, self._folders_above(path)), None)

    def _folders_above(self, path: Path) -> list[Path]:
        return [self.folder / each for each in path.relative_to(self.folder).parents[:-1]]


def link(path: Path, original: Path, text: str, checkout: Path) -> Path | None:
    """Makes a link that stays within the copy. Returns the target instead if that lies outside."""
    target = original.parent / text
    target = target.parent.resolve() / target.name if target.is_symlink() else target.resolve()
    if not target.is_relative_to(checkout):
        return target
    with contextlib.suppress(OSError):  # Windows may not allow it
        path.symlink_to(os.path.relpath(target, original.parent), target.is_dir())
    return None
