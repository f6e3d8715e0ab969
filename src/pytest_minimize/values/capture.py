"""Taking values apart into a tree. The values are never changed."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from .inputs import bundle, shared_label
from .kinds import SPLITTERS, containers, instances, opaque
from .kinds.hidden import with_hidden_state
from .shape import (
    MOST_CHARACTERS,
    MOST_DEPTH,
    Fixed,
    LeftWhole,
    Parts,
    Splitter,
    check_size,
    qualified_name,
)
from .tree import ATOM_TYPES, Node, Origin, Tree, collector_paused

_Trail: TypeAlias = "tuple[_Trail, int | str] | str"  # linked, so that depth costs no copying


@dataclass
class Captured:
    inputs: Node
    objects: dict[Origin, Any]  # what the tree points at
    classes: dict[str, type]


@dataclass(slots=True)
class _Visit:
    value: Any
    parts: Parts
    trail: _Trail
    uses: int = 1
    below: list[_Visit | None] = field(default_factory=list)  # empty if all children are atoms
    tree: Tree = None


def split(value: Any, extra: Sequence[Splitter] = (), *, may_construct: bool = True) -> Parts:
    """Takes a value apart by one level. To see what a constructor leaves out, it has to run it."""
    if parts := containers.split(value):
        return parts
    if type(value) is Fixed:
        return opaque.split(value.value)
    if type(value) is Parts:  # its parent has taken it apart already
        return value
    for splitter in (*extra, *SPLITTERS):
        if (parts := splitter(value)) is not None:
            if parts.kind == "call":
                return with_hidden_state(value, parts, may_construct=may_construct)
            return parts
    if may_construct and (parts := instances.split(value, lambda part: _is_known(part, extra))):
        return with_hidden_state(value, parts, may_construct=True)
    return opaque.split(value)


def _is_known(value: Any, extra: Sequence[Splitter]) -> bool:
    if type(value) in (*ATOM_TYPES, list, tuple, dict, set, frozenset):
        return True
    is_split = any(splitter(value) for splitter in (*extra, *SPLITTERS))
    return is_split or "code" in opaque.split(value).details


def steps_of(parts: Parts) -> Sequence[int | str]:
    """Returns how an origin names each child: by field if it has one, since that outlives edits."""
    fields = parts.details.get("fields")
    return [name or n for n, name in enumerate(fields)] if fields else range(len(parts.children))


def unwrapped(value: Any) -> Any:
    return value.value if type(value) is Fixed else value


@collector_paused()
def capture(
    values: Mapping[str, Any], extra: Sequence[Splitter] = (), *, may_construct: bool = True
) -> Captured:
    """Makes one tree of several values, so that they keep what they share."""
    explorer = _Explorer(extra, may_construct)
    roots = {name: explorer.explore(name, value) for name, value in values.items()}
    captured = Captured(bundle({}), {}, {})
    labels: dict[int, str] = {}  # of the visits to shared values
    for visit in explorer.finished:
        if visit.uses > 1 and not (visit.parts.immutable and _holds_only_immutables(visit)):
            labels[id(visit)] = label = shared_label(next(iter(values)), len(labels))
            visit.tree = Node("ref", (), {"to": label})
    table = {}
    for visit in explorer.finished:
        if id(visit) in labels:
            table[labels[id(visit)]] = _node(visit, captured)
        else:
            visit.tree = _node(visit, captured)
    trees = {name: root.tree if root else values[name] for name, root in roots.items()}
    captured.inputs = bundle(trees | table)
    return captured


def _holds_only_immutables(visit: _Visit) -> bool:
    return all(child.parts.immutable and not child.below for child in visit.below if child)


def _node(visit: _Visit, captured: Captured) -> Node:
    parts, value, origin = visit.parts, unwrapped(visit.value), None
    if parts.needs_original:
        steps, trail = [], visit.trail
        while not isinstance(trail, str):
            trail, step = trail
            steps.append(step)
        origin = Origin(trail, tuple(reversed(steps)), qualified_name(type(value)))
        captured.objects[origin] = value
    if "class" in parts.details:
        captured.classes[parts.details["class"]] = type(value)
    children = parts.children
    if visit.below:
        children = [v.tree if v else atom for v, atom in zip(visit.below, children, strict=True)]
    return Node(parts.kind, children, parts.details, origin)


class _Explorer:
    """Visits each object once, depth first, within the limits."""

    def __init__(self, extra: Sequence[Splitter], may_construct: bool) -> None:
        self._extra, self._may_construct = extra, may_construct
        self.finished: list[_Visit] = []  # children before their parents
        self._seen: dict[int, _Visit] = {}
        self._elements = 0

    def explore(self, name: str, value: Any) -> _Visit | None:
        if isinstance(value, str | bytes) and len(value) > MOST_CHARACTERS:
            raise LeftWhole(f"it is longer than {MOST_CHARACTERS:,} characters")
        stack: list[tuple[_Visit, Any]] = []
        root = self._enter(value, name, stack)
        while stack:
            visit, remaining = stack[-1]
            depth = len(stack)
            for step, child in remaining:
                visit.below.append(self._enter(child, (visit.trail, step), stack))
                if len(stack) > depth:
                    break
            else:
                self.finished.append(stack.pop()[0])
        return root

    def _enter(self, value: Any, trail: _Trail, stack: list[tuple[_Visit, Any]]) -> _Visit | None:
        if type(value) in ATOM_TYPES and not self._may_be_more(value, trail):
            return None
        if (visit := self._seen.get(id(value))) is not None:
            visit.uses += 1
            return visit
        parts = split(value, self._extra, may_construct=self._may_construct)
        self._seen[id(value)] = visit = _Visit(value, parts, trail)
        self._elements += len(parts.children)
        check_size(self._elements)
        if len(stack) >= MOST_DEPTH:
            raise LeftWhole(f"it is nested more than {MOST_DEPTH:,} deep")
        if ATOM_TYPES.issuperset(map(type, parts.children)):
            self.finished.append(visit)
        else:
            stack.append((visit, zip(steps_of(parts), parts.children, strict=True)))
        return visit

    def _may_be_more(self, atom: Any, trail: _Trail) -> bool:
        """Returns whether it is an input that is one string, and names a file or the like."""
        is_input = isinstance(atom, str) and isinstance(trail, str)
        return is_input and any(splitter(atom) for splitter in self._extra)
