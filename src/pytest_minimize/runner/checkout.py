"""A git revision as the reference: its code, with today's tests, in a temporary folder.

The user's checkout, index and stash are only read.
"""

from __future__ import annotations

import contextlib
import fnmatch
import itertools
import os
import shutil
import subprocess
import sys
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from ..options import FOLDER_TAG
from ..paths import TestFiles, is_installed
from .invocation import Invocation

_LINK = "120000"  # git's mode for a symbolic link
_OF_THE_TESTS = (
    *("*.ambr", "pytest.ini", ".pytest.ini", "pytest.toml"),
    *("pyproject.toml", "tox.ini", "setup.cfg"),
)
_LARGEST_EXTRA = 200_000_000
# An ignored folder beyond these is linked and not copied, unless code is imported from it.
_MOST_FILES, _MOST_BYTES = 1000, 20_000_000
_NOT_THE_PROJECT = ("CACHEDIR.TAG", FOLDER_TAG)


class NoReference(Exception):
    """The message names the cause, in one line."""


@dataclass(frozen=True)
class Checkout:
    """Other code, or another Python, with which a runner can run today's test."""

    invocation: Invocation
    today: Path | None = None  # which must not be imported from

    def check_imports(self, files: tuple[str, ...]) -> None:
        ours = Path(__file__).parents[1]
        for file in map(Path, files):
            is_today = self.today and file.resolve().is_relative_to(self.today.resolve())
            moved = any(map(file.is_relative_to, self.invocation.moves.values()))
            if is_today and not (moved or is_installed(file) or file.is_relative_to(ours)):
                raise NoReference(f"it still imports {self.invocation.relative(file)} from today")


class _Git:
    def __init__(self, folder: Path, environment: dict[str, str]) -> None:
        self._folder, self._environment = folder, environment

    def __call__(self, *words: str, **variables: str) -> str:
        try:
            done = subprocess.run(
                ["git", *words],
                cwd=self._folder,
                env=self._environment | {"GIT_OPTIONAL_LOCKS": "0", **variables},
                stdin=subprocess.DEVNULL,
                capture_output=True,
            )
        except OSError:
            raise NoReference("git is not installed") from None
        if done.returncode:
            complaint = os.fsdecode(done.stderr).strip().partition("\n")[0]
            raise NoReference(f"git says: {complaint.removeprefix('fatal: ')}")
        return os.fsdecode(done.stdout).removesuffix("\n")

    def files(self, *options: str, **variables: str) -> list[str]:
        return [name for name in self("ls-files", "-z", *options, **variables).split("\0") if name]


def old_revision(
    given: str, invocation: Invocation, temp: Path, tests: Collection[Path]
) -> Checkout:
    root = invocation.config.rootpath
    up = _Git(root, invocation.environment)("rev-parse", "--show-cdup")
    checkout = (root / up).resolve()
    git, export = _Git(checkout, invocation.environment), temp / (checkout.name or "checkout")
    commit = _commit(git, given)
    index = {"GIT_INDEX_FILE": str(temp / "index")}
    git("-c", "core.splitIndex=false", "read-tree", "--no-sparse-checkout", commit, **index)
    git("checkout-index", "--all", f"--prefix={export}{os.sep}", **index)
    export.mkdir(exist_ok=True)
    staged = (entry.partition("\t") for entry in git.files("--stage", **index))
    python_files = invocation.config.getini("python_files")
    Overlay(checkout, export, {test.resolve() for test in tests}, python_files).lay(
        git.files("--cached", "--others", "--exclude-standard"),
        set(git.files("--others", "--ignored", "--exclude-standard", "--directory")),
        [name for details, _, name in staged if details.startswith(_LINK)],
    )

    there = invocation.with_import_path([])
    there.moves = _moves(
        checkout, export, [root, there.folder, *{t.parent for t in tests}, *sys.path]
    )
    there.environment = {
        name: value if name in ("PATH", "VIRTUAL_ENV") else there.moved(value)
        for name, value in there.environment.items()
    }
    Path(there.moved(there.folder)).mkdir(parents=True, exist_ok=True)
    return Checkout(there.with_import_path(list(dict.fromkeys(_roots(checkout, export)))), checkout)


def _commit(git: _Git, given: str) -> str:
    try:
        return git("rev-parse", "--verify", "--quiet", f"{given}^{{commit}}")
    except NoReference:
        if git("rev-parse", "--is-shallow-repository") == "true":
            raise NoReference("this clone is shallow and lacks it; fetch it first") from None
        raise NoReference("it is neither a revision here nor an executable file") from None


def _moves(checkout: Path, export: Path, paths: Iterable[str | Path]) -> dict[str, str]:
    """The checkout has a further name for each link that leads into it."""
    moves = {str(checkout): str(export)}
    for path in (Path(os.path.abspath(each)) for each in paths):
        for folder in () if path.is_relative_to(checkout) else (*reversed(path.parents), path):
            if (real := folder.resolve()).is_relative_to(checkout):
                moves[str(folder)] = str(export / real.relative_to(checkout))
                break
    return moves


def _roots(checkout: Path, export: Path) -> Iterator[str]:
    """The folders from which the project's packages are imported, however they are installed."""
    for name, module in list(sys.modules.items()):
        file = getattr(module, "__dict__", {}).get("__file__")
        if not isinstance(file, str) or name.startswith("pytest_minimize") or name == "__main__":
            continue
        path = Path(file)
        if not is_installed(path):
            depth = name.count(".") + (path.stem == "__init__")
            for home in (folder.resolve() for folder in path.parents[depth : depth + 1]):
                if home.is_relative_to(checkout):
                    yield str(home)
        elif "." not in name and "site-packages" in path.parts:  # an installed copy of the project
            homes = (
                home for home in ("src", ".") if (export / home / name / "__init__.py").exists()
            )
            yield from (str(checkout / home) for home in homes)


class Overlay:
    def __init__(
        self, checkout: Path, export: Path, tests: Collection[Path], python_files: list[str]
    ) -> None:
        """All these paths are resolved."""
        self._checkout, self._export = checkout, export
        self._tests = {test for test in tests if checkout in test.parents}
        self._files = TestFiles(self._tests, checkout, python_files)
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
        is_theirs = any(fnmatch.fnmatch(path.name, pattern) for pattern in _OF_THE_TESTS)
        return is_theirs or str(path) in self._files or self._files.is_named_as_test(path.name)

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
