"""What happens before the victim, as immutable plain data."""

from __future__ import annotations

import functools
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeAlias

from ...inputs.candidate import Candidate

Part: TypeAlias = Path | int  # a file that is only imported, or a test's position in the history
_PART_SIZE = 1000


@dataclass(frozen=True)
class Order:
    parts: tuple[Part, ...] = ()
    variants: Mapping[int, Candidate] = field(default_factory=dict)  # of the tests that are edited

    @functools.cached_property
    def key(self) -> Hashable:
        return self.parts, tuple((test, variant.key) for test, variant in self.variants.items())

    @property
    def size(self) -> int:
        return _PART_SIZE * len(self.parts) + sum(each.size for each in self.variants.values())

    @functools.cached_property
    def tests(self) -> list[int]:
        return [part for part in self.parts if isinstance(part, int)]

    def simpler_than(self, other: Order) -> bool:
        if self.parts != other.parts:
            return (len(self.parts), len(self.tests)) < (len(other.parts), len(other.tests))
        if self.variants.keys() != other.variants.keys():  # a test that is open to edits
            return self.variants.keys() > other.variants.keys()
        changed = [n for n, variant in self.variants.items() if variant is not other.variants[n]]
        return len(changed) == 1 and self.variants[changed[0]].simpler_than(
            other.variants[changed[0]]
        )

    def with_parts(self, parts: Iterable[Part]) -> Order:
        kept = tuple(parts)
        return Order(kept, {test: each for test, each in self.variants.items() if test in kept})

    def without(self, *gone: Part) -> Order:
        return self.with_parts(part for part in self.parts if part not in gone)

    def with_variant(self, test: int, variant: Candidate) -> Order:
        return replace(self, variants={**self.variants, test: variant})


ALONE = Order()
