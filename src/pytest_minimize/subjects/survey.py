"""What one run of the unchanged test shows it to be made of."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

from ..shapes.inputs import bundle, entries, names
from ..shapes.tree import Node
from ..steps.facts import Facts
from .candidate import Candidate, Source


@dataclass
class Survey:
    original: Candidate
    left_whole: dict[str, str] = field(default_factory=dict)  # the reason, by name
    facts: Facts = field(default_factory=Facts)
    examples: int = 0
    has_rule: bool = False
    portable: bool = True  # no value can be tied to the runner that it was seen in

    def add(self, inputs: Node, source: Source) -> None:
        self.original = replace(
            self.original,
            inputs=bundle(entries(self.original.inputs) | entries(inputs)),
            sources={**self.original.sources, **dict.fromkeys(names(inputs), source)},
        )
