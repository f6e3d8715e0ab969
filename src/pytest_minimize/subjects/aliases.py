"""Whether something besides the test holds a fixture's value, so that a copy would not do."""

from __future__ import annotations

import functools
import gc
import types
from collections.abc import Collection
from pathlib import Path
from typing import Any

from ..shapes.tree import ATOM_TYPES

_CALLBACKS = (types.MethodType, types.BuiltinMethodType, functools.partial)
_SCAFFOLDING = (tuple, types.FrameType, types.GeneratorType, types.AsyncGeneratorType)
_MOST_PARTS = 20  # each one slows the scan of the heap


def is_held_elsewhere(value: Any, test_files: Collection[Path]) -> bool:
    """True for a spy's list of calls, or for the registry of the code under test."""
    if type(value) in ATOM_TYPES:
        return False
    parts = [p for p in gc.get_referents(value)[:_MOST_PARTS] if isinstance(p, list | dict | set)]
    if parts and any(map(_is_callback, gc.get_referrers(*parts))):
        return True
    holders = [h for h in gc.get_referrers(value) if not isinstance(h, _SCAFFOLDING)]
    if any(map(_is_callback, holders)):
        return True
    modules = [h for h in holders if isinstance(h, dict) and "__builtins__" in h]
    if modules:  # a constant that the tests define or import is plain test data
        return not any(Path(module.get("__file__") or "") in test_files for module in modules)
    return False


def _is_callback(holder: object) -> bool:
    if isinstance(holder, types.CellType):  # a cell that no closure holds is just a local
        closures = (h for h in gc.get_referrers(holder) if isinstance(h, tuple))
        return any(all(isinstance(cell, types.CellType) for cell in cells) for cells in closures)
    return isinstance(holder, _CALLBACKS)
