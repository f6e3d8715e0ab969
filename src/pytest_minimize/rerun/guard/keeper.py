"""A looser guard, for code that no rerun has reached: existing files must survive it."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Collection, Iterable
from pathlib import Path

from .audit import DESTRUCTIVE, FILE_VERBS, Action, refuse
from .disk import is_inside

_lstat = os.lstat


class Keeper:
    def __init__(self, temps: Iterable[Path], advice: str = "") -> None:
        self.refusal = ""
        self._temps = temps
        self._advice = advice
        self.allowed: Collection[str] = ()
        self._existed: dict[str, bool] = {}
        with tempfile.TemporaryFile() as probe:  # the file system's clock, which no test freezes
            self._began = os.fstat(probe.fileno()).st_ctime_ns

    def check(self, action: Action) -> None:
        verb, path, _ = action
        if verb not in FILE_VERBS:
            return
        if path not in self._existed:
            self._existed[path] = self._is_old(path)
        exempt = (*self.allowed, *map(os.path.realpath, self._temps))
        if (
            verb in DESTRUCTIVE
            and self._existed[path]
            and not any(is_inside(path, e) for e in exempt)
        ):
            self.refusal = (
                f"pytest-minimize did not let the test {verb} {path}, "
                f"which the original test left alone.{self._advice}"
            )
            refuse(self.refusal)

    def _is_old(self, path: str) -> bool:
        try:
            if _lstat(path).st_ctime_ns < self._began:
                return True
        except OSError:
            return False
        # A folder looks new as soon as something is put in it.
        inside = (os.path.join(f, name) for f, _, names in os.walk(path) for name in names)
        return any(self._existed.get(file, self._is_old(file)) for file in inside)
