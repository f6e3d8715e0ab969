"""Values that exist before the test runs: parameters of every origin, or an @example's."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from ..shapes.inputs import subset
from ..shapes.rebuild import Builder
from ..shapes.shape import Splitter
from .candidate import Candidate, Source
from .held import Held
from .intake import Intake, drop_unfaithful, take_in
from .supply import Supply
from .survey import Survey


class Arguments:
    def __init__(
        self, values: Mapping[str, Any], splitters: Sequence[Splitter], long_lived: Collection[str]
    ) -> None:
        """`long_lived` names the values from which higher-scoped fixtures are built."""
        self.supply = Supply(dict(values), splitters, reused=True)
        self._long_lived = long_lived
        self._held = Held()
        self._intake: Intake | None = None

    def intake(self, keep: Collection[str]) -> Intake:
        if self._intake is None:
            self._intake = take_in(self.supply, keep)
        return self._intake

    def snapshot(self, keep: Collection[str]) -> None:
        self.intake(keep)
        self.supply.lend_everything()

    def add_to(self, survey: Survey, source: Source, keep: Collection[str]) -> None:
        drop_unfaithful(intake := self.intake(keep), self.supply)
        survey.add(intake.inputs, source)
        survey.left_whole |= intake.left_whole

    def begin_rerun(self) -> None:
        self.supply.begin_rerun()
        if not self._long_lived:
            self.supply.discard_copies()

    def values(self, candidate: Candidate, varied: Collection[str]) -> dict[str, Any]:
        """Every value, unmutated: from the candidate if it is varied, else the original."""
        builder = Builder(candidate.inputs, self.supply)
        values = {}
        for name, original in self.supply.values.items():
            if name not in varied:
                values[name] = self.supply.lend(original)
            elif name in self._long_lived:
                values[name] = self._held.get(name, subset(candidate.inputs, [name]), builder.make)
            else:
                values[name] = builder.make(name)
        return values
