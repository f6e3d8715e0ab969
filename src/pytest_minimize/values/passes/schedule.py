"""Which pass runs when. Costly passes wait until the cheaper ones have stalled."""

from __future__ import annotations

import functools
import itertools
from collections import deque
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

from ...search.ddmin import FEW_PARTS, sweep
from ...search.view import Search, View, attempt, foresee
from ..inputs import edited
from ..kinds import shape_of
from ..kinds.files import file_name
from ..text import lines
from ..text.formats import Texts
from ..text.moves import Pass
from ..tree import Node, Place, Tree, at, identity, node_at
from . import atoms, deletion
from .atoms import equal_atoms, focus
from .deletion import alike, alike_below, all_emptied, child_places, delete_parts, emptied, hoist
from .pairs import delete_pairs
from .renaming import delete_and_rename

_HOISTS_BEFORE_DELETING = 4
_HOISTS_AFTER_DELETING = 32
_LARGE_GAIN = 0.8
_MANY_NUMBERS = 50


def shrink(search: Search[Node]) -> None:
    """Edits the inputs until no single edit keeps the failure."""
    attempt(search, all_emptied(search.best))
    _Schedule(search).run()


def cut(search: Search[Node]) -> None:
    """Deletes what can go, keys and columns included, and changes no value that stays."""
    _Schedule(search, only_cuts=True).run()


def cut_pairs(search: Search[Node]) -> None:
    """Deletes the whole elements and lines that can go only in pairs."""
    _Schedule(search).cut_pairs()


def shrink_text(search: Search[Node], places: list[Place]) -> None:
    """Deletes from the one text that stands in these places, down to its characters."""
    texts, name = Texts(), file_name(search.best, places[0])
    texts.cut(focus(search, places), name, dense=False)
    for moves in (lines.delete_tokens, lines.delete_characters):
        texts.play(focus(search, places), name, moves, dense=False)


class _Schedule:
    def __init__(self, search: Search[Node], *, only_cuts: bool = False) -> None:
        self._search, self._only_cuts = search, only_cuts
        self._texts = Texts()
        self._visited: set[Hashable] = set()

    def run(self) -> None:
        level = idle = 0
        while idle < len(tiers := self._tiers()):
            before = self._search.best
            for number, step in enumerate(tiers[level]):
                foresee(self._search, functools.partial(self._rehearse, level, number))
                step()
            after = self._search.best
            idle = idle + 1 if after == before else 0
            # Going back means trying every rejected edit again, which only a large gain pays for.
            go_back = level and after.size < _LARGE_GAIN * before.size
            level = 0 if go_back else (level + 1) % len(tiers)

    def cut_pairs(self) -> None:
        for place, node in self._nodes():
            if node.kind == "list":
                self._on_elements(delete_pairs, place)
        self._on_lines(delete_pairs)

    def _tiers(self) -> Sequence[Sequence[Callable[[], None]]]:
        if self._only_cuts:
            return [(self._cut_structure, self._cut_between_fields)]
        polish = functools.partial(self._each_text, self._texts.polish)
        play = functools.partial(self._each_text, self._texts.play)
        return (
            (self._cut_structure, self._cut_texts, self._blank_atoms, self._simplify_nodes),
            (self._lower_outlier, self._couple_numbers, self._lower_numbers, polish),
            (self._count_down,),
            (lambda: play(lines.delete_characters),),
            (self._part_equals, lambda: play(lines.delete_token_runs)),
        )

    def _rehearse(self, level: int, number: int, search: Search[Node]) -> None:
        """Runs what is to come in this cycle, on a copy that leaves no trace."""
        schedule = _Schedule(search, only_cuts=self._only_cuts)
        schedule._texts, schedule._visited = self._texts, set(self._visited)
        tiers = schedule._tiers()
        for step in itertools.chain(tiers[level][number:], *tiers[level + 1 :]):
            step()

    def _again(self, *what: Hashable) -> bool:
        """Returns whether this was swept before, so that what is left is probably needed."""
        seen = what in self._visited
        self._visited.add(what)
        return seen

    def _nodes(self) -> Iterator[tuple[Place, Node]]:
        """Yields each node with its place, found only once its parent has been dealt with."""
        pending: deque[Place] = deque([()])
        while pending:
            if isinstance(tree := at(self._search.best, place := pending.popleft()), Node):
                yield place, tree
            if isinstance(at(self._search.best, place), Node):  # an edit may have made it an atom
                pending.extend(child_places(self._search.best, place))

    def _cut_structure(self) -> None:
        search = self._search
        for place, _ in self._nodes():
            if place:
                hoist(search, place, _HOISTS_BEFORE_DELETING)
                self._on_elements(delete_pairs, place)
                delete_parts(search, [place], dense=self._again("delete", place))
                if not self._only_cuts:  # it changes values
                    self._on_elements(delete_and_rename, place)
                hoist(search, place, _HOISTS_AFTER_DELETING)
            groups = alike(search.best, child_places(search.best, place))
            while groups:
                group = groups.pop()
                delete_parts(search, group, dense=self._again("delete", *group))
                groups += alike_below(search.best, group)

    def _on_elements(self, edit: Callable[[Search[Sequence[Tree]]], None], place: Place) -> None:
        root = self._search.best
        if (node := node_at(root, place)).kind in ("list", "tuple"):

            def put(elements: Sequence[Tree]) -> Node | None:
                return edited(root, {place: node.with_children(elements)})

            edit(View(self._search, node.children, put))

    def _on_lines(self, edit: Callable[[Search[Sequence[Tree]]], None]) -> None:
        for places in self._groups(str):
            name = file_name(self._search.best, places[0])
            if view := self._texts.as_lines(focus(self._search, places), name):
                edit(view)

    def _simplify_nodes(self) -> None:
        for place, node in self._nodes():
            root = self._search.best
            self._search.first(edited(root, {place: n}) for n in shape_of(node).alternatives(node))
            if place and not node.flat:
                deletion.level_branches(self._search, place)
            if len(place) > 1:
                deletion.hoist_leaf(self._search, place)

    def _blank_atoms(self) -> None:
        root = self._search.best
        blanks = {}
        for places in equal_atoms(root, int, float, str, bytes):
            atom = at(root, places[0])
            blank = emptied(atom, file_name(root, places[0]))
            if identity(blank) != identity(atom) and not atoms.is_sample(root, places[0]):
                blanks[tuple(places)] = blank

        def assemble(kept: Sequence[tuple[Place, ...]]) -> Node | None:
            gone = blanks.keys() - set(kept)
            return edited(root, {place: blanks[places] for places in gone for place in places})

        dense = self._again("blank") or len(blanks) <= FEW_PARTS
        sweep(self._search, list(blanks), assemble, dense=dense)

    def _couple_numbers(self) -> None:
        search = self._search
        atoms.replace_by_ranks(search)
        for place in self._sequences():
            atoms.delete_and_renumber(search, place)
            atoms.merge_numbers(search, place)
        atoms.lower_amounts(search, dense=self._again("amounts"))

    def _count_down(self) -> None:
        for place in self._sequences():
            atoms.delete_and_count_down(self._search, place)

    def _sequences(self) -> Iterator[Place]:
        return (p for p, n in self._nodes() if n.kind in ("list", "tuple") and len(n.children) > 1)

    def _lower_outlier(self) -> None:
        """Lowers the largest number. If much data is needed to drown it, less will then do."""
        root, groups = self._search.best, self._groups(int, float)
        if len(groups) > _MANY_NUMBERS:
            values: list[Any] = [at(root, places[0]) for places in groups]
            sizes = [abs(value) if value == value else 0 for value in values]
            atoms.lower(self._search, groups[sizes.index(max(sizes))])
            if self._search.best != root:
                self._cut_structure()

    def _lower_numbers(self) -> None:
        for places in self._groups(int, float):
            atoms.lower(self._search, places)

    def _cut_texts(self) -> None:
        self._on_lines(delete_pairs)
        self._each_text(self._texts.cut)
        self._on_lines(delete_and_rename)

    def _cut_between_fields(self) -> None:
        self._on_lines(delete_pairs)
        self._each_text(self._texts.cut_between_fields)

    def _part_equals(self) -> None:
        """Shrinks equal values one by one, since they may be equal only by chance."""
        for places in self._groups(int, float, str, bytes):
            if len(places) == 1 or atoms.is_sample(self._search.best, places[0]):
                continue
            for place in places:
                if isinstance(at(self._search.best, place), int | float):
                    atoms.lower(self._search, [place])
                else:
                    self._edit_text([place], self._texts.play, lines.delete_characters)

    def _groups(self, *types: type) -> list[list[Place]]:
        return equal_atoms(self._search.best, *types)

    def _each_text(self, edit: Callable[..., None], *passes: Pass) -> None:
        for places in self._groups(str, bytes):
            if at(self._search.best, places[0]):
                self._edit_text(places, edit, *passes)

    def _edit_text(self, places: list[Place], edit: Callable[..., None], *passes: Pass) -> None:
        name, dense = file_name(self._search.best, places[0]), self._again(edit, passes, *places)
        edit(focus(self._search, places), name, *passes, dense=dense)
