"""What the mocks hand out that `patch` decorators make for a test, as inputs."""

from __future__ import annotations

import contextlib
from collections.abc import Collection, Iterator
from typing import Any

import pytest

from ..steps.protection import MOCK_DATA, is_payload
from ..values.inputs import names, resolved, subset
from ..values.originals import require
from .arguments import Arguments
from .candidate import Candidate, Source, Survey
from .source import Context, InputSource


def name_of_payload(attribute: str, keyword: str) -> str:
    return f"{attribute}_{keyword}"


class Patches(InputSource):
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
        self._arguments = Arguments(values, context.splitters, ())

    def names(self) -> Collection[str]:
        return self._places

    def snapshot(self) -> None:
        self._arguments.snapshot(self.context.settings.keep)

    def after_survey(self, survey: Survey) -> None:
        own = Survey(survey.original.only([]))
        self._arguments.add_to(own, self.source, self.context.settings.keep)
        inputs = own.original.inputs
        wanted = (name for name in names(inputs) if is_payload(resolved(inputs, name)))
        survey.add(subset(inputs, wanted), self.source)

    def before_survey(self, survey: Survey) -> None:
        self._arguments.intake(self.context.settings.keep)  # before the test can change them

    def begin_rerun(self, candidate: Candidate) -> None:
        require(candidate.named(self.source), self._places, self.source)
        self._arguments.begin_rerun()

    def preview(self, candidate: Candidate, values: dict[str, Any]) -> None:
        values |= self._arguments.values(candidate, candidate.named(self.source))

    @contextlib.contextmanager
    def applied(self, candidate: Candidate, item: pytest.Item) -> Iterator[None]:
        varied = candidate.named(self.source)
        values = self._arguments.values(candidate, varied) if varied else {}
        try:
            self._hand_out({name: values[name] for name in varied})
            yield
        finally:
            self._hand_out({name: self._arguments.originals.values[name] for name in varied})

    def discard_copies(self) -> None:
        self._arguments.originals.discard_copies()

    def _hand_out(self, values: dict[str, Any]) -> None:
        for name, value in values.items():
            given, keyword = self._places[name]
            given[keyword] = value
