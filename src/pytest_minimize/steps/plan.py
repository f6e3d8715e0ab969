"""The steps of a candidate, as immutable plain data that points into the test's source."""

from __future__ import annotations

import enum
import functools
import hashlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple, TypeAlias

from ..values.tree import Node, Tree

Block: TypeAlias = "tuple[Step, ...]"


class Site(NamedTuple):
    """A statement as it is written."""

    function: str  # the function: its file, relative to pytest's root, then `::` and its name
    number: int  # in the order of the source, inner statements included


class Form(enum.StrEnum):
    WRITTEN = "written"
    PART = "part"  # only one of its expressions is evaluated
    FLAT = "flat"  # a branch, `with` or `try`, of which only the inner steps are left
    TURN = "turn"  # one turn of a loop; its one literal is what the loop's variable holds
    INLINED = "inlined"  # a call, with the helper's steps as its block
    VALUELESS = "valueless"  # a `return` or `yield` that hands nothing on
    UNCHECKED = "unchecked"  # an asserting call, whose AssertionError is let go
    PROBING = "probing"  # a comparison that only shows its actual operand


class Expected(NamedTuple):
    """Takes the place of one operand of a comparison."""

    side: int
    value: Node  # inputs, with one named "value"


@dataclass(frozen=True, eq=False)
class Step:
    """Compared by identity, since unrolling and inlining make several steps of one site."""

    site: Site
    blocks: tuple[Block, ...] = ()
    literals: tuple[Tree, ...] = ()
    form: Form = Form.WRITTEN
    part: int | None = None  # an expression's number; for PROBING, the actual operand's side
    omitted: tuple[int, ...] = ()  # the numbers of list elements and keyword arguments
    turns: tuple[int, ...] | None = None  # of a loop; None for all
    helper: str | None = None
    expected: Expected | None = None
    computed: tuple[int, ...] = ()  # the expressions whose values stand last among its literals
    recorded: tuple[int, ...] = ()  # ... or are to be noted in this rerun

    @property
    def computed_slots(self) -> range:
        return range(len(self.literals) - len(self.computed), len(self.literals))

    @functools.cached_property
    def digest(self) -> bytes:
        values: list[object] = [v.digest if isinstance(v, Node) else (v,) for v in self.literals]
        expected = self.expected and (self.expected.side, self.expected.value.digest)
        shape = (self.form, self.part, self.omitted, self.turns, self.helper, expected)
        values += (self.computed, self.recorded)
        return _digest((*self.site, values, shape, [digest_of(b) for b in self.blocks]))


def _digest(content: object) -> bytes:
    return hashlib.blake2b(ascii(content).encode(), digest_size=16).digest()


def digest_of(block: Block) -> bytes:
    return hashlib.blake2b(b"".join([step.digest for step in block]), digest_size=16).digest()


def walk(block: Block) -> Iterator[Step]:
    for step in block:
        yield step
        for inner in step.blocks:
            yield from walk(inner)


Change: TypeAlias = Callable[[Step], Block]


def rewritten(block: Block, change: Change) -> Block:
    """Puts in each step's place what `change` gives, and then visits the blocks of that."""
    steps = []
    for step in (new for old in block for new in change(old)):
        inner = tuple(rewritten(own, change) for own in step.blocks)
        steps.append(step if inner == step.blocks else replace(step, blocks=inner))
    return tuple(steps)


def fresh_copy(block: Block) -> Block:
    """Returns equal steps that can be edited apart from these."""
    return rewritten(block, lambda step: (replace(step),))


@dataclass(frozen=True, eq=False)
class Plan:
    """A function that is not listed runs as it is written."""

    functions: Mapping[str, Block] = field(default_factory=dict)
    dropped: frozenset[str] = frozenset()  # fixtures
    # The higher-scoped fixtures that ran each function, and have to run again when it changes.
    lasting: Mapping[str, tuple[str, ...]] = field(default_factory=dict)

    @functools.cached_property
    def key(self) -> bytes:
        return _digest(([digest_of(b) for b in self.functions.values()], sorted(self.dropped)))

    @functools.cached_property
    def steps(self) -> list[Step]:
        return [step for block in self.functions.values() for step in walk(block)]

    @functools.cached_property
    def literals(self) -> Node:
        return Node("tuple", (literal for step in self.steps for literal in step.literals))

    def __reduce__(self) -> tuple[object, ...]:
        return Plan, (self.functions, self.dropped, self.lasting)

    def mapped(self, change: Change) -> Plan:
        functions = {key: rewritten(block, change) for key, block in self.functions.items()}
        return replace(self, functions=functions)

    def edited(self, new: Mapping[Step, Block]) -> Plan:
        return self.mapped(lambda step: new.get(step, (step,)))
