"""Telling a property from a fixed expectation, by what its operands do as the inputs change."""

from __future__ import annotations

import ast
import itertools
from collections import defaultdict
from collections.abc import Collection, Iterator

from ..observe.operands import Seen
from ..steps import syntax
from ..steps.code import TestCode
from ..steps.effects import Owner, seen_call
from ..steps.function import Function
from ..steps.inlining import bindings
from ..steps.literals import is_literal
from ..steps.plan import Site
from ..steps.syntax import Comparison, comparison_in, is_assertion, names_in
from ..values.inputs import edited, entries, names
from ..values.kinds import shape_of
from ..values.passes.deletion import all_emptied, emptied
from ..values.tree import Node, Place, Tree, at, identity, nodes, size
from .constraints import Expectation, ExpectationKind, Target
from .slicing import own_names
from .values import Values

_MOST_UNITS = 10
_MOST_FIELDS = 8
_DEEPEST_DEFINITION = 3
_ROUNDS = 4  # a loop can carry a value back up


def is_opaque(operand: Node | None) -> bool:
    """Returns whether only its repr is known. A snapshot's changes with what it is compared to."""
    return operand is not None and getattr(operand.children[0], "kind", "") == "opaque"


def halves(tree: Tree) -> Iterator[Tree]:
    if isinstance(tree, str | bytes):
        lines = tree.splitlines(keepends=True)
        cut = sum(map(len, lines[: len(lines) // 2])) or len(tree) // 2
        yield from (tree[:cut], tree[cut:]) if cut else ()
    elif isinstance(tree, int | float) and not isinstance(tree, bool):
        yield from [type(tree)(tree // 2)] if abs(tree) > 1 and tree - tree == 0 else ()
    elif isinstance(tree, Node):
        shape = shape_of(tree)
        if (position := shape.content(tree)) is not None:
            before, after = tree.children[:position], tree.children[position + 1 :]
            for half in halves(tree.children[position]):
                yield tree.with_children([*before, half, *after])
        elif (count := len(shape.labels(tree, 0))) > 1:
            yield shape.select(tree, 0, range(count // 2))
            yield shape.select(tree, 0, range(count // 2, count))


def variants(root: Node, place: Place) -> Iterator[Node]:
    """Yields the inputs with a smaller value in one place."""
    tree = at(root, place)
    for smaller in itertools.chain(halves(tree), [emptied(tree)]):
        if identity(smaller) != identity(tree) and (variant := edited(root, {place: smaller})):
            yield variant


def _fields(root: Node, place: Place) -> list[Place]:
    """Returns the places of a record's parts, which may be an input and its expected result."""
    tree = at(root, place)
    while isinstance(tree, Node) and tree.kind == "list" and len(tree.children) == 1:
        tree, place = tree.children[0], (*place, 0)
    if not isinstance(tree, Node) or tree.kind not in ("dict", "tuple", "list", "call", "folder"):
        return []
    count = len(tree.children)
    positions = range(1, count, 2) if tree.kind == "dict" else range(count)
    return [(*place, n) for n in positions] if 1 < len(positions) <= _MOST_FIELDS else []


class Assessor:
    def __init__(self, target: Target, site: Site, values: Values) -> None:
        self._target, self._site, self._values = target, site, values
        self._function = target.code.functions[site.function]
        self._statement = target.code.statement(site)
        literals = {id(slot.written(target.code)): name for name, slot in values.slots.items()}
        self._flow = Flow(target.code, target.gate.best.names, literals)

    def assess(self) -> Expectation:
        atomic = self._function.atomic
        comparison = None if atomic else comparison_in(self._statement)
        found = Expectation(ExpectationKind.FIXED, comparison)
        if not atomic and self._cannot_pass():
            return Expectation(ExpectationKind.PROPERTY)
        if comparison:
            found.seen = self._target.reruns.operands(self._target.gate.best, self._site)
            left, right = map(self._flow.reaching, comparison[:2])
            found.shared = set() if self._flow.are_columns(*comparison[:2]) else left & right
            sides = self._what_moves_each_side(found.seen)
            if (
                sides is None
                or (found.shared and not all(sides))
                or (not any(sides) and self._is_invariant(comparison))
            ):
                found.kind = ExpectationKind.PROPERTY
                return found
            side = self._expected_side(comparison, found.seen)
            found.side, found.is_side_known = 1 if side is None else side, side is not None
            found.holders = sides[found.side] or (left, right)[found.side] - found.shared
            if not comparison.is_equality and not sides[1 - found.side]:
                found.holders = set()  # as in `secret() not in rows`, where rows is the input
            if found.holders:
                return found
        if not atomic and self._holds_for_other_inputs():
            found.kind = ExpectationKind.GENERAL
        return found

    def _what_moves_each_side(self, seen: Seen) -> tuple[set[str], set[str]] | None:
        """Returns the inputs that move each operand, or None if one moves both."""
        sides: tuple[set[str], set[str]] = set(), set()
        root = self._values.tree
        inputs = sorted(names(root), key=lambda name: -size(entries(root)[name]))
        if not inputs or self._target.reruns.operands(self._target.gate.best, self._site) != seen:
            return sides  # they move by themselves, as times do
        places = {name: (list(entries(root)).index(name),) for name in inputs[:_MOST_UNITS]}
        fields = [(name, field) for name, place in places.items() for field in _fields(root, place)]
        for units in (fields[:_MOST_UNITS], list(places.items())):
            if all(sides):
                break
            for name, place in units:
                moved = self._moved(root, place, seen)
                if all(moved):
                    return None
                for side in itertools.compress(sides, moved):
                    side.add(name)
        return sides

    def _moved(self, root: Node, place: Place, seen: Seen) -> list[bool]:
        moved = [False, False]
        for variant in variants(root, place):
            now = self._target.reruns.operands(self._values.put(variant), self._site)
            # In another turn of a loop, both sides differ for no reason of ours.
            if all(now.sides) and now.sides != seen.sides and now.times == seen.times:
                pairs = zip(now.sides, seen.sides, strict=True)
                moved = [new != old and not is_opaque(old) for new, old in pairs]
                break
        return moved

    def _cannot_pass(self) -> bool:
        """Returns whether it is a bare `raise` or `assert False`, which nothing decides on."""
        code = self._target.code
        is_decided = len(code.around(code.failing)) > len(code.failing)
        earlier = self._function.statements[: self._site.number]
        is_decided |= any(isinstance(each, ast.Return) for each in earlier)
        is_false = isinstance(self._statement, ast.Assert) and is_literal(self._statement.test)
        return not is_decided and (is_false or isinstance(self._statement, ast.Raise))

    def _is_invariant(self, comparison: Comparison) -> bool:
        """Returns whether it compares two views of one object, as s.total() == sum(s.sizes())."""
        function = self._function
        imports = (s for s in function.statements if isinstance(s, ast.Import | ast.ImportFrom))
        own = own_names(function).difference(self._target.gate.best.names, names_in(imports).binds)
        left, right = (names_in([operand]).reads for operand in comparison[:2])
        return any((name in own or "." in name) and name != "self" for name in left & right)

    def _expected_side(self, comparison: Comparison, seen: Seen) -> int | None:
        """Returns the side that does not come from the code under test, or None if both seem to."""
        stored = {identity(c) for n in nodes(self._target.gate.best.values) for c in n.children}

        def likelihood(side: int) -> tuple[int, ...]:
            operand, value = comparison[:2][side], seen.sides[side]
            is_stored = value is not None and identity(value.children[0]) in stored
            is_apart = not self._flow.reaching(operand)
            return is_literal(operand), -self._computed_by(operand), is_stored, is_apart

        left, right = likelihood(0), likelihood(1)
        return None if left == right else int(right > left)

    def _computed_by(self, node: ast.AST, depth: int = 0) -> Owner:
        """Returns the highest code that had a hand in it, other than by making an object."""
        calls = filter(None, map(seen_call, ast.walk(node)))
        owners = [call.reach for call in calls if not call.makes_an_object]
        read = names_in([node]).reads
        makers = (s for s in self._function.statements if isinstance(s, ast.Assign | ast.With))
        for maker in makers if depth < _DEEPEST_DEFINITION else ():
            if names_in([maker]).binds & read:
                owners.append(self._computed_by(maker, depth + 1))
        return max([Owner.STANDARD, *owners])

    def _holds_for_other_inputs(self) -> bool:
        gate, tree = self._target.gate, self._values.tree
        empty = self._values.put(all_emptied(tree))
        is_other = empty.key != gate.best.key
        # A fresh process shows whether it is leaked state that makes it fail.
        return is_other and not gate.reproduces_afresh(empty) and gate.passes(empty)


class Flow:
    """A name means the same in every function, which can only find too much."""

    def __init__(
        self,
        code: TestCode,
        inputs: Collection[str],
        literals: dict[int, str],
        cut: Collection[ast.AST] = (),
    ) -> None:
        """`literals` names the inputs that are written in place, by the id of their node.

        Nothing flows out of the expressions in `cut`.
        """
        self._code, self._inputs, self._literals = code, inputs, literals
        self._reaching: defaultdict[str, set[str]] = defaultdict(set, {n: {n} for n in inputs})
        self._reaching["request"] = set(inputs)
        edges = [edge for edge in _edges(code) if edge[1] not in cut]
        for _ in range(_ROUNDS):
            for fixture in (fixture for fixture in code.facts.fixtures if fixture.is_own):
                self._reaching[fixture.name].update(*(self._reaching[n] for n in fixture.requests))
            for targets, source in edges:
                reaching = self.reaching(source)
                for target in targets - {"self"}:
                    self._reaching[target] |= reaching

    def reaching(self, node: ast.AST) -> set[str]:
        written = {self._literals[id(n)] for n in ast.walk(node) if id(n) in self._literals}
        return written.union(*(self._reaching[name] for name in names_in([node]).reads))

    def are_columns(self, left: ast.expr, right: ast.expr) -> bool:
        """Returns whether they share a table only in that each gets its own part of a row."""
        every = (s for function in _functions(self._code) for s in function.statements)
        loops = [s for s in every if isinstance(s, ast.For) and isinstance(s.target, ast.Tuple)]
        if not (columns := names_in(loop.target for loop in loops).binds):
            return False
        tables = [loop.iter for loop in loops]
        apart = Flow(self._code, {*self._inputs, *columns}, self._literals, tables)
        one, other = apart.reaching(left), apart.reaching(right)
        rows = set[str]().union(*map(self.reaching, tables))
        return bool(one & columns and other & columns) and not (one & other or (one | other) & rows)


def _functions(code: TestCode) -> list[Function]:
    """Inside a comparing function, the two sides meet, and that says nothing of the test."""
    return [function for key, function in code.functions.items() if key not in code.facts.tools]


def _edges(code: TestCode) -> Iterator[tuple[set[str], ast.AST]]:
    helpers = {s.name: s for s in _functions(code) if code.is_helper(s.key)}
    for function in _functions(code):
        own = own_names(function)
        for statement in function.statements:
            value = getattr(statement, "value", None)
            if isinstance(statement, ast.For | ast.AsyncFor):
                yield names_in([statement.target]).binds, statement.iter
            elif isinstance(statement, syntax.With):
                yield from ((names_in([item]).binds, item.context_expr) for item in statement.items)
            elif isinstance(statement, ast.Return) or syntax.yields(statement):
                yield {function.name}, statement
            elif value is not None and not is_assertion(statement):
                names = names_in([statement])
                # As in cart.add(item), or save(rows, path).
                touched = {name for name in names.reads if name in own or "." in name}
                yield names.binds or touched, statement
            if helper := helpers.get(syntax.callee(value or statement)):
                given = bindings(statement, helper) or {}
                yield from (({name}, argument) for name, argument in given.items())
