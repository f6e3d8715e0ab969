"""Where the test passes: another revision of the project, or another Python."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Collection, Iterator
from pathlib import Path

import pytest

from ..paths import make_temp
from .checkout import Checkout, NoReference, old_revision
from .invocation import Invocation
from .reaper import remove_tree

_OLDEST_PYTHON, _OLDEST_PYTEST = [3, 11], [8, 4]
_PROBE = """
import json, sys
try:
    from pytest import version_tuple
except Exception:
    version_tuple = ()
print(json.dumps([sys.version_info[:2], version_tuple[:2]]))
"""
_PROBE_SECONDS = 60


def is_interpreter(given: str, folder: Path) -> bool:
    path = folder / os.path.expanduser(given)
    return path.is_file() and os.access(path, os.X_OK)


def other_python(given: str, invocation: Invocation, temp: Path) -> Checkout:
    python = os.path.abspath(invocation.folder / os.path.expanduser(given))  # a venv's is a link
    _check(python, invocation)
    package = Path(__file__).parents[1]
    shutil.copytree(package, temp / package.name, ignore=shutil.ignore_patterns("__pycache__"))
    (metadata := temp / "pytest_minimize-0.dist-info").mkdir()
    (metadata / "METADATA").write_text("Metadata-Version: 2.1\nName: pytest-minimize\nVersion: 0\n")
    (metadata / "entry_points.txt").write_text("[pytest11]\nminimize = pytest_minimize.plugin\n")
    there = invocation.with_import_path([str(temp)])
    there.python = python
    # A test that starts `python` or a script of its packages has to get that environment's.
    path = [os.path.dirname(python), there.environment.get("PATH", "")]
    there.environment["PATH"] = os.pathsep.join(path)
    return Checkout(there)


def _check(python: str, invocation: Invocation) -> None:
    try:
        probe = subprocess.run(
            [python, "-c", _PROBE],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_PROBE_SECONDS,
            env=invocation.environment,
        )
        version, pytest_version = json.loads(probe.stdout.splitlines()[-1])
    except (OSError, ValueError, TypeError, IndexError, subprocess.TimeoutExpired):
        raise NoReference("it is not a Python interpreter that runs") from None
    if version < _OLDEST_PYTHON:
        raise NoReference("it is Python {}.{}, and 3.11 or later is needed".format(*version))
    if pytest_version < _OLDEST_PYTEST:
        raise NoReference("it needs pytest 8.4 or later to be installed")


class Reference:
    def __init__(self, given: str, invocation: Invocation, items: Collection[pytest.Item]) -> None:
        self.given = given
        self._invocation, self._items = invocation, items
        self._temp: Path | None = None
        self._checkout: Checkout | NoReference | None = None

    def checkout(self) -> Checkout:
        """Raises NoReference."""
        if self._checkout is None:
            self._temp = temp = make_temp()
            try:
                if is_interpreter(self.given, self._invocation.folder):
                    self._checkout = other_python(self.given, self._invocation, temp)
                else:
                    tests = set(_test_files(self._items))
                    self._checkout = old_revision(self.given, self._invocation, temp, tests)
            except (NoReference, OSError) as error:
                self._checkout = NoReference(str(error))
        if isinstance(self._checkout, NoReference):
            raise self._checkout
        return self._checkout

    def close(self) -> None:
        if self._temp:
            remove_tree(self._temp)


def _test_files(items: Collection[pytest.Item]) -> Iterator[Path]:
    """Wherever pytest has found them. A module with a doctest is code under test."""
    for item in items:
        if not (isinstance(item, pytest.DoctestItem) and item.path.suffix == ".py"):
            yield item.path
    functions = [item for item in items if isinstance(item, pytest.Function)]
    # A test can be inherited or imported from a file that is not collected.
    for name in {getattr(each.function, "__module__", None) for each in functions}:
        if file := getattr(sys.modules.get(name or ""), "__file__", None):
            yield Path(file)
