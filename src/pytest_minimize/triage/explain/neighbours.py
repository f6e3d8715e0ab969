"""What happens one edit away from the reproduction."""

from __future__ import annotations

import itertools
from collections.abc import Iterator

from ...inputs.candidate import Candidate
from ...policy.constraints import Freedom
from ...policy.values import Values, free_values
from ...report.result import STILL_FAILS, Explanation, Trial
from ...report.text import shortened
from ...search.oracle import Verdict
from ...values.inputs import bundle, edited, entries
from ...values.kinds import shape_of
from ...values.passes.atoms import equal_atoms, subtrees
from ...values.passes.deletion import emptied
from ...values.source import source_of
from ...values.tree import Node, Place, Tree, at, identity, node_at
from ..finding import Finding

_MOST_PARTS = 12
_MOST_NUMBERS = 3
_LONGEST_SPELLING = 40
_INTEGER_STEPS = (-1, 1, -2, 2)
_FLOAT_STEPS = (-0.001, 0.001, -0.1, 0.1, -1.0, 1.0)


class Neighbours:
    def __init__(self, finding: Finding, explanation: Explanation) -> None:
        self._finding, self._explanation = finding, explanation
        self._gate, self._referee = finding.baseline.gate, finding.baseline.referee
        self._best = finding.conclusion.smallest
        target, constraints = finding.strategy.target, finding.strategy.constraints
        is_open = "inputs" in target.only and constraints.freedom not in (
            Freedom.NONE,
            Freedom.STEADY,
        )
        self._values = free_values(target, constraints) if is_open else Values(self._best, (), [])

    def try_without_each_part(self) -> None:
        changes = itertools.chain(self._without_values(), self._without_steps())
        for change, candidate in itertools.islice(changes, _MOST_PARTS):
            if outcome := self._outcome(candidate):
                self._explanation.essential.append(Trial(change, outcome))

    def find_passing_numbers(self) -> None:
        root = self._values.tree
        groups = (g for g in equal_atoms(root, int, float) if self._is_telling(g[0]))
        for places in itertools.islice(groups, _MOST_NUMBERS):
            number = at(root, places[0])
            assert isinstance(number, int | float)
            for step in _INTEGER_STEPS if isinstance(number, int) else _FLOAT_STEPS:
                tree = edited(root, dict.fromkeys(places, near := round(number + step, 6)))
                if tree and self._outcome(self._values.put(tree)) == "passes":
                    name = self._name(places[0])
                    is_named = name[0].isalpha() or name[0] == "_"
                    change = f"{name} = {near!r}" if is_named else f"{near!r} in place of {name}"
                    self._explanation.nearest_passing.append(change)
                    break

    def nearest_passing(self, most: int) -> list[Candidate]:
        """Of those that passed lately, the few that are most like the reproduction in size."""
        passing = {each.key: each for each in self._referee.lately_passing}.values()
        nearest = sorted(passing, key=lambda each: abs(each.size - self._best.size))
        return list(map(self._referee.completed, nearest[:most]))

    def put_back(self) -> None:
        """What was removed should not matter to what is left."""
        lineage = self._gate.lineage
        if (surrounded := self._amid_the_removed()) is not None:
            change, candidate = "with the removed elements put back", surrounded
        elif len(lineage) > 2:
            change, candidate = (
                "with some of the removed parts put back",
                lineage[len(lineage) // 2],
            )
        else:
            return
        if outcome := self._outcome(candidate, again=True):
            self._explanation.put_back = Trial(change, outcome)

    def _outcome(self, candidate: Candidate, *, again: bool = False) -> str | None:
        """None if it could not be run, or gave no clear answer."""
        ledger = self._gate.ledger
        if again or ledger.verdict(candidate) is None:
            ledger.run(candidate)
        verdict, answers = ledger.verdict(candidate), ledger.answers(candidate)
        if verdict is not Verdict.DOES_NOT:
            return STILL_FAILS if verdict is Verdict.REPRODUCES else None
        if all(answer.passed for answer in answers):
            self._referee.lately_passing.append(candidate)
            return "passes"
        key = self._referee.completed(candidate).key
        if other := self._referee.here.other_failures.get(key):
            return f"fails in another way ({other})"
        is_same = key in self._referee.here.failures
        return "also fails on the reference" if is_same else "does not show this failure"

    def _without_values(self) -> Iterator[tuple[str, Candidate]]:
        root = self._values.tree
        for place, tree in itertools.islice(subtrees(root), 1, 10 * _MOST_PARTS):
            if self._is_key(place):
                continue
            for change, smaller in self._smaller(self._name(place), tree):
                if new := edited(root, {place: smaller}):
                    yield change, self._values.put(new)

    def _smaller(self, name: str, tree: Tree) -> Iterator[tuple[str, Tree]]:
        if isinstance(tree, Node):
            shape = shape_of(tree)
            labels = shape.labels(tree, 0)
            for gone in range(min(len(labels), _MOST_PARTS)):
                rest = [n for n in range(len(labels)) if n != gone]
                yield f"without {name}{_step_into(tree, gone)}", shape.select(tree, 0, rest)
        elif isinstance(tree, str) and len(lines := tree.splitlines(keepends=True)) > 1:
            for n, line in enumerate(lines):
                yield (
                    f"without line {_spelled(line)} of {name}",
                    "".join(lines[:n] + lines[n + 1 :]),
                )
        elif identity(blank := emptied(tree)) != identity(tree):
            yield f"with {name} = {_spelled(blank)}", blank

    def _without_steps(self) -> Iterator[tuple[str, Candidate]]:
        finding, plan = self._finding, self._best.plan
        for step in (
            finding.strategy.movable.droppable(plan)
            if "steps" in finding.strategy.target.only
            else []
        ):
            line = finding.listing.line_of(step)
            smaller = finding.strategy.movable.without(plan, [step])
            if line and smaller and finding.code.hits(step.site):
                code = shortened(line.code, 2 * _LONGEST_SPELLING)
                yield f"without {line.place}: {code}", self._best.with_plan(smaller)

    def _amid_the_removed(self) -> Candidate | None:
        """The result's elements in the places that they had, among those that went."""
        lineage = [entries(candidate.inputs) for candidate in self._gate.lineage]
        trees = entries(self._best.inputs)
        for name in self._best.changed_from(self._gate.original):
            whole, left = lineage[0][name], trees[name]
            if not (isinstance(whole, Node) and isinstance(left, Node)) or whole.kind not in (
                "list",
                "tuple",
            ):
                continue
            versions = (each[name] for each in lineage)
            picked = next(
                (v for v in versions if len(getattr(v, "children", ())) == len(left.children)), None
            )
            if (
                isinstance(picked, Node)
                and left.kind == whole.kind
                and picked != whole
                and len(whole.children) < 100_000
            ):
                pairs = list(zip(picked.children, left.children, strict=True))[::-1]
                children = [
                    pairs.pop()[1] if pairs and identity(child) == identity(pairs[-1][0]) else child
                    for child in whole.children
                ]
                if not pairs and len(lineage[0]) == len(self._best.names):
                    return self._best.with_inputs(
                        bundle(trees | {name: whole.with_children(children)})
                    )
        return None

    def _is_key(self, place: Place) -> bool:
        return node_at(self._values.tree, place[:-1]).kind == "dict" and place[-1] % 2 == 0

    def _is_telling(self, place: Place) -> bool:
        """Not a number that was lowered to zero because it does not matter."""
        number = at(self._values.tree, place)
        return (
            isinstance(number, int | float) and 0 < abs(number) < 1e15 and not self._is_key(place)
        )

    def _name(self, place: Place) -> str:
        root = self._values.tree
        name: str = root.details["names"][place[0]]
        if slot := self._values.slots.get(name):
            line = self._finding.listing.line_of(slot.step)
            name = f"{_spelled(slot.tree)} ({line.place})" if line else _spelled(slot.tree)
        for depth, position in enumerate(place[1:], start=1):
            node = node_at(root, place[:depth])
            if shape_of(node).content(node) is None:
                name += _step_into(node, position // 2 if node.kind == "dict" else position)
        return name


def _step_into(node: Node, position: int) -> str:
    if node.kind == "dict":
        return f"[{_spelled(node.children[2 * position])}]"
    fields = node.details.get("fields", ())
    return (
        f".{fields[position]}" if position < len(fields) and fields[position] else f"[{position}]"
    )


def _spelled(tree: Tree) -> str:
    try:
        code = source_of(bundle({"_": tree})).statements["_"].rpartition("_ = ")[2]
    except LookupError:  # it refers to a shared value
        code = "..."
    return shortened(" ".join(code.split("\n")), _LONGEST_SPELLING)
