"""The test's own values, kept so that no rerun sees what an earlier one did to them."""

from __future__ import annotations

import contextlib
import copy
import enum
import hashlib
import itertools
import pickle
import shutil
import tempfile
import types
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from . import disk
from .capture import Captured, capture, split, steps_of, unwrapped
from .kinds import containers
from .shape import Parts, Splitter, Unbuildable, qualified_name
from .state import CODE, ObjectGraph
from .tree import ATOM_TYPES, Node, Origin

_CONSTANT = (*CODE, enum.Enum)
_PLAIN = ATOM_TYPES | {list, tuple, dict, set, frozenset}
_NO_COPY = object()
_FIRST_FEW = 20


class Missing(Unbuildable):
    """The test's input no longer holds something that the candidate points at."""


def require(wanted: Iterable[str], known: Container[str], kind: str) -> None:
    for name in wanted:
        if name not in known:
            raise Missing(f"the test no longer has the {kind} {name}")


class KeptOriginals:
    def __init__(
        self, values: Mapping[str, Any], splitters: Sequence[Splitter], *, reused: bool
    ) -> None:
        """`reused` says that the same objects serve more than one rerun."""
        self.values = values
        self.classes: dict[str, type] = {}
        self.splitters = splitters
        self.may_construct = True  # not before the real test, which could notice
        self._reused = reused
        self._objects: dict[Origin, Any] = {}
        self._parts: dict[int, Parts] = {}
        self._copies: dict[int, PristineCopy] = {}
        self._handed_out: dict[int, Any] = {}
        self._folders: list[Path] = []

    def take_apart(self, values: Mapping[str, Any]) -> Captured:
        return capture(values, self.splitters, may_construct=self.may_construct)

    def capture(self, names: Sequence[str]) -> Captured:
        captured = self.take_apart({name: self.values[name] for name in names})
        self._objects |= captured.objects
        self.classes |= captured.classes
        return captured

    def copy_everything(self) -> None:
        """Takes copies now, because the test is about to get the originals."""
        for value in (*self.values.values(), *self._objects.values()):
            self.pristine(value)

    def begin_rerun(self) -> None:
        self._handed_out.clear()

    @contextlib.contextmanager
    def without_copies(self) -> Iterator[None]:
        """Hands out the originals themselves meanwhile, for values that no test will get."""
        reused, self._reused = self._reused, False
        try:
            yield
        finally:
            self._reused = reused

    def copy_of(self, node: Node) -> Path:
        self._folders.append(folder := Path(tempfile.mkdtemp(prefix="minimize-data-")))
        return disk.write(node, folder)

    def discard_copies(self) -> None:
        while self._folders:
            shutil.rmtree(self._folders.pop(), ignore_errors=True)

    def rebuilder(self, node: Node) -> Callable[[Any], Any]:
        with self.without_copies():
            rebuild = self._split(self.original(node)).rebuild
        if rebuild is None:
            raise Missing(f"no hook takes a {node.details['of']} apart any more")
        return rebuild

    def pristine(self, value: Any) -> Any:
        if not self._reused:
            return value
        if (key := id(value)) not in self._handed_out:
            if key not in self._copies:
                self._copies[key] = PristineCopy(value)
            self._handed_out[key] = self._copies[key].take()
        return self._handed_out[key]

    def original(self, node: Node) -> Any:
        assert node.origin
        if node.origin not in self._objects:
            self._objects[node.origin] = self._locate(node.origin)
        return self.pristine(self._objects[node.origin])

    def class_of(self, node: Node) -> Any:
        name = node.details["class"]
        if name not in self.classes:
            self._look_for(name)
        if name not in self.classes:
            for input_name in self.values:
                with contextlib.suppress(Exception):
                    self.classes |= self.capture([input_name]).classes
        if name not in self.classes:  # it may have moved to another module
            qualname = name.partition(":")[2]
            moved = [kind for kind in self.classes.values() if kind.__qualname__ == qualname]
            if not moved:
                raise Missing(f"the test's inputs no longer hold a {qualname}")
            self.classes[name] = moved[0]
        return self.classes[name]

    def _look_for(self, name: str) -> None:
        """Looks for a class in the first few parts, which spares taking a long list apart."""
        pending = list(self.values.values())
        for value in itertools.islice(pending, _FIRST_FEW):
            if qualified_name(type(value)) == name:
                self.classes[name] = type(value)
                return
            if parts := containers.split(value):
                pending += parts.children[:_FIRST_FEW]

    def _split(self, value: Any) -> Parts:
        if id(value) not in self._parts:
            self._parts[id(value)] = split(value, self.splitters, may_construct=self.may_construct)
        return self._parts[id(value)]

    def _locate(self, origin: Origin) -> Any:
        expected = origin.type.partition(":")[2]
        with contextlib.suppress(LookupError, ValueError):
            value = self.values[origin.input]
            for step in origin.steps:
                parts = self._split(value)
                value = parts.children[steps_of(parts).index(step)]
            if type(value := unwrapped(value)).__qualname__ == expected:
                return value
        raise Missing(f"{origin.input} no longer holds a {expected} where it did")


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


def _is_out_of_sight(value: Any) -> bool:
    try:
        value.__reduce_ex__(pickle.DEFAULT_PROTOCOL)
    except Exception:
        return not isinstance(value, Iterator)
    return False


def fingerprint(value: object) -> bytes | None:
    """Returns a digest of the value, or None if using it may change it unseen, as a generator."""
    digest = hashlib.blake2b()
    try:
        _Fingerprinter(types.SimpleNamespace(write=digest.update)).dump(value)
    except Exception:
        return None
    return digest.digest()


class PristineCopy:
    """Gives the object itself while it is unchanged, which keeps its identity, then copies."""

    def __init__(self, value: object) -> None:
        self._value = value
        self._constant = type(value) in ATOM_TYPES or isinstance(value, _CONSTANT)
        self._handed_out = False
        self._fingerprint = None if self._constant else fingerprint(value)
        self._references = self._fingerprint and ObjectGraph.inside(value, _is_out_of_sight)
        try:
            self._copy = value if self._constant else copy.deepcopy(value)
        except Exception:
            self._copy = _NO_COPY

    def take(self) -> object:
        first, self._handed_out = not self._handed_out, True
        if first or self._constant or (self._references and self._references.are_the_same()):
            return self._value
        if self._fingerprint is not None and fingerprint(self._value) == self._fingerprint:
            return self._value
        if self._copy is _NO_COPY:
            raise Spent(f"a {type(self._value).__name__} cannot be copied for a rerun")
        return copy.deepcopy(self._copy)


class Held:
    """Hands out the same object while it is still right, so that those fixtures can stay alive."""

    def __init__(self) -> None:
        self._held: dict[str, tuple[Node, Any, bytes | None]] = {}

    def get(self, name: str, tree: Node, make: Callable[[str], Any]) -> Any:
        if name in self._held:
            made_from, value, state = self._held[name]
            if made_from == tree and state is not None and state == fingerprint(value):
                return value
        value = make(name)
        self._held[name] = tree, value, fingerprint(value)
        return value

    def forget(self, name: str) -> None:
        self._held.pop(name, None)
