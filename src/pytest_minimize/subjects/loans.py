"""Lending objects that we cannot rebuild, so that no rerun sees what an earlier one did to them."""

from __future__ import annotations

import copy
import enum
import hashlib
import pickle
import types
from collections.abc import Iterator
from typing import Any

from ..shapes.tree import ATOM_TYPES

_CONSTANT = (type, types.FunctionType, types.BuiltinFunctionType, types.ModuleType, enum.Enum)
_PLAIN = ATOM_TYPES | {list, tuple, dict, set, frozenset}
_NO_COPY = object()


class Spent(Exception):
    """The object was changed or used up and cannot be copied. Only a fresh runner has it whole."""


class _Fingerprinter(pickle.Pickler):
    """Pickling reads all of an object's state. The bytes are only hashed, never loaded."""

    def reducer_override(self, value: Any) -> Any:
        if value is int or type(value) in _PLAIN:
            return NotImplemented
        if not isinstance(value, _CONSTANT):
            try:
                reduced = value.__reduce_ex__(pickle.DEFAULT_PROTOCOL)
                if not isinstance(reduced, str):
                    return (int, (reduced[1],), *reduced[2:])
            except Exception:
                if isinstance(value, Iterator):
                    raise
        return int, (id(value),)  # a lock, a connection or code: its state is out of sight


def fingerprint(value: object) -> bytes | None:
    """Changes when the value does. None if using it may change it unseen, as with a generator."""
    digest = hashlib.blake2b()
    try:
        _Fingerprinter(types.SimpleNamespace(write=digest.update)).dump(value)
    except Exception:
        return None
    return digest.digest()


class Loan:
    """Lends the object itself while it is unchanged, which keeps its identity, then copies."""

    def __init__(self, value: object) -> None:
        self._value = value
        self._constant = type(value) in ATOM_TYPES or isinstance(value, _CONSTANT)
        self._lent = False
        self._fingerprint = None if self._constant else fingerprint(value)
        try:
            self._copy = value if self._constant else copy.deepcopy(value)
        except Exception:
            self._copy = _NO_COPY

    def take(self) -> object:
        first, self._lent = not self._lent, True
        if first or self._constant:
            return self._value
        if self._fingerprint is not None and fingerprint(self._value) == self._fingerprint:
            return self._value
        if self._copy is _NO_COPY:
            raise Spent(f"a {type(self._value).__name__} cannot be copied for a rerun")
        return copy.deepcopy(self._copy)
