"""Which change explains which failures. It runs nothing."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Generic, Protocol, TypeVar


class Undoable(Protocol):
    @property
    def parts(self) -> frozenset[Hashable]: ...


Test = TypeVar("Test", bound=Hashable)
U = TypeVar("U", bound=Undoable)


@dataclass(eq=False)
class Explained(Generic[Test, U]):
    """One cause: a change, and the tests that it stands for."""

    cure: U
    tests: dict[Test, U] = field(default_factory=dict)  # each with a change that cures it


class Causes(Generic[Test, U]):
    def __init__(self) -> None:
        self.all: list[Explained[Test, U]] = []

    def of(self, test: Test) -> Explained[Test, U] | None:
        return next((cause for cause in self.all if test in cause.tests), None)

    def add(self, cure: U, cured: Collection[Test]) -> Explained[Test, U] | None:
        """Returns the cause, if it is a new one. A change that contains another is none."""
        new = [test for test in cured if not self.of(test)]
        inside = next((cause for cause in self.all if cause.cure.parts <= cure.parts), None)
        if inside or not new:
            if inside:
                inside.tests |= dict.fromkeys(new, cure)
            return None
        # An earlier change may have been only a way around this one.
        covered = [cause for cause in self.all if cause.tests.keys() <= set(cured)]
        self.all = [cause for cause in self.all if cause not in covered]
        tests = [*new, *(test for cause in covered for test in cause.tests)]
        self.all.append(cause := Explained(cure, dict.fromkeys(tests, cure)))
        return cause


def separate_needs(
    parts: Iterable[Hashable], passing_without: Mapping[Hashable, Collection[Test]]
) -> dict[Test, frozenset[Hashable]]:
    """Returns the parts of a change that each test needs, if they show it to be several changes.

    That takes two tests which have no needed part in common.
    """
    parts, tests = frozenset(parts), dict.fromkeys(t for ts in passing_without.values() for t in ts)
    needs = {t: frozenset(p for p in parts if t not in passing_without.get(p, ())) for t in tests}
    kinds = set(filter(None, needs.values()))
    apart = {one for one in kinds for other in kinds if one.isdisjoint(other)}
    return {test: need for test, need in needs.items() if need in apart}
