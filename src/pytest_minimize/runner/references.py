"""What one run can hold its failures against. Nothing is prepared until a failure asks for it."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import sys
import tempfile
from collections.abc import Collection
from pathlib import Path

import pytest

from ..paths import make_temp
from ..versions.distributions import Package, differing
from ..versions.git import NoReference
from . import databases
from .checkout import Checkout
from .interpreter import Interpreter, is_interpreter, other_python, probed, this_python
from .invocation import Invocation
from .process import Check
from .reaper import remove_tree, removing
from .revisions import Revisions

_AUTO, _OFF = "auto", "off"


class References:
    def __init__(self, given: str | None, invocation: Invocation) -> None:
        self._given, self._invocation = given, invocation
        self._items: Collection[pytest.Item] = ()
        self._check: Check = lambda: None
        self._cleanup = contextlib.ExitStack()

    def note_tests(self, items: Collection[pytest.Item]) -> None:
        self._items = items

    def timed_by(self, check: Check) -> References:
        """From now on, its waits call this."""
        self._check = check
        return self

    @functools.cached_property
    def named(self) -> str | None:
        """What the user has named, unless that means to look for one, or to do without."""
        if self._given in (_AUTO, _OFF) and not self._names_a_python:
            with contextlib.suppress(NoReference):
                return self.revisions.repository.named(self._given) and self._given
            return None
        return self._given

    @property
    def is_off(self) -> bool:
        return self._given == _OFF and not self.named

    @property
    def may_have_one(self) -> bool:
        with contextlib.suppress(NoReference):
            return not self.is_off and bool(self.named or self.revisions)
        return False

    @property
    def is_python(self) -> bool:
        return bool(self.named) and self._names_a_python

    @property
    def _names_a_python(self) -> bool:
        return is_interpreter(self._given or "", self._invocation.folder)

    @functools.cached_property
    def revisions(self) -> Revisions:
        """Raises NoReference."""
        folders = self._temp, self._shared
        return Revisions(self._invocation, self._items, folders, lambda: self._check())

    @functools.cached_property
    def other_python(self) -> Checkout:
        """Raises NoReference."""
        return other_python(self.named or "", self.interpreter.file, self._invocation, self._temp)

    @functools.cached_property
    def interpreter(self) -> Interpreter:
        return probed(self.named or "", self._invocation)

    @functools.cached_property
    def packages(self) -> list[Package]:
        """Those in which the other Python differs from this one."""
        return differing(self.interpreter.import_path, sys.path)

    @functools.cached_property
    def today(self) -> Checkout:
        """Today's code, in the place where others can take its place."""
        if self.is_python:
            return this_python(self._invocation, self._temp)
        return self.revisions.today

    def share(self, topic: str, finding: str) -> None:
        """With the later failures of this run, also those of other xdist workers."""
        with contextlib.suppress(OSError), open(self._board(topic), "ab") as board:
            board.write(f"{finding}\n".encode())

    def shared(self, topic: str) -> list[str]:
        with contextlib.suppress(OSError):
            return list(dict.fromkeys(self._board(topic).read_text("utf-8").split("\n")[:-1]))
        return []

    def close(self) -> None:
        self._cleanup.close()

    def _board(self, topic: str) -> Path:
        return (self._shared or self._temp) / hashlib.sha256(ascii(topic).encode()).hexdigest()[:16]

    @functools.cached_property
    def _temp(self) -> Path:
        self._cleanup.enter_context(removing(temp := make_temp()))
        self._invocation.databases = temp / "databases"
        self._cleanup.callback(databases.drop, self._invocation.config, temp / "databases")
        return temp

    @functools.cached_property
    def _shared(self) -> Path | None:
        """Workers wait for each other before they end, so whichever ends first can remove it."""
        if not (run := (self._invocation.workerinput or {}).get("testrunuid")):
            return None
        name = hashlib.sha256(ascii((run, self._invocation.config.rootpath)).encode()).hexdigest()
        (folder := Path(tempfile.gettempdir(), f"minimize-{name[:24]}")).mkdir(0o700, exist_ok=True)
        self._cleanup.callback(remove_tree, folder)
        return folder
