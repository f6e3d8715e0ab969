"""What the mocks hand out that `patch` decorators make for a test, as inputs."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any

import pytest

from ..steps.protection import MOCK_DATA, is_payload
from ..values.inputs import names, resolved, subset
from ..values.intake import drop_unfaithful
from .arguments import Arguments, ArgumentSource
from .candidate import Candidate, Source, Survey
from .source import Context


def name_of_payload(attribute: str, keyword: str) -> str:
    return f"{attribute}_{keyword}"


class Patches(ArgumentSource):
    source = Source.PATCH

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._places: dict[str, tuple[dict[str, Any], str]] = {}
        patchings = getattr(getattr(context.item, "function", None), "patchings", ())
        for patch in patchings if isinstance(patchings, list) else ():
            for keyword in filter(patch.kwargs.__contains__, MOCK_DATA):
                name = name_of_payload(patch.attribute, keyword)
                self._places.setdefault(name, (patch.kwargs, keyword))
        values = {name: given[keyword] for name, (given, keyword) in self._places.items()}
        self._arguments = Arguments(values, context)
        self._sets = [self._arguments]

    def before_survey(self, survey: Survey) -> None:
        self._arguments.intake()  # before the test can change them

    def after_survey(self, survey: Survey) -> None:
        drop_unfaithful(intake := self._arguments.intake(), self._arguments.originals)
        wanted = (n for n in names(intake.inputs) if is_payload(resolved(intake.inputs, n)))
        survey.add(subset(intake.inputs, wanted), self.source)

    @contextlib.contextmanager
    def applied(self, candidate: Candidate, item: pytest.Item) -> Iterator[None]:
        varied = candidate.named(self.source)
        self._hand_out(varied, self._values(candidate) if varied else {})
        try:
            yield
        finally:
            self._hand_out(varied, self._arguments.originals.values)

    def _hand_out(self, varied: list[str], values: Mapping[str, Any]) -> None:
        for name in varied:
            given, keyword = self._places[name]
            given[keyword] = values[name]
