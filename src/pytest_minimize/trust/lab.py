"""What judging a failure needs from the reruns."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from ..inputs.candidate import Candidate
from ..observe.operands import Seen
from ..search.gate import Gate
from ..steps.code import TestCode
from ..steps.movable import Dependencies
from ..steps.plan import Site
from ..values.tree import Node


class Reruns(Protocol):
    has_reference: bool
    # For a candidate whose comparison is PROBING: the expected value, given the actual one.
    expected_for: Callable[[Node, Node | None], Node | None]
    passed_with_data: bool  # a candidate passed whose inputs were not all empty

    @property
    def last_passing(self) -> Candidate | None: ...

    def observe(self, candidate: Candidate, comparison: Site) -> Seen: ...

    def failed_in_other_words(self) -> bool:
        """A candidate raised the same exception in the same place, with another message."""

    def failed_in_other_places(self) -> bool:
        """A candidate raised the same exception somewhere else."""


@dataclass(frozen=True)
class Lab:
    gate: Gate[Candidate]
    reruns: Reruns
    code: TestCode
    dependencies: Dependencies
