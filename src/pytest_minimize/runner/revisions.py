"""Git revisions as checkouts: their code, with today's tests, in one private copy."""

from __future__ import annotations

import fnmatch
import functools
import os
import sys
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import pytest

from ..guard.journal import Journal
from ..paths import TestFiles, imported_modules, is_installed
from ..versions.copy import Copy
from ..versions.export import Export
from ..versions.git import NoReference
from ..versions.repository import Commit, Difference, Repository
from .checkout import Checkout
from .invocation import Invocation

_OF_THE_TESTS = (
    *("*.ambr", "pytest.ini", ".pytest.ini", "pytest.toml", ".pytest.toml"),
    *("pyproject.toml", "tox.ini", "setup.cfg"),
)


class Revisions:
    def __init__(
        self,
        invocation: Invocation,
        items: Collection[pytest.Item],
        temp: Path,
        check: Callable[[], None],
    ) -> None:
        """Raises NoReference."""
        self._invocation, self._temp = invocation, temp
        config, self._check = invocation.config, check
        self.repository = Repository(config.rootpath, invocation.environment, self._temp, check)
        self.root = self.repository.root
        self._tests = set(_test_files(items))
        inside = {test for test in map(Path.resolve, self._tests) if self.root in test.parents}
        self._test_files = TestFiles(inside, self.root, config.getini("python_files"))

    @functools.cached_property
    def today(self) -> Checkout:
        folder = self._temp / "copy" / (self.root.name or "checkout")
        own = (Path(file).resolve() for _, file in imported_modules() if not is_installed(file))
        imported_from = {each for file in (*own, *self._tests) for each in file.parents}
        self._export = Export(self.repository, imported_from, self._check)
        ways_out = self._export.into(folder)

        there = self._invocation.with_import_path([])
        places = [there.config.rootpath, there.folder, *{test.parent for test in self._tests}]
        there.links = {str(folder / name): target for name, target in ways_out.items()}
        own_journal = str(folder), str(self._temp / "journal"), str(self._temp / "aside")
        there.journal_of_the_copy = Journal(
            *own_journal, there.protection.journal.owner, str(folder)
        )
        there.moves = _moves(self.root, folder, [*places, *sys.path])
        there.environment = {
            name: value if name in ("PATH", "VIRTUAL_ENV") else there.moved(value)
            for name, value in there.environment.items()
        }
        Path(there.moved(there.folder)).mkdir(parents=True, exist_ok=True)
        there = there.with_import_path(list(dict.fromkeys(import_roots(self.root))))
        return Checkout(there, Copy(folder, self._temp, self.root))

    def copy_what_is_linked(self) -> bool:
        """Copies linked paths in full, for other languages. Returns whether there were any."""
        links = self.today.base.links
        had_any = bool(links)
        for place in list(links):
            self._export.fill(Path(place), links[place])
            del links[place]
        return had_any

    def named(self, name: str) -> Commit:
        if commit := self.repository.named(name):
            return commit
        if self.repository.is_shallow:
            raise NoReference("this clone is shallow and lacks it; fetch it first")
        raise NoReference("it is neither a revision here nor an executable file")

    def differences(self, commit: str) -> dict[str, Difference]:
        """Returns the files in which the commit differs, less the tests, which stay today's."""
        found = self.repository.differences(commit)
        return {name: each for name, each in found.items() if not self.is_test(name, each)}

    def is_test(self, name: str, difference: Difference) -> bool:
        path, files = self.root / name, self._test_files
        is_theirs = any(fnmatch.fnmatch(path.name, pattern) for pattern in _OF_THE_TESTS)
        return is_theirs or str(path) in files or files.is_named_as_test(path.name)

    def extras(self, commit: str) -> set[str]:
        """Returns the new data files and scripts, which today's test may need, but no modules."""

        def is_script(name: str) -> bool:
            package = f"{name.rpartition('/')[0]}/__init__.py".removeprefix("/")
            return not (self.root / package).exists() and package not in differences

        differences = self.differences(commit)
        new = (name for name, each in differences.items() if each.then is None)
        return {name for name in new if not name.endswith(".py") or is_script(name)}

    def checkout(self, today: Checkout, commit: Commit, kept: Collection[str]) -> Checkout:
        """Returns the commit as a checkout, in which the `kept` files stay today's."""
        older = {n: each.then for n, each in self.differences(commit.id).items() if n not in kept}
        contents = self.repository.contents({name: blob for name, blob in older.items() if blob})
        files = {name: contents.get(name) for name in older}
        return replace(today, files=files, name=commit.name, commit=commit.id)


def _test_files(items: Collection[pytest.Item]) -> Iterator[Path]:
    """Yields the files that hold the tests. A module with a doctest is code under test."""
    for item in items:
        if not (isinstance(item, pytest.DoctestItem) and item.path.suffix == ".py"):
            yield item.path
    functions = [item for item in items if isinstance(item, pytest.Function)]
    # A test can be inherited or imported from a file that is not collected.
    for name in {getattr(each.function, "__module__", None) for each in functions}:
        if file := getattr(sys.modules.get(name or ""), "__file__", None):
            yield Path(file)


def _moves(checkout: Path, copy: Path, paths: Iterable[str | Path]) -> dict[str, str]:
    """Returns the checkout with its copy, and then each link that leads into the checkout."""
    moves = {str(checkout): str(copy)}
    for path in (Path(os.path.abspath(each)) for each in paths):
        for folder in () if path.is_relative_to(checkout) else (*reversed(path.parents), path):
            if (real := folder.resolve()).is_relative_to(checkout):
                moves[str(folder)] = str(copy / real.relative_to(checkout))
                break
    return moves


def import_roots(checkout: Path) -> Iterator[str]:
    """Yields the folders that the project's packages come from, however they are installed."""
    for name, file in imported_modules():
        if name.startswith("pytest_minimize"):
            continue
        if not is_installed(path := Path(file)):
            depth = name.count(".") + (path.stem == "__init__")
            for home in (folder.resolve() for folder in path.parents[depth : depth + 1]):
                if home.is_relative_to(checkout):
                    yield str(home)
        elif "." not in name and "site-packages" in path.parts:  # an installed copy of the project
            homes = (checkout / "src", checkout)
            yield from (str(home) for home in homes if (home / name / "__init__.py").exists())
