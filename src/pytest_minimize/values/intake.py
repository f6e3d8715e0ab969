"""Deciding which values become inputs, and saying why the others are left whole."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path

from ..remarks import Phrase, Remark
from .builder import Builder, built
from .capture import capture
from .inputs import Fold, bundle, names, resolved, subset
from .kinds import shape_of
from .originals import KeptOriginals
from .passes.atoms import is_limit
from .shape import LeftWhole
from .source import DEEPEST, source_of
from .state import state_of
from .tree import Atom, Node, Tree, nodes, size

_PLAIN = {"list", "tuple", "dict", "set", "frozenset", "array"}
_ALWAYS_FAITHFUL = {*_PLAIN, "inputs", "opaque"}
_LARGEST_EXPRESSION = 5_000_000  # characters
_MOST_TO_MEASURE = 20_000


@dataclass
class Intake:
    inputs: Node = field(default_factory=lambda: bundle({}))
    left_whole: dict[str, Remark | str] = field(default_factory=dict)  # the reason, by name
    sizes: dict[str, int] = field(default_factory=dict)  # of those

    def holds_no_data(self, name: str) -> bool:
        kind = getattr(self.left_whole[name], "kind", None)
        return kind in (Phrase.IS_LIMIT, Phrase.IS_CONSTANT, Phrase.IS_OPAQUE)

    def leave(self, name: str, reason: Remark) -> None:
        self.left_whole[name] = reason
        self.sizes.setdefault(name, size(resolved(self.inputs, name)))
        self.inputs = subset(self.inputs, (n for n in names(self.inputs) if n != name))


def take_in(originals: KeptOriginals, keep: Collection[str]) -> Intake:
    """Makes inputs of the values. It only reads them, so it is safe before the real test."""
    intake = Intake()
    for name, value in originals.values.items():
        if name in keep:
            intake.left_whole[name] = Phrase.KEPT_AS_ASKED()
        elif is_limit(name) and not isinstance(value, list | dict | str):
            intake.left_whole[name] = Phrase.IS_LIMIT()
    wanted = [name for name in originals.values if name not in intake.left_whole]
    try:
        intake.inputs = originals.capture(wanted).inputs
    except Exception:
        for name in list(wanted):
            if reason := _obstacle(originals, name):
                intake.left_whole[name] = reason
                wanted.remove(name)
        intake.inputs = originals.capture(wanted).inputs
    for name in wanted:
        tree = resolved(intake.inputs, name)
        if tree is None or isinstance(tree, bool):
            intake.leave(name, Phrase.IS_CONSTANT(value=tree))
        elif isinstance(tree, Node) and tree.kind == "opaque" and "code" in tree.details:
            intake.leave(name, Phrase.IS_CONSTANT(value=tree.details["text"]))
        elif isinstance(tree, Node) and tree.kind == "opaque":
            kind = type(originals.values[name]).__name__
            intake.leave(name, Phrase.IS_OPAQUE(kind=kind))
    intake.sizes = {name: _rough_size(originals.values[name]) for name in intake.left_whole}
    return intake


def _rough_size(value: object) -> int:
    with contextlib.suppress(OSError):
        if isinstance(value, Path):
            files = value.rglob("*") if value.is_dir() else [value]
            return sum(file.stat().st_size for file in itertools.islice(files, _MOST_TO_MEASURE))
    with contextlib.suppress(Exception):
        return state_of(value, _MOST_TO_MEASURE).characters
    return 0


def _obstacle(originals: KeptOriginals, name: str) -> Remark | str | None:
    try:
        originals.capture([name])
    except LeftWhole as limit:
        return str(limit)
    except Exception as error:
        return Phrase.CANNOT_TAKE_APART(error=repr(error))
    return None


def drop_unfaithful(intake: Intake, originals: KeptOriginals) -> None:
    """Leaves whole what does not come back the same from being rebuilt."""
    for name in names(intake.inputs):
        own = subset(intake.inputs, [name])
        is_file = isinstance(tree := resolved(own, name), Node) and shape_of(tree).is_whole
        if is_file or all(node.kind in _ALWAYS_FAITHFUL for node in nodes(own)):
            continue
        try:
            with originals.without_copies():
                value = Builder(own, originals).make(name)
            rebuilt = originals.take_apart({name: value}).inputs
            if rebuilt != own and source_of(rebuilt) != source_of(own):
                intake.leave(name, Phrase.CHANGED_BY_CONSTRUCTOR())
        except Exception as error:
            intake.leave(name, Phrase.CANNOT_REBUILD(error=repr(error)))


def as_expression(value: object) -> Tree:
    """Returns a tree that needs no original and prints as one expression, or else None."""
    inputs = capture({"value": value}).inputs
    if inputs.size > _LARGEST_EXPRESSION:
        return None
    tree = _Unshared(inputs).make("value")
    if any(shape_of(n).afterwards(n, [""] * len(n.children), "") for n in nodes(tree)):
        return None
    is_plain = all(node.kind in _PLAIN for node in nodes(tree))
    own = bundle({"value": tree})
    is_faithful = is_plain or source_of(capture({"value": built(tree)}).inputs) == source_of(own)
    return tree if is_faithful else None


class _Unshared(Fold[Tree]):
    """Each place gets its own copy of what it shared. Raises LeftWhole."""

    def atom(self, atom: Atom) -> Tree:
        return atom

    def whole(self, node: Node, children: list[Tree], depth: int) -> Tree:
        new = node if node.flat else node.with_children(children)
        if depth >= DEEPEST or new.size > _LARGEST_EXPRESSION:
            raise LeftWhole("it is too large for an expression")
        return new

    def shell(self, node: Node) -> Tree:
        raise LeftWhole("it contains itself")
