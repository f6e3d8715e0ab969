"""New pytests that are forked from one which has imported the libraries, and not the project."""

from __future__ import annotations

import atexit
import contextlib
import gc
import importlib
import os
import socket
import sys
import tempfile
import traceback
import warnings
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import pytest

from .. import internals
from ..guard import guard
from ..guard.patching import swapped
from ..options import ORDERS_VARIABLE
from ..paths import STANDARD_LIBRARY, imported_modules, is_installed, is_standard
from . import reaper
from .descriptors import Released
from .process import Channel


class Libraries(NamedTuple):
    """The modules to import ahead, and what they must not touch as they are imported."""

    modules: list[str]
    rewritten: list[str]  # those of them whose asserts pytest rewrites
    left_out: Collection[str]  # the packages that differ between the versions of the code
    variables: Collection[str]  # those that differ between the template and a pytest that runs

    @classmethod
    def of_this_process(
        cls, root: Path, upgraded: Collection[str], variables: Collection[str]
    ) -> Libraries:
        files = {n: f for n, f in imported_modules() if not n.startswith("pytest_minimize")}
        tops = {name: name.partition(".")[0] for name in files}
        left_out = {*upgraded, *(tops[n] for n, file in files.items() if not is_installed(file))}
        # The project may be installed as a copy, and checkouts then use its source.
        homes = [home for folder in (root, *root.parents) for home in (folder, folder / "src")]
        left_out |= {
            name
            for name in set(tops.values()) - sys.stdlib_module_names
            if any(os.path.exists(f"{home}/{name}/__init__.py") for home in homes)
        }
        names = [name for name in files if tops[name] not in left_out]
        rewritten = [n for n in names if internals.has_rewritten_asserts(vars(sys.modules[n]))]
        return cls(names, rewritten, left_out, variables)


class Start(NamedTuple):
    """How one fork is to start pytest."""

    arguments: list[str]
    folder: str
    environment: dict[str, str]
    as_module: bool  # as with `python -m pytest`
    has_orders: bool  # a socket follows, for a template of its own


class Preloaded:
    """What a template does that was parked before the first conftest was loaded."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config

    def prepare(self, libraries: Libraries) -> None:
        failed: set[str] = set()
        with _without_the_project(libraries), warnings.catch_warnings(action="ignore"):
            internals.rewrite_on_import(self._config, libraries.rewritten)
            for name in libraries.modules:
                if name not in sys.modules and failed.isdisjoint(_packages_of(name)):
                    failed |= _import(name)
        gc.freeze()  # or a collection would copy every page that a fork shares

    def work(self, channel: Channel, temp: Path, released: Released) -> None:
        start: Start = channel.receive()
        with open(temp / reaper.OUTPUT, "wb") as output:
            os.dup2(output.fileno(), 1)
            os.dup2(output.fileno(), 2)
        os.chdir(start.folder)
        os.environ.clear()
        os.environ.update(start.environment)
        if start.has_orders:
            os.environ[ORDERS_VARIABLE] = str(socket.recv_fds(channel.connection, 1, 1)[1][0])
        self._set_python_up(start)
        atexit._clear()  # those of the real run would remove its files
        guard.start_in_child()
        try:
            pytest.main(start.arguments)
        except BaseException:
            traceback.print_exc()
        atexit._run_exitfuncs()
        sys.stdout.flush()

    def _set_python_up(self, start: Start) -> None:
        """Does what a new Python would have done with those arguments and variables."""
        given = filter(None, start.environment.get("PYTHONPATH", "").split(os.pathsep))
        first = [*[start.folder] * start.as_module, *map(os.path.abspath, given)]
        sys.path[:] = dict.fromkeys([*first, *sys.path[_start_of_the_standard_path() :]])
        sys.argv[1:] = start.arguments
        sys.dont_write_bytecode = bool(start.environment.get("PYTHONDONTWRITEBYTECODE"))
        tempfile.tempdir = None
        internals.stop_rewriting()
        importlib.invalidate_caches()


def imported_files(names: Collection[str] | None = None) -> set[str]:
    """Returns each file outside the standard library, as a path from its import root."""
    wanted = sys.modules.keys() if names is None else set(names)
    return {
        "/".join(file.split(os.sep)[-name.count(".") - file.endswith("__init__.py") - 1 :])
        for name, file in imported_modules()
        if name in wanted and not is_standard(file)
    }


def _start_of_the_standard_path() -> int:
    entries = (os.path.join(entry, "") for entry in sys.path)
    return next((n for n, entry in enumerate(entries) if entry == STANDARD_LIBRARY), 0)


class _NeedsTheProject(BaseException):
    """Ends an import. A library could catch an ordinary exception, and take a wrong default."""


@contextlib.contextmanager
def _without_the_project(libraries: Libraries) -> Iterator[None]:
    """Makes an import fail meanwhile if it depends on anything that a fork is yet to set up."""
    environment: Any = type(os.environ)
    look_up = environment.__getitem__

    class Finder:
        def find_spec(self, name: str, *_: object) -> None:
            if name.partition(".")[0] in libraries.left_out:
                raise _NeedsTheProject

    def variable(self: object, name: str) -> Any:
        if name in libraries.variables:
            raise _NeedsTheProject
        return look_up(self, name)

    sys.meta_path.insert(0, finder := Finder())
    try:
        with swapped(environment, "__getitem__", variable):
            yield
    finally:
        sys.meta_path.remove(finder)


def _packages_of(name: str) -> list[str]:
    parts = name.split(".")
    return [".".join(parts[: end + 1]) for end in range(len(parts))]


def _import(name: str) -> set[str]:
    """Imports a module. Returns the outermost package that failed to import, if one did."""
    try:
        importlib.import_module(name)
    except BaseException:
        # A package that fails leaves modules behind, which its next import would miss.
        for each, _ in imported_modules():
            if "." in each and each.rpartition(".")[0] not in sys.modules:
                for inner in [n for n in sys.modules if f"{n}.".startswith(f"{each}.")]:
                    del sys.modules[inner]
        return {*[each for each in _packages_of(name) if each not in sys.modules][:1]}
    return set()
