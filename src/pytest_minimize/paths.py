"""Whose a file is, and where ours go."""

from __future__ import annotations

import enum
import fnmatch
import os
import re
import sys
import sysconfig
import tempfile
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

STANDARD_LIBRARY = os.path.join(os.path.dirname(fnmatch.__file__), "")
TEMP_PREFIX = "min-"  # short, since the path of a socket inside may have only 104 bytes
# The prefix may be a link, as Homebrew's is, and Windows keeps compiled modules apart.
_STANDARD = tuple(
    os.path.join(form(folder), "")
    for folder in (STANDARD_LIBRARY, sysconfig.get_path("stdlib"), f"{sys.base_prefix}{os.sep}DLLs")
    for form in (str, os.path.realpath)
)
_PACKAGES = re.compile(r"[/\\](?:site|dist)-packages(?:[/\\]|$)")
_TOOLS = {"pluggy", "xdist", "hypothesis", "_hypothesis_pytestplugin", "coverage"}
_TEST_FOLDERS = {"test", "tests", "testing"}
_TEST_NAMES = ("test_*.py", "*_test.py")


class Owner(enum.Enum):
    PROJECT = enum.auto()
    PACKAGE = enum.auto()
    PYTHON = enum.auto()


def owner_of(path: str | Path) -> Owner:
    if _PACKAGES.search(path := str(path)):
        return Owner.PACKAGE
    return Owner.PYTHON if path.startswith(_STANDARD) else Owner.PROJECT


def is_installed(path: str | Path) -> bool:
    return owner_of(path) is not Owner.PROJECT


def is_standard(path: str | Path) -> bool:
    return owner_of(path) is Owner.PYTHON


class TestFiles:
    """Test code, as opposed to the code under test."""

    def __init__(self, tests: Collection[Path], root: Path, python_files: Iterable[str]) -> None:
        """`tests` are the files in which pytest has found the tests in question."""
        self._tests, self._root = set(map(str, tests)), str(root)
        self._homes = {str(test.parent) for test in tests}
        inside = {folder for test in tests for folder in test.parents if root in folder.parents}
        self._folders = tuple(f"{f}{os.sep}" for f in inside if f.name in _TEST_FOLDERS)
        # A project that has pytest search every module does not mean that all are tests.
        self._names = [*_TEST_NAMES, *(name for name in python_files if name not in ("*.py", "*"))]

    def __contains__(self, file: str) -> bool:
        # Data files among the tests count too.
        folder, name = os.path.split(file)
        is_beside = folder in self._homes and self.is_named_as_test(name)
        is_known = file in self._tests or name == "conftest.py"
        return is_known or is_beside or self.is_in_a_test_folder(file)

    def is_in_a_test_folder(self, file: str) -> bool:
        inside = file.removeprefix(self._root)
        return file.startswith(self._folders) and not _PACKAGES.search(inside)

    def is_named_as_test(self, name: str) -> bool:
        return any(fnmatch.fnmatch(name, pattern) for pattern in self._names)


def make_temp() -> Path:
    return Path(tempfile.mkdtemp(prefix=TEMP_PREFIX)).resolve()


def write_atomically(path: Path, content: bytes) -> None:
    """Writes a file so that a reader never sees half of it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.exists() and not path.is_file():  # a pipe or a device must not be replaced
        path.write_bytes(content)
        return
    path = path.resolve()
    draft = path.with_name(f".{os.getpid()}-{os.urandom(4).hex()}.tmp")
    try:
        draft.write_bytes(content)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def imported_modules() -> Iterator[tuple[str, str]]:
    """Yields the name and the file of each module."""
    for name, module in list(sys.modules.items()):
        file = getattr(module, "__dict__", {}).get("__file__")
        if isinstance(file, str) and name != "__main__":
            yield name, file


def project_modules() -> set[Path]:
    """Returns the files of the imported modules that are not installed, less this plugin's."""
    files = (file for name, file in imported_modules() if not name.startswith("pytest_minimize"))
    return {Path(file) for file in files if not is_installed(file)}


def is_machinery(module: str) -> bool:
    """Returns whether it is a part of pytest, of a plugin, or of another tool that runs tests."""
    package = module.partition(".")[0]
    if package in (__package__, "_pytest"):
        return True
    return (package in _TOOLS or package.startswith("pytest_")) and is_a_library(module)


def is_a_library(module: str) -> bool:
    """Returns whether a module is installed, and not the project's, whatever it is called."""
    return is_installed(getattr(sys.modules.get(module), "__dict__", {}).get("__file__") or "")


def is_in(module: str, packages: Iterable[str]) -> bool:
    return f"{module}.".startswith(tuple(f"{package}." for package in packages))
