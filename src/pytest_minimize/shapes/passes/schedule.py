"""Which pass runs when. Costly passes wait until the cheaper ones have stalled."""

from __future__ import annotations

from collections import deque
from collections.abc import Hashable, Sequence

from ...search.ddmin import ddmin, sweep
from ...search.view import Search, attempt
from ..catalog import shape_of
from ..inputs import edited
from ..tree import Node, Place, Tree, at, identity
from . import numbers
from .atoms import equal_atoms, focus
from .deletion import FEW_PARTS, alike, alike_below, child_places, delete_parts
from .hoisting import hoist

_ATOMS = (int, float, str, bytes)
_HOISTS_BEFORE_DELETING = 4
_HOISTS_AFTER_DELETING = 32


def shrink(search: Search[Node]) -> None:
    """Edit the inputs until no single edit keeps the failure."""
    _Schedule(search).run()


def emptied(tree: Tree) -> Tree:
    if not isinstance(tree, Node):
        return type(tree)() if type(tree) in _ATOMS else tree
    shape = shape_of(tree)
    return shape.select(tree, 0, []) if shape.labels(tree, 0) else tree


def all_emptied(inputs: Node) -> Node:
    return edited(inputs, {(n,): emptied(t) for n, t in enumerate(inputs.children)}) or inputs


class _Schedule:
    def __init__(self, search: Search[Node]) -> None:
        self._search = search
        self._visited: set[Hashable] = set()

    def run(self) -> None:
        attempt(self._search, all_emptied(self._search.best))
        tiers = (self._cut_structure, self._blank_atoms, self._shrink_atoms, self._part_equals)
        while True:
            before = self._search.best
            for tier in tiers:
                tier()
                if self._search.best != before and tier != tiers[0]:
                    break
            if self._search.best == before:
                return

    def _again(self, *what: Hashable) -> bool:
        """Whether this was swept before, so that what is left is probably needed."""
        seen = what in self._visited
        self._visited.add(what)
        return seen

    def _cut_structure(self) -> None:
        search = self._search
        pending: deque[Place] = deque([()])
        while pending:
            if place := pending.popleft():
                hoist(search, place, _HOISTS_BEFORE_DELETING)
                delete_parts(search, [place], dense=self._again("delete", place))
                hoist(search, place, _HOISTS_AFTER_DELETING)
            children = child_places(search.best, place)
            self._delete_side_by_side(alike(search.best, children))
            pending.extend(child_places(search.best, place))

    def _delete_side_by_side(self, groups: list[list[Place]]) -> None:
        while groups:
            group = groups.pop()
            delete_parts(self._search, group, dense=self._again("delete", *group))
            groups += alike_below(self._search.best, group)

    def _blank_atoms(self) -> None:
        root = self._search.best
        blanks = {
            tuple(places): blank
            for places in equal_atoms(root, *_ATOMS)
            if identity(blank := emptied(atom := at(root, places[0]))) != identity(atom)
        }

        def assemble(kept: Sequence[tuple[Place, ...]]) -> Node | None:
            gone = blanks.keys() - set(kept)
            return edited(root, {place: blanks[places] for places in gone for place in places})

        dense = self._again("blank") or len(blanks) <= FEW_PARTS
        sweep(self._search, list(blanks), assemble, dense=dense)

    def _shrink_atoms(self) -> None:
        for places in equal_atoms(self._search.best, *_ATOMS):
            self._shrink_atom(places)

    def _part_equals(self) -> None:
        for places in equal_atoms(self._search.best, *_ATOMS):
            for place in places if len(places) > 1 else ():
                self._shrink_atom([place])

    def _shrink_atom(self, places: list[Place]) -> None:
        atom = focus(self._search, places)
        value = atom.best
        if isinstance(value, int):
            numbers.lower_integer(atom)
        elif isinstance(value, float):
            numbers.round_float(atom)
        else:
            join = "".join if isinstance(value, str) else bytes
            ddmin(atom, value, join, dense=self._again("characters", *places))
