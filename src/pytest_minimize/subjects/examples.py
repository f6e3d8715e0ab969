"""The arguments of a Hypothesis @example as inputs. Hypothesis is imported only by the tests."""

from __future__ import annotations

import contextlib
import copy
import inspect
import sys
from collections.abc import Collection, Iterator
from typing import Any

import pytest

from .arguments import Arguments
from .candidate import Candidate, Source
from .subject import Context, Subject
from .supply import Missing, require
from .survey import Survey

_SETTINGS = "_hypothesis_internal_use_settings"
_EXAMPLES = "hypothesis_explicit_examples"


def is_hypothesis_test(item: pytest.Item) -> bool:
    return getattr(getattr(item, "obj", None), "is_hypothesis_test", False) is True


class Examples:
    def __init__(self, item: pytest.Item) -> None:
        self._test: Any = getattr(item, "function", None)
        examples = getattr(self._test, _EXAMPLES, ()) if is_hypothesis_test(item) else ()
        self._examples = [example for example in reversed(examples) if example.raises is None]

    def __len__(self) -> int:
        return len(self._examples)

    def arguments(self, number: int) -> dict[str, Any]:
        example = self._examples[number]
        if not example.args:
            return dict(example.kwargs)
        names = list(inspect.signature(self._test.hypothesis.inner_test).parameters)
        return dict(zip(names[-len(example.args) :], example.args, strict=True))

    @contextlib.contextmanager
    def pinned(self, number: int, arguments: dict[str, Any]) -> Iterator[None]:
        """Make the test call its body once, with these arguments."""
        hypothesis = sys.modules["hypothesis"]
        examples = getattr(self._test, _EXAMPLES)
        layers = [self._test]  # a decorator on top of @given has a copy of its attributes
        while hasattr(getattr(layers[-1], "__wrapped__", None), _SETTINGS):
            layers.append(layers[-1].__wrapped__)
        all_examples, all_settings = examples[:], [getattr(layer, _SETTINGS) for layer in layers]
        examples[:] = [example := copy.copy(self._examples[number])]
        for name, value in {"args": (), "kwargs": arguments}.items():
            object.__setattr__(example, name, value)  # it is of attrs, or a frozen data class
        for layer, settings in zip(layers, all_settings, strict=True):
            once = hypothesis.settings(
                settings,
                phases=[hypothesis.Phase.explicit],
                suppress_health_check=list(hypothesis.HealthCheck),
            )
            setattr(layer, _SETTINGS, once)
        try:
            yield
        finally:
            examples[:] = all_examples
            for layer, settings in zip(layers, all_settings, strict=True):
                setattr(layer, _SETTINGS, settings)


class ExampleArguments(Subject):
    source = Source.EXAMPLE

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._examples = examples = Examples(context.item)
        self._arguments = [
            Arguments(examples.arguments(n), context.splitters, ()) for n in range(len(examples))
        ]

    def names(self) -> Collection[str]:
        return self._arguments[0].supply.values if self._arguments else ()

    def snapshot(self) -> None:
        for arguments in self._arguments:
            arguments.snapshot(self.context.settings.keep)

    def before_survey(self, survey: Survey) -> None:
        survey.examples = len(self._arguments)
        if arguments := self._of(survey.original):
            arguments.add_to(survey, self.source, self.context.settings.keep)

    def begin_rerun(self, candidate: Candidate) -> None:
        if candidate.example is not None and candidate.example >= len(self._arguments):
            raise Missing("the test no longer has that @example")
        arguments = self._of(candidate)
        known = arguments.supply.values if arguments else ()
        require(candidate.named(self.source), known, self.source)
        if arguments:
            arguments.begin_rerun()

    def preview(self, candidate: Candidate, values: dict[str, Any]) -> None:
        if arguments := self._of(candidate):
            values |= arguments.values(candidate, candidate.named(self.source))

    def applied(
        self, candidate: Candidate, item: pytest.Item
    ) -> contextlib.AbstractContextManager[None]:
        if (number := candidate.example) is None:
            return contextlib.nullcontext()
        values = self._arguments[number].values(candidate, candidate.named(self.source))
        return self._examples.pinned(number, values)

    def discard_copies(self) -> None:
        for arguments in self._arguments:
            arguments.supply.discard_copies()

    def _of(self, candidate: Candidate) -> Arguments | None:
        number = candidate.example
        return None if number is None or number >= len(self._arguments) else self._arguments[number]
