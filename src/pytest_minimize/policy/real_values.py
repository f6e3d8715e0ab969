"""With no reference: the values shrink, and none is made up.

Whole elements and lines go first. Fields go only under the eyes of a healthy twin. A single value
moves only along a boundary that reruns have shown.
"""

from __future__ import annotations

import contextlib
import functools
import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from ..inputs.candidate import Candidate
from ..remarks import Phrase
from ..search.view import Impatient, Search, Stalled, attempt
from ..values.inputs import bundle, edited, entries
from ..values.kinds.files import file_name
from ..values.passes.atoms import equal_atoms, focus, lower
from ..values.passes.deletion import all_emptied, delete_elements, emptied
from ..values.passes.schedule import cut, cut_pairs, shrink_text
from ..values.repairs import Way
from ..values.text.formats import as_text, has_no_fields, like
from ..values.tree import Node, Place, Tree, at, size
from .constraints import Constraints, Freedom, Target, always
from .expectation import halves
from .failure import Manner
from .twin import Twin, find_twin
from .values import Values, free_values, is_data

_FEWEST_HEALTHY = 2  # siblings; a single one may be what supplies the expected value
_PATIENCE, _SMALL = 8, 200  # proposals in which the values have to halve, and characters
_NONSENSE = "zq"
_MOST_MOVED, _SHORTEST_MOVED = 8, 2  # single values, and the characters of one


def shrink_real_values(
    target: Target, constraints: Constraints, search: Search[Candidate], saved: Node | None
) -> Constraints:
    """`saved` are the inputs that an earlier run ended with."""
    gate, is_steady = target.gate, constraints.freedom is Freedom.STEADY
    with gate.admitting(target.same_operands() if is_steady else always):
        if not constraints.has_sought_a_twin:
            constraints = _with_a_twin(target, constraints, search, saved)
        if constraints.freedom is Freedom.NONE:
            return constraints

        def view() -> Search[Node]:
            return free_values(target, constraints).view(search)

        twin = constraints.twin
        if twin and not twin.is_gone:
            delete = cut if twin.shows_fields else cut_pairs
            twin.guiding(lambda: delete(view()))
        constraints.guiding(lambda: delete_elements(view(), sparing=True))
    if not is_steady:
        _move_to_boundaries(target, constraints, search)
    return constraints


def _with_a_twin(
    target: Target, constraints: Constraints, search: Search[Candidate], saved: Node | None
) -> Constraints:
    gate, is_needed = target.gate, constraints.withheld is not None
    values, start, to_start = free_values(target, constraints), gate.best, gate.bookmark()
    twin = None
    try:
        if saved and attempt(values.view(gate), _with_saved(values.tree, saved)):
            twin, _ = _twin_of_the_rest(target, constraints, search, start, to_start)
        if not twin:
            to_start()
        if not twin and any(map(is_data, values.tree.children)):
            twin, may_mislead = _twin_of_the_rest(target, constraints, search, start, to_start)
            is_needed |= may_mislead
        if twin and is_needed and target.failing.manner is Manner.ASSERTED:
            is_a_part = twin.repair.way is Way.REMOVAL and constraints.freedom is Freedom.REAL
            twin = twin if is_a_part or twin.support >= _FEWEST_HEALTHY else None
    finally:
        if is_needed and not twin:
            to_start()
    if is_needed and not twin:
        why = constraints.withheld or Phrase.NO_TWIN()
        return replace(constraints, freedom=Freedom.NONE, withheld=why)
    is_idle = not twin and gate.reproduces_afresh(values.put(all_emptied(values.tree)))
    return replace(constraints, twin=twin, has_sought_a_twin=True, withheld=None, is_idle=is_idle)


def _with_saved(tree: Node, saved: Node) -> Node:
    return bundle({name: entries(saved).get(name, now) for name, now in entries(tree).items()})


def _twin_of_the_rest(
    target: Target,
    constraints: Constraints,
    search: Search[Candidate],
    start: Candidate,
    to_start: Callable[[], None],
) -> tuple[Twin | None, bool]:
    """Cuts all that it can, to see where the failure comes from. Only what is safe stays cut.

    Returns the twin, and whether there is none and even the loss of whole elements may mislead.
    """
    gate, ways_back = target.gate, {start.key: to_start}
    with contextlib.ExitStack() as stack:
        if constraints.freedom is Freedom.STEADY:  # most such values cannot shrink
            stack.enter_context(contextlib.suppress(Stalled))
            search = Impatient(search, lambda c: c.size if c.size > _SMALL else None, _PATIENCE)
        delete_elements(free_values(target, constraints).view(search), sparing=True)
    if (whole := gate.best) is start and constraints.freedom is Freedom.STEADY:
        return None, False
    ways_back[whole.key], base = gate.bookmark(), whole
    thawed = replace(constraints, literals_frozen=False, only_data=False)
    try:
        with contextlib.suppress(Stalled):
            cut(free_values(target, constraints).view(search))
        twin, base = find_twin(target, lambda c: free_values(target, thawed, of=c), whole, start)
        return twin, not twin and base is not whole
    finally:
        ways_back.get(base.key, lambda: None)()


def _move_to_boundaries(
    target: Target, constraints: Constraints, search: Search[Candidate]
) -> None:
    """If nonsense in the place of a value fails alike, no one can tell what matters about it."""
    gate, twin = target.gate, constraints.twin
    root = free_values(target, constraints).tree
    atoms = equal_atoms(root, int, float, str, bytes)
    groups = [places for places in atoms if _may_move(target, at(root, places[0]))]
    groups.sort(key=lambda places: -size(at(root, places[0])))
    with gate.admitting(lambda each: not (twin and twin.of(each)) or twin.passes(each)):
        for places in groups[:_MOST_MOVED]:
            values = free_values(target, constraints)
            if values.tree.details == root.details:
                _Single(target, values, search, places).move()


def _may_move(target: Target, value: Tree) -> bool:
    """A number that an error quotes is what was refused, and a smaller one may rightly be."""
    if isinstance(value, str | bytes):
        return len(value) >= _SHORTEST_MOVED
    is_quoted = re.search(rf"(?<![\w.]){re.escape(str(value))}(?!\w)", target.failing.message)
    is_refused = is_quoted and target.failing.manner is not Manner.ASSERTED
    return size(value) >= _SHORTEST_MOVED and not is_refused


class _Single:
    """One value, in all its places."""

    def __init__(
        self, target: Target, values: Values, search: Search[Candidate], places: list[Place]
    ) -> None:
        self._gate, self._values, self._places = target.gate, values, places
        self._view = values.view(search)
        self._before: Any = at(values.tree, places[0])

    def move(self) -> None:
        gate, view, places, before = self._gate, self._view, self._places, self._before
        if not isinstance(before, str | bytes):
            if not any(focus(view, places).promising([emptied(before)])):
                work = functools.partial(lower, view, places)
                gate.tentatively(work, self._is_on_a_boundary, is_safe_halfway=False)
        elif self._may_be_any_text(before):
            work = functools.partial(shrink_text, view, places)
            gate.tentatively(work, self._is_the_culprit, is_safe_halfway=False)

    @property
    def _now(self) -> Any:
        return at(self._view.best, self._places[0])

    def _with(self, value: Tree) -> list[Candidate]:
        tree = edited(self._values.tree, dict.fromkeys(self._places, value))
        return [self._values.put(tree)] if tree else []

    def _passes(self, *values: Tree) -> bool:
        return any(self._gate.passes(each) for value in values for each in self._with(value))

    def _is_on_a_boundary(self, _: object) -> bool:
        """In a record, 0 often stands for none at all, and so says nothing of 1."""
        if isinstance(number := self._now, float):
            return self._passes(number / 10, number / 2)
        nearer = number - (number > 0) + (number < 0)
        return bool(nearer or len(self._places[0]) == 1) and self._passes(nearer)

    def _may_be_any_text(self, text: str | bytes) -> bool:
        is_raw = has_no_fields(text, file_name(self._values.tree, self._places[0]))
        return self._passes(like(text, _NONSENSE), *(halves(text) if is_raw else ()))

    def _is_the_culprit(self, _: object) -> bool:
        """A piece of a text is the culprit if it fails wherever it stands, else just malformed."""
        text = as_text(self._now)
        among = self._with(like(self._now, f"{_NONSENSE}{text}{_NONSENSE}"))
        if not text or has_no_fields(self._before, ""):
            return bool(text)
        return text in as_text(self._before) and any(map(self._gate.reproduces, among))
