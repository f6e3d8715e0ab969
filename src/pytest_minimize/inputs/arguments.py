"""Inputs that exist before the test runs: its parameters, and the arguments of an @example."""

from __future__ import annotations

import contextlib
import copy
import sys
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import pytest

from .. import internals
from ..observe.failure import is_hypothesis_test
from ..values.builder import Builder
from ..values.inputs import subset
from ..values.intake import Intake, drop_unfaithful, take_in
from ..values.originals import Held, KeptOriginals, Missing, require
from ..values.shape import Splitter
from ..values.signatures import parameters_of
from .candidate import Candidate, Source, Survey
from .source import Context, InputSource

_SETTINGS = "_hypothesis_internal_use_settings"
_EXAMPLES = "hypothesis_explicit_examples"


class Arguments:
    def __init__(
        self, values: Mapping[str, Any], splitters: Sequence[Splitter], long_lived: Collection[str]
    ) -> None:
        """`long_lived` names the values from which higher-scoped fixtures are built."""
        self.originals = KeptOriginals(dict(values), splitters, reused=True)
        self._long_lived = long_lived
        self._held = Held()
        self._intake: Intake | None = None

    def intake(self, keep: Collection[str]) -> Intake:
        if self._intake is None:
            self._intake = take_in(self.originals, keep)
        return self._intake

    def snapshot(self, keep: Collection[str]) -> None:
        self.originals.may_construct = False
        self.intake(keep)
        self.originals.copy_everything()

    def add_to(self, survey: Survey, source: Source, keep: Collection[str]) -> None:
        drop_unfaithful(intake := self.intake(keep), self.originals)
        survey.add(intake.inputs, source)
        survey.left_whole |= intake.left_whole
        survey.sizes |= intake.sizes

    def begin_rerun(self) -> None:
        self.originals.begin_rerun()
        if not self._long_lived:
            self.originals.discard_copies()

    def values(self, candidate: Candidate, varied: Collection[str]) -> dict[str, Any]:
        """Every value, unmutated: from the candidate if it is varied, else the original."""
        builder = Builder(candidate.inputs, self.originals)
        values = {}
        for name, original in self.originals.values.items():
            if name not in varied:
                values[name] = self.originals.pristine(original)
            elif name in self._long_lived:
                values[name] = self._held.get(name, subset(candidate.inputs, [name]), builder.make)
            else:
                values[name] = builder.make(name)
        return values


class Parameters(InputSource):
    source = Source.PARAMETER

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        given = internals.parameters(context.item)
        long_lived = {name for name in given if internals.outlives_the_test(context.item, name)}
        self._arguments = Arguments(given, context.splitters, long_lived)
        self._own = set(given) - long_lived

    def snapshot(self) -> None:
        self._arguments.snapshot(self.context.settings.keep)

    def before_survey(self, survey: Survey) -> None:
        self._arguments.add_to(survey, self.source, self.context.settings.keep)
        survey.own |= self._own

    def begin_rerun(self, candidate: Candidate) -> None:
        require(candidate.named(self.source), self._arguments.originals.values, self.source)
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
        self._arguments.originals.discard_copies()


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
        names = list(parameters_of(self._test.hypothesis.inner_test))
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


class ExampleArguments(InputSource):
    source = Source.EXAMPLE

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._examples = examples = Examples(context.item)
        self._arguments = [
            Arguments(examples.arguments(n), context.splitters, ()) for n in range(len(examples))
        ]

    def names(self) -> Collection[str]:
        return self._arguments[0].originals.values if self._arguments else ()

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
        known = arguments.originals.values if arguments else ()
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
            arguments.originals.discard_copies()

    def _of(self, candidate: Candidate) -> Arguments | None:
        number = candidate.example
        return None if number is None or number >= len(self._arguments) else self._arguments[number]
