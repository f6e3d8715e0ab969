"""What happens one edit away from the reproduction."""

from __future__ import annotations

import itertools
from collections.abc import Iterator

from ..inputs.candidate import Candidate
from ..policy.constraints import Freedom
from ..policy.values import Values, free_values
from ..remarks import Clue, Phrase, Remark, shortened
from ..runner.scenario import Scenario
from ..search.oracle import Verdict
from ..values.inputs import bundle, edited
from ..values.kinds import shape_of
from ..values.passes.atoms import equal_atoms, subtrees
from ..values.passes.deletion import emptied
from ..values.source import source_of
from ..values.tree import Node, Place, Tree, at, identity, node_at
from .baseline import edited_test
from .shrinking import Shrunk

_MOST_PARTS = 12
_MOST_NUMBERS = 3
_LONGEST_SPELLING = 40
_INTEGER_STEPS = (-1, 1, -2, 2)
_FLOAT_STEPS = (-0.001, 0.001, -0.1, 0.1, -1.0, 1.0)


class Neighbours:
    def __init__(self, shrunk: Shrunk) -> None:
        self._shrunk, self._best = shrunk, edited_test(shrunk.conclusion.result)
        self._gate, self._oracle = shrunk.baseline.gate, shrunk.baseline.oracle
        target, constraints = shrunk.passes.target, shrunk.passes.constraints
        # Only those that the test would still mean something without.
        is_free = constraints.freedom not in (Freedom.NONE, Freedom.STEADY)
        is_open = is_free and "inputs" in target.only
        free = free_values(target, constraints, of=self._best)
        self._values = free if is_open else Values(self._best, (), [])

    def without_each_part(self) -> Iterator[Remark]:
        changes = itertools.chain(self._without_values(), self._without_steps())
        for change, candidate in itertools.islice(changes, _MOST_PARTS):
            if outcome := self._outcome(candidate):
                yield Clue.ESSENTIAL(change=change, outcome=outcome)

    def passing_numbers(self) -> Iterator[Remark]:
        root = self._values.tree
        groups = (g for g in equal_atoms(root, int, float) if self._is_telling(g[0]))
        for places in itertools.islice(groups, _MOST_NUMBERS):
            number = at(root, places[0])
            assert isinstance(number, int | float)
            for step in _INTEGER_STEPS if isinstance(number, int) else _FLOAT_STEPS:
                tree = edited(root, dict.fromkeys(places, round(number + step, 6)))
                if tree and self._outcome(self._values.put(tree)) == Phrase.PASSES():
                    named = dict.fromkeys(map(self._assignable, places))
                    changes = [(self._name(place), _code(at(tree, place))) for place in named]
                    if len(changes) <= _MOST_NUMBERS and all(_fits(*each) for each in changes):
                        yield Clue.NEAR_NUMBER(changes=changes)
                    break

    def _outcome(self, candidate: Candidate) -> Remark | None:
        """Returns how the candidate ends, or None if it gave no clear answer."""
        ledger, oracle, scenario = self._gate.ledger, self._oracle, Scenario(candidate)
        if ledger.verdict(scenario) is None:
            ledger.run(scenario)
        if (verdict := ledger.verdict(scenario)) is not Verdict.DOES_NOT:
            return Phrase.STILL_FAILS() if verdict is Verdict.REPRODUCES else None
        if all(answer.passed for answer in ledger.answers(scenario)):
            return Phrase.PASSES()
        key = oracle.completed(candidate).key
        if other := oracle.log.other_failures.get(key):
            return Phrase.RAISED(exception=other)
        return Phrase.FAILS_ON_REFERENCE() if key in oracle.log.failures else Phrase.NOT_SHOWN()

    def _without_values(self) -> Iterator[tuple[Remark, Candidate]]:
        root = self._values.tree
        for place, tree in itertools.islice(subtrees(root), 1, 10 * _MOST_PARTS):
            is_unnamed = self._is_key(place) or self._nameable(place) != place
            if is_unnamed or "#" in self._name(place[:1]):
                continue
            for change, smaller in self._smaller(place, tree):
                if new := edited(root, {place: smaller}):
                    yield change, self._values.put(new)

    def _smaller(self, place: Place, tree: Tree) -> Iterator[tuple[Remark, Tree]]:
        name = self._name(place)
        if isinstance(tree, Node):
            shape = shape_of(tree)
            labels = shape.labels(tree, 0)
            for gone in range(min(len(labels), _MOST_PARTS)):
                rest = [n for n in range(len(labels)) if n != gone]
                if part := _part(tree, gone):
                    yield Phrase.WITHOUT(part=self._name(place, part)), shape.select(tree, 0, rest)
        elif isinstance(tree, str) and len(lines := tree.splitlines(keepends=True)) > 1:
            for n, line in enumerate(lines):
                change = Phrase.WITHOUT_LINE(line=_spelled(line), name=name)
                yield change, "".join(lines[:n] + lines[n + 1 :])
        elif identity(blank := emptied(tree)) != identity(tree):
            yield Phrase.WITH_BLANK(name=name, blank=_spelled(blank)), blank

    def _without_steps(self) -> Iterator[tuple[Remark, Candidate]]:
        passes, plan = self._shrunk.passes, self._best.plan
        for step in passes.movable.droppable(plan) if "steps" in passes.target.only else ():
            line, smaller = self._shrunk.listing.line_of(step), passes.movable.without(plan, [step])
            if line and smaller and passes.target.code.hits(step.site):
                change = Phrase.WITHOUT_STEP(place=line.place, code=line.code)
                yield change, self._best.with_plan(smaller)

    def _is_key(self, place: Place) -> bool:
        return node_at(self._values.tree, place[:-1]).kind == "dict" and place[-1] % 2 == 0

    def _is_telling(self, place: Place) -> bool:
        """Returns whether it is a number that matters, unlike one that was lowered to zero."""
        number = at(self._values.tree, place)
        is_plain = isinstance(number, int | float) and 0 < abs(number) < 1e15
        return is_plain and not self._is_key(place)

    def _name(self, place: Place, part: str = "") -> str:
        root = self._values.tree
        name: str = root.details["names"][place[0]]
        steps = (_step_into(node_at(root, place[:n]), place[n]) for n in range(1, len(place)))
        inside = "".join(filter(None, steps)) + part
        if (slot := self._values.slots.get(name)) is None:
            return name + inside
        line = self._shrunk.listing.line_of(slot.step)
        return _spelled(slot.tree) + inside + (f" ({line.place})" if line else "")

    def _assignable(self, place: Place) -> Place:
        """Returns the nearest place that can be assigned to. A literal is replaced as a whole."""
        is_literal = self._values.tree.details["names"][place[0]] in self._values.slots
        return place[:1] if is_literal else self._nameable(place)

    def _nameable(self, place: Place) -> Place:
        """Returns the nearest place around it that Python has an expression for."""
        root = self._values.tree
        for depth in range(1, len(place)):
            if _step_into(node_at(root, place[:depth]), place[depth]) is None:
                return place[:depth]
        return place


def _step_into(node: Node, position: int) -> str | None:
    """Returns the code that leads from a value to one of its children, if there is any."""
    if node.kind == "dict":
        key = _code(node.children[position - 1]) if position % 2 else ""
        return f"[{key}]" if _fits("", key) else None
    if node.kind in ("list", "tuple") or (node.kind == "array" and len(node.details["shape"]) == 1):
        return f"[{position}]"
    if shape_of(node).content(node) == position and node.kind not in ("custom", "graph"):
        return ""
    if node.kind != "call" or node.details.get("aliased"):
        return None
    field = node.details["fields"][position].removeprefix(".")
    return f".{field}" if field.isidentifier() else None


def _part(node: Node, label: int) -> str | None:
    """Returns the name of a part that can be deleted, if it has one."""
    if node.kind == "call":
        return _step_into(node, node.details["fields"].index(node.details["optional"][label]))
    if node.kind in ("frame", "series"):
        return f".iloc[{label}]"
    if node.kind == "array":
        return f"[{label}]"
    if node.kind in ("set", "frozenset"):
        return f"'s member {_spelled(node.children[label])}"
    if node.kind == "folder":
        return f" / {shape_of(node).labels(node, 0)[label]!r}"
    return _step_into(node, 2 * label + 1 if node.kind == "dict" else label)


def _fits(name: str, code: str) -> bool:
    """Returns whether the value can be shown whole, as Python."""
    return 0 < len(code) <= _LONGEST_SPELLING and "#" not in name and not code.startswith("<")


def _assignment(tree: Tree) -> str:
    try:
        return source_of(bundle({"_": tree})).statements["_"]
    except LookupError:  # it refers to a shared value
        return ""


def _code(tree: Tree) -> str:
    """Returns its source if that is one expression, and else nothing."""
    return "" if "\n" in (statement := _assignment(tree)) else statement.removeprefix("_ = ")


def _spelled(tree: Tree) -> str:
    code = _assignment(tree).rpartition("_ = ")[2] or "..."
    return shortened(code.replace("\n", " "), _LONGEST_SPELLING)
