"""Laying today's tests over an export, with all that git does not hold."""

from __future__ import annotations

import contextlib
import fnmatch
import itertools
import os
import shutil
import sys
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from ..options import FOLDER_TAG
from ..rerun.invocation import is_installed

_TEST_FOLDERS = {"test", "tests", "testing"}
_TEST_FILES = (
    *("test_*.py", "*_test.py", "conftest.py", "*.ambr"),
    *("pytest.ini", ".pytest.ini", "pytest.toml", "pyproject.toml", "tox.ini", "setup.cfg"),
)
_LARGEST_EXTRA = 200_000_000
# An ignored folder beyond these is linked and not copied, unless code is imported from it.
_MOST_FILES, _MOST_BYTES = 1000, 20_000_000
_NOT_THE_PROJECT = ("CACHEDIR.TAG", FOLDER_TAG)


class Overlay:
    def __init__(self, checkout: Path, export: Path, tests: Collection[Path]) -> None:
        """All these paths are resolved."""
        self._checkout, self._export = checkout, export
        self._tests = {test for test in tests if checkout in test.parents}
        self._folders = {
            folder
            for test in self._tests
            for folder in test.parents
            if folder.name in _TEST_FOLDERS and checkout in folder.parents
        }
        modules = (m for m in list(sys.modules.values()) if m is not sys.modules.get("__main__"))
        files = (getattr(module, "__dict__", {}).get("__file__") for module in modules)
        own = (Path(f).resolve() for f in files if isinstance(f, str) and not is_installed(f))
        self._imported_from = {folder for file in own for folder in file.parents}

    def lay(self, known: Iterable[str], ignored: Collection[str], old_links: Iterable[str]) -> None:
        """The names are git's. Those of ignored folders end in a slash."""
        for name in old_links:
            if (link := self._export / name).is_symlink():
                self._link(link, (self._checkout / name).parent / os.readlink(link))
        tests = (test.relative_to(self._checkout).as_posix() for test in self._tests)
        folders = tuple(name for name in ignored if name.endswith("/"))
        outermost = (name for name in ignored if not name.removesuffix("/").startswith(folders))
        for name in dict.fromkeys([*known, *outermost, *tests]):
            path, old = self._checkout / name, self._export / name
            if "__pycache__" in path.parts or is_installed(path):
                continue
            if path.is_symlink():
                if self._is_test(path) or not os.path.lexists(old):
                    self._link(old, path.parent / os.readlink(path))
            elif path.is_dir():
                self._add_folder(path, old, is_submodule=name not in ignored)
            elif self._is_test(path) or self._is_extra(path, old, is_ignored=name in ignored):
                self._copy(path, old)

    def _is_test(self, path: Path) -> bool:
        is_named = any(fnmatch.fnmatch(path.name, pattern) for pattern in _TEST_FILES)
        return is_named or path in self._tests or not self._folders.isdisjoint(path.parents)

    def _is_extra(self, path: Path, old: Path, *, is_ignored: bool) -> bool:
        """A new module of a package is today's code, unless it is generated."""
        if old.exists():
            return False
        is_script = old.parent.is_dir() and not (old.parent / "__init__.py").exists()
        return is_ignored or path.suffix != ".py" or is_script

    def _add_folder(self, path: Path, old: Path, *, is_submodule: bool) -> None:
        if is_submodule or path in self._imported_from:
            self._copy(path, old)
        elif not any((path / tag).exists() for tag in _NOT_THE_PROJECT):
            if _is_small(path):
                self._copy(path, old)
            elif not os.path.lexists(old):
                self._make_room(old)
                with contextlib.suppress(OSError):  # Windows may not allow it
                    old.symlink_to(path, target_is_directory=True)

    def _link(self, link: Path, target: Path) -> None:
        """A link within the checkout leads to the same place in the export."""
        target = target.parent.resolve() / target.name if target.is_symlink() else target.resolve()
        if target.is_relative_to(self._checkout):
            target = self._export / target.relative_to(self._checkout)
        self._make_room(link)
        if link.is_dir():
            shutil.rmtree(link)
        link.unlink(missing_ok=True)
        link.symlink_to(target, target_is_directory=target.is_dir())

    def _copy(self, source: Path, target: Path) -> None:
        if source.is_dir():
            for inner in _files_in(source):
                if inner.is_symlink():
                    self._link(
                        target / inner.relative_to(source), inner.parent / os.readlink(inner)
                    )
                else:
                    self._copy(inner, target / inner.relative_to(source))
        elif source.is_file() and source.stat().st_size < _LARGEST_EXTRA:
            self._make_room(target)
            with contextlib.suppress(PermissionError):  # then no test can read it either
                shutil.copy(source, target)

    def _make_room(self, target: Path) -> None:
        """Writing through a link could reach outside the export."""
        inside = target.relative_to(self._export)
        for path in (self._export / part for part in (*reversed(inside.parents), inside)):
            if path.is_symlink() or (path != target and path.is_file()):
                path.unlink()
        target.parent.mkdir(parents=True, exist_ok=True)


def _files_in(folder: Path) -> Iterator[Path]:
    for path in folder.iterdir():
        if path.name not in (".git", "__pycache__", "site-packages"):
            yield from _files_in(path) if path.is_dir() and not path.is_symlink() else [path]


def _is_small(folder: Path) -> bool:
    try:
        files = list(itertools.islice(_files_in(folder), _MOST_FILES + 1))
        return len(files) <= _MOST_FILES and sum(f.lstat().st_size for f in files) <= _MOST_BYTES
    except OSError:
        return False
