"""One variant of a test, as immutable plain data."""

from __future__ import annotations

import enum
from collections.abc import Mapping
from dataclasses import dataclass, replace

from ..shapes.inputs import entries, names, subset
from ..shapes.tree import Node, identity, simpler, size


class Source(enum.StrEnum):
    PARAMETER = "parameter"
    FIXTURE = "fixture"
    EXAMPLE = "example"  # an argument of a Hypothesis @example


@dataclass(frozen=True)
class Candidate:
    """An input that is not listed here reaches the test as it always did."""

    inputs: Node
    sources: Mapping[str, Source]
    example: int | None = None  # which @example is run, in Hypothesis' order

    @property
    def key(self) -> bytes:
        return self.inputs.digest

    @property
    def size(self) -> int:
        return sum(size(tree) for tree in self.inputs.children if tree is not None)

    @property
    def names(self) -> list[str]:
        return names(self.inputs)

    def simpler_than(self, other: Candidate) -> bool:
        return simpler(self.inputs, other.inputs)

    def with_inputs(self, inputs: Node) -> Candidate:
        return replace(self, inputs=inputs)

    def only(self, wanted: list[str]) -> Candidate:
        sources = {name: self.sources[name] for name in wanted}
        return replace(self, inputs=subset(self.inputs, wanted), sources=sources)

    def changed_from(self, original: Candidate) -> tuple[str, ...]:
        before, now = entries(original.inputs), entries(self.inputs)
        return tuple(n for n in self.names if identity(now[n]) != identity(before.get(n)))

    def named(self, source: Source) -> list[str]:
        return [name for name in self.names if self.sources[name] is source]
