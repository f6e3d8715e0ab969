"""A test's parameters as inputs, whichever decorator, hook or fixture gives them."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

import pytest

from .. import internals
from .arguments import Arguments
from .candidate import Candidate, Source
from .subject import Context, Subject
from .supply import require
from .survey import Survey


class Parameters(Subject):
    source = Source.PARAMETER

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        given = internals.parameters(context.item)
        long_lived = {name for name in given if internals.outlives_the_test(context.item, name)}
        self._arguments = Arguments(given, context.splitters, long_lived)

    def snapshot(self) -> None:
        self._arguments.snapshot(self.context.settings.keep)

    def before_survey(self, survey: Survey) -> None:
        self._arguments.add_to(survey, self.source, self.context.settings.keep)

    def begin_rerun(self, candidate: Candidate) -> None:
        require(candidate.named(self.source), self._arguments.supply.values, self.source)
        self._arguments.begin_rerun()

    def preview(self, candidate: Candidate, values: dict[str, Any]) -> None:
        values |= self._arguments.values(candidate, candidate.named(self.source))

    @contextlib.contextmanager
    def applied(self, candidate: Candidate, item: pytest.Item) -> Iterator[None]:
        values = self._arguments.values(candidate, candidate.named(self.source))
        self.context.live.drop_stale(values)
        internals.set_parameters(item, values)
        yield

    def discard_copies(self) -> None:
        self._arguments.supply.discard_copies()
