"""What one run can hold its failures against. Nothing is prepared until a failure asks for it."""

from __future__ import annotations

import contextlib
import functools
import sys
from collections.abc import Callable, Collection
from pathlib import Path

import pytest

from ..options import releases_in
from ..versions.distributions import Package, differing, installed
from ..versions.git import NoReference
from ..versions.releases import install, unmet_requirements
from .checkout import Checkout
from .interpreter import Interpreter, is_interpreter, other_python, probed, this_python
from .invocation import Invocation
from .process import Check
from .revisions import Revisions

_AUTO, _OFF = "auto", "off"
_RELEASES = "releases/site-packages"  # by which its files count as installed


class References:
    def __init__(self, given: str | None, invocation: Invocation, temp: Callable[[], Path]) -> None:
        self._given, self._invocation, self._temp = given, invocation, temp
        self._pins = releases_in(given or "")
        self.items: Collection[pytest.Item] = ()  # once they are collected
        self._check: Check = lambda: None

    def timed_by(self, check: Check) -> References:
        """Makes its waits call `check` from now on, and returns itself."""
        self._check = check
        return self

    @functools.cached_property
    def named(self) -> str | None:
        """What the user has named, unless that means to look for one, or to do without."""
        if self._given in (_AUTO, _OFF) and not self.is_python:
            with contextlib.suppress(NoReference):
                return self.revisions.repository.named(self._given) and self._given
            return None
        return self._given

    @property
    def is_off(self) -> bool:
        return self._given == _OFF and not self.named

    @property
    def is_python(self) -> bool:
        """Whether it is other packages that are named, and not a revision."""
        return bool(self._pins) or is_interpreter(self._given or "", self._invocation.folder)

    @functools.cached_property
    def revisions(self) -> Revisions:
        """The revisions of the project's repository. Raises NoReference."""
        return Revisions(self._invocation, self.items, self._temp(), lambda: self._check())

    @functools.cached_property
    def other_python(self) -> Checkout:
        """The checkout with the named interpreter or releases. Raises NoReference."""
        if self._pins:
            files = {n: file for each in self.packages for n, file in each.old_files().items()}
            there = self._invocation.with_import_path(self.interpreter.import_path[:1])
            return Checkout(there, files=files, name=self.named or "")
        return other_python(self.named or "", self.interpreter.file, self._invocation, self._temp())

    @functools.cached_property
    def interpreter(self) -> Interpreter:
        if not self._pins:
            return probed(self.named or "", self._invocation)
        invocation, folder = self._invocation, self._temp() / _RELEASES
        install(self._pins, folder, invocation.folder, invocation.environment, self._check)
        return Interpreter(sys.executable, sys.version_info[:2], [str(folder), *sys.path])

    def unmet_requirements(self) -> list[str]:
        return [*unmet_requirements(self._temp() / _RELEASES)] if self._pins else []

    @functools.cached_property
    def packages(self) -> list[Package]:
        """The packages in which the other Python differs from this one."""
        return differing(self.interpreter.import_path, sys.path)

    @functools.cached_property
    def today(self) -> Checkout:
        """Today's code, in the place where others can take its place."""
        if self.is_python:
            return this_python(self._invocation, self._temp())
        return self.revisions.today

    def upgraded(self) -> set[str]:
        """Returns the top-level names of the packages in which the other Python differs."""
        with contextlib.suppress(NoReference, OSError):
            if self._pins:  # which are yet to be installed
                packages = installed(pin.partition("==")[0] for pin in self._pins)
                return {module for each in packages for module in each.modules}
            if self.is_python:
                return {module for each in self.packages for module in each.modules}
        return set()
