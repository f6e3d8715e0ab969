"""A git revision as the reference: its code, with today's tests, in a temporary folder.

The user's checkout, index and stash are only read.
"""

from __future__ import annotations

import fnmatch
import os
import shutil
import subprocess
import sys
from collections.abc import Collection, Iterator
from pathlib import Path

from ..rerun.invocation import Invocation, is_installed
from .place import NoReference, Place

_TEST_FOLDERS = {"test", "tests", "testing"}
_TEST_FILES = (
    *("test_*.py", "*_test.py", "conftest.py", "*.ambr"),
    *("pytest.ini", ".pytest.ini", "pytest.toml", "pyproject.toml", "tox.ini", "setup.cfg"),
)
_LARGEST_EXTRA = 200_000_000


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

    def files(self, *options: str) -> list[str]:
        return [name for name in self("ls-files", "-z", *options).split("\0") if name]


def old_revision(given: str, invocation: Invocation, temp: Path, tests: Collection[Path]) -> Place:
    root = invocation.config.rootpath
    up = _Git(root, invocation.environment)("rev-parse", "--show-cdup")
    checkout = Path(os.path.normpath(root / up))
    git, export = _Git(checkout, invocation.environment), temp / (checkout.name or "checkout")
    commit = _commit(git, given)
    index = {"GIT_INDEX_FILE": str(temp / "index")}
    git("-c", "core.splitIndex=false", "read-tree", "--no-sparse-checkout", commit, **index)
    git("checkout-index", "--all", f"--prefix={export}{os.sep}", **index)
    for name in _from_today(git, checkout, export, tests):
        _copy(checkout / name, export / name)

    there = invocation.with_import_path([])
    there.move = str(checkout), str(export)
    there.environment = {
        name: value if name in ("PATH", "VIRTUAL_ENV") else there.moved(value)
        for name, value in there.environment.items()
    }
    Path(there.moved(there.folder)).mkdir(parents=True, exist_ok=True)
    return Place(there.with_import_path(list(dict.fromkeys(_roots(checkout, export)))), checkout)


def _commit(git: _Git, given: str) -> str:
    try:
        return git("rev-parse", "--verify", "--quiet", f"{given}^{{commit}}")
    except NoReference:
        if git("rev-parse", "--is-shallow-repository") == "true":
            raise NoReference("this clone is shallow and lacks it; fetch it first") from None
        raise NoReference("it is neither a revision here nor an executable file") from None


def _from_today(git: _Git, checkout: Path, export: Path, tests: Collection[Path]) -> Iterator[str]:
    """Test code and its data, and what git does not hold: submodules and built files."""
    folders = {
        folder
        for test in tests
        for folder in test.parents
        if folder.name in _TEST_FOLDERS and checkout in folder.parents
    }
    built = git.files("--others", "--ignored", "--exclude-standard", "--directory")
    for name in (*git.files("--cached", "--others", "--exclude-standard"), *built):
        path, old = checkout / name, export / name
        is_test = not folders.isdisjoint(path.parents) or any(
            fnmatch.fnmatch(path.name, pattern) for pattern in _TEST_FILES
        )
        if "__pycache__" in path.parts or is_installed(path):
            continue
        if path.is_dir():
            is_submodule = not name.endswith("/") and not path.is_symlink()
            yield from [name] * (is_submodule or is_test or name.endswith(".egg-info/"))
        elif is_test:
            yield name
        elif not old.exists() and (old.parent.is_dir() or path.suffix != ".py"):
            is_new_module = path.suffix == ".py" and (old.parent / "__init__.py").exists()
            yield from [name] * (name in built or not is_new_module)


def _copy(source: Path, target: Path) -> None:
    if target.is_symlink():  # writing through it would reach outside the export
        target.unlink()
    if target.parent.resolve() != target.parent:
        return
    if source.is_dir():
        skipped = shutil.ignore_patterns(".git", "__pycache__")
        shutil.copytree(source, target, symlinks=True, dirs_exist_ok=True, ignore=skipped)
    elif source.is_file() and source.stat().st_size < _LARGEST_EXTRA:
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, target)


def _roots(checkout: Path, export: Path) -> Iterator[str]:
    """The folders from which the project's packages are imported, however they are installed."""
    for name, module in list(sys.modules.items()):
        file = getattr(module, "__dict__", {}).get("__file__")
        if not isinstance(file, str) or name.startswith("pytest_minimize") or name == "__main__":
            continue
        path = Path(file)
        if not is_installed(path) and path.is_relative_to(checkout):
            depth = name.count(".") + (path.stem == "__init__")
            if depth < len(path.parents) and path.parents[depth].is_relative_to(checkout):
                yield str(path.parents[depth])
        elif "." not in name and "site-packages" in path.parts:  # an installed copy of the project
            homes = (
                home for home in ("src", ".") if (export / home / name / "__init__.py").exists()
            )
            yield from (str(checkout / home) for home in homes)
