"""Another Python as a checkout: today's code and tests, with that environment's packages."""

from __future__ import annotations

import contextlib
import importlib.metadata
import json
import os
import re
import shutil
import subprocess
from pathlib import Path
from typing import NamedTuple

from ..versions.copy import Copy
from ..versions.distributions import is_from_a_folder
from ..versions.git import NoReference
from .checkout import Checkout
from .invocation import Invocation
from .revisions import import_roots

_OLDEST_PYTHON, _OLDEST_PYTEST = [3, 11], [8, 4]
_PROBE = """
import json, sys
try:
    from pytest import version_tuple
except Exception:
    version_tuple = ()
print(json.dumps([sys.version_info[:2], version_tuple[:2], sys.path[1:]]))
"""
_PROBE_SECONDS = 60


class Interpreter(NamedTuple):
    file: str
    version: tuple[int, ...]
    import_path: list[str]


def is_interpreter(given: str, folder: Path) -> bool:
    path = folder / os.path.expanduser(given)
    return path.is_file() and os.access(path, os.X_OK)


def other_python(given: str, python: str, invocation: Invocation, temp: Path) -> Checkout:
    package, temp = Path(__file__).parents[1], temp / "plugin"
    shutil.copytree(package, temp / package.name, ignore=shutil.ignore_patterns("__pycache__"))
    (metadata := temp / "pytest_minimize-0.dist-info").mkdir()
    (metadata / "METADATA").write_text("Metadata-Version: 2.1\nName: pytest-minimize\nVersion: 0\n")
    (metadata / "entry_points.txt").write_text("[pytest11]\nminimize = pytest_minimize.plugin\n")
    for own in filter(is_from_a_folder, importlib.metadata.distributions()):
        # The project need not be installed there, though it may ask for its own version.
        name = f"{re.sub(r'[-_.]+', '_', own.name).lower()}-0.dist-info"
        with contextlib.suppress(FileExistsError):
            (temp / name).mkdir()
            for file in ("METADATA", "entry_points.txt"):
                (temp / name / file).write_text(own.read_text(file) or "", "utf-8")
    roots = import_roots(invocation.config.rootpath.resolve())
    there = invocation.with_import_path([str(temp), *dict.fromkeys(roots)])
    there.python = python
    # A test that starts `python` or a script of its packages has to get that environment's.
    path = [os.path.dirname(python), there.environment.get("PATH", "")]
    there.environment["PATH"] = os.pathsep.join(path)
    return Checkout(there, name=given)


def this_python(invocation: Invocation, temp: Path) -> Checkout:
    """Returns a checkout whose copy is empty, and comes before the installed packages."""
    (folder := temp / "site-packages").mkdir()
    return Checkout(invocation.with_import_path([str(folder)]), Copy(folder, temp))


def probed(given: str, invocation: Invocation) -> Interpreter:
    """Returns what that Python says of itself. Raises NoReference unless it can run the tests."""
    python = os.path.abspath(invocation.folder / os.path.expanduser(given))  # a venv's is a link
    try:
        probe = subprocess.run(
            [python, "-c", _PROBE],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_PROBE_SECONDS,
            env=invocation.environment,
        )
        version, pytest_version, path = json.loads(probe.stdout.splitlines()[-1])
    except (OSError, ValueError, TypeError, IndexError, subprocess.TimeoutExpired):
        raise NoReference("it is not a Python interpreter that runs") from None
    if version < _OLDEST_PYTHON:
        raise NoReference("it is Python {}.{}, and 3.11 or later is needed".format(*version))
    if pytest_version < _OLDEST_PYTEST:
        raise NoReference("it needs pytest 8.4 or later to be installed")
    return Interpreter(python, tuple(version), path)
