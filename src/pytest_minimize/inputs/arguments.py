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
from ..values.signatures import parameters_of
from .candidate import Candidate, Source, Survey
from .source import Context, InputSource

_SETTINGS = "_hypothesis_internal_use_settings"
_EXAMPLES = "hypothesis_explicit_examples"


class Arguments:
    def __init__(
        self, values: Mapping[str, Any], context: Context, long_lived: Collection[str] = ()
    ) -> None:
        """`long_lived` names the values from which higher-scoped fixtures are built."""
        self.originals = KeptOriginals(dict(values), context.splitters, reused=True)
        self._keep, self._long_lived = context.settings.keep, long_lived
        self._held = Held()
        self._intake: Intake | None = None

    def intake(self) -> Intake:
        if self._intake is None:
            self._intake = take_in(self.originals, self._keep)
        return self._intake

    def begin_rerun(self) -> None:
        self.originals.begin_rerun()
        if not self._long_lived:
            self.originals.discard_copies()

    def values(self, candidate: Candidate, varied: Collection[str]) -> dict[str, Any]:
        """Returns every value, unmutated: the candidate's if it is varied, else the original."""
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


class ArgumentSource(InputSource):
    """A source whose values exist before the test runs. A candidate uses one set of them."""

    _sets: Sequence[Arguments]

    def names(self) -> Collection[str]:
        return self._sets[0].originals.values if self._sets else ()

    def snapshot(self) -> None:
        for arguments in self._sets:
            arguments.originals.may_construct = False
            arguments.intake()
            arguments.originals.copy_everything()

    def before_survey(self, survey: Survey) -> None:
        if arguments := self._of(survey.original):
            drop_unfaithful(intake := arguments.intake(), arguments.originals)
            survey.add(intake.inputs, self.source)
            survey.left_whole |= intake.left_whole
            survey.sizes |= intake.sizes

    def begin_rerun(self, candidate: Candidate) -> None:
        arguments = self._of(candidate)
        known = arguments.originals.values if arguments else ()
        require(candidate.named(self.source), known, self.source)
        if arguments:
            arguments.begin_rerun()

    def preview(self, candidate: Candidate, values: dict[str, Any]) -> None:
        values |= self._values(candidate)

    def discard_copies(self) -> None:
        for arguments in self._sets:
            arguments.originals.discard_copies()

    def _of(self, candidate: Candidate) -> Arguments | None:
        return self._sets[0]

    def _values(self, candidate: Candidate) -> dict[str, Any]:
        arguments = self._of(candidate)
        return arguments.values(candidate, candidate.named(self.source)) if arguments else {}


class Parameters(ArgumentSource):
    source = Source.PARAMETER

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        given = internals.parameters(context.item)
        long_lived = {name for name in given if internals.outlives_the_test(context.item, name)}
        self._sets = [Arguments(given, context, long_lived)]
        self._own = set(given) - long_lived

    def names(self) -> Collection[str]:
        return ()  # pytest lists them among the fixtures

    def before_survey(self, survey: Survey) -> None:
        super().before_survey(survey)
        survey.own |= self._own

    @contextlib.contextmanager
    def applied(self, candidate: Candidate, item: pytest.Item) -> Iterator[None]:
        self.context.live.drop_stale(values := self._values(candidate))
        internals.set_parameters(item, values)
        yield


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


class ExampleArguments(ArgumentSource):
    source = Source.EXAMPLE

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._examples = examples = Examples(context.item)
        self._sets = [Arguments(examples.arguments(n), context) for n in range(len(examples))]

    def before_survey(self, survey: Survey) -> None:
        survey.examples = len(self._sets)
        super().before_survey(survey)

    def begin_rerun(self, candidate: Candidate) -> None:
        if candidate.example is not None and candidate.example >= len(self._sets):
            raise Missing("the test no longer has that @example")
        super().begin_rerun(candidate)

    def applied(
        self, candidate: Candidate, item: pytest.Item
    ) -> contextlib.AbstractContextManager[None]:
        if candidate.example is None:
            return contextlib.nullcontext()
        return self._examples.pinned(candidate.example, self._values(candidate))

    def _of(self, candidate: Candidate) -> Arguments | None:
        number = candidate.example
        return None if number is None or number >= len(self._sets) else self._sets[number]
