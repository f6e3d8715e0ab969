"""One variant of a test as immutable plain data, and the survey that gives the first."""

from __future__ import annotations

import enum
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace

from ..remarks import Remark
from ..steps.code import Facts
from ..steps.plan import Plan
from ..values.inputs import bundle, entries, names, subset
from ..values.tree import Node, identity, simpler, size

_STEP_SIZE = 20


class Source(enum.StrEnum):
    PARAMETER = "parameter"
    FIXTURE = "fixture"
    EXAMPLE = "example"  # an argument of a Hypothesis @example
    CONSTANT = "constant"  # of a module of test code
    FILE = "file"  # or folder of the project, that is read while the test runs
    PATCH = "patch"  # what a mock hands out, as a decorator of the test says


@dataclass(frozen=True)
class Candidate:
    """An input that is not listed here reaches the test as it always did."""

    inputs: Node
    sources: Mapping[str, Source]
    example: int | None = None  # which @example is run, in Hypothesis' order
    plan: Plan = field(default_factory=Plan)
    edits: int = 0  # of the plan. They go one way and end, so more of them is simpler

    @property
    def key(self) -> bytes:
        return self.inputs.digest + self.plan.key

    @property
    def size(self) -> int:
        """An estimate, for comparing. What is reported is counted from the rendered steps."""
        return size(self.plan.literals) + _STEP_SIZE * len(self.plan.steps) + self.size_of_inputs

    @property
    def size_of_inputs(self) -> int:
        return sum(size(tree) for tree in self.inputs.children if tree is not None)

    @property
    def values(self) -> Node:
        """The inputs, and the literals of the steps."""
        return Node("tuple", (self.inputs, self.plan.literals))

    @property
    def names(self) -> list[str]:
        return names(self.inputs)

    def simpler_than(self, other: Candidate) -> bool:
        if self.edits != other.edits:
            return self.edits > other.edits and self.key != other.key
        return simpler(self.values, other.values)

    def with_inputs(self, inputs: Node) -> Candidate:
        return replace(self, inputs=inputs)

    def with_plan(self, plan: Plan) -> Candidate:
        return replace(self, plan=plan, edits=self.edits + 1)

    def only(self, wanted: list[str]) -> Candidate:
        sources = {name: self.sources[name] for name in wanted}
        return replace(self, inputs=subset(self.inputs, wanted), sources=sources)

    @property
    def arguments(self) -> list[str]:
        """The inputs that exist before the test runs, so that a survey runs their very trees."""
        return self.named(Source.PARAMETER, Source.EXAMPLE)

    @property
    def results(self) -> list[str]:
        """The inputs that take the place of what a function of the test code hands on."""
        return self.named(Source.FIXTURE)

    @property
    def in_the_code(self) -> list[str]:
        """The inputs that stand in the source like literals, and are shown only if they change."""
        return self.named(Source.CONSTANT)

    @property
    def files(self) -> list[str]:
        return self.named(Source.FILE)

    def changed_from(self, original: Candidate) -> tuple[str, ...]:
        before, now = entries(original.inputs), entries(self.inputs)
        return tuple(n for n in self.names if identity(now[n]) != identity(before.get(n)))

    def named(self, *sources: Source) -> list[str]:
        return [name for name in self.names if self.sources[name] in sources]


@dataclass
class Survey:
    original: Candidate
    left_whole: dict[str, Remark | str] = field(default_factory=dict)  # the reason, by name
    sizes: dict[str, int] = field(default_factory=dict)  # of those, in characters
    facts: Facts = field(default_factory=Facts)
    own: set[str] = field(default_factory=set)  # the inputs that no other test can share
    # Paths, and the functions of native libraries that may have got each.
    handed: Mapping[str, Collection[tuple[str, str]]] = field(default_factory=dict)
    examples: int = 0
    has_rule: bool = False
    portable: bool = True  # no value can be tied to the runner that it was seen in

    def add(self, inputs: Node, source: Source) -> None:
        self.original = replace(
            self.original,
            inputs=bundle(entries(self.original.inputs) | entries(inputs)),
            sources={**self.original.sources, **dict.fromkeys(names(inputs), source)},
        )
