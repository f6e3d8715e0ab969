"""Importing from a copy of the checkout what an editable install would take from the original."""

from __future__ import annotations

import importlib.util
import os
import sys
from collections.abc import Mapping
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from typing import Any

from ..paths import is_installed


class MovedImports:
    """A finder that comes after Python's own, and before those of editable installs."""

    def __init__(self, moves: Mapping[str, str]) -> None:
        self._moves = moves
        finders: list[Any] = sys.meta_path
        finders.insert(finders.index(PathFinder) + 1, self)

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        later = sys.meta_path[sys.meta_path.index(self) + 1 :]
        found = (each.find_spec(name, path, target) for each in later if hasattr(each, "find_spec"))
        spec = next(filter(None, found), None)
        if spec and spec.origin and spec.has_location and not is_installed(spec.origin):
            for folder, copy in self._moves.items():
                if Path(spec.origin).is_relative_to(folder):
                    file = copy + spec.origin.removeprefix(folder)
                    if os.path.exists(file):
                        return importlib.util.spec_from_file_location(name, file)
        return spec
