"""The arguments of a Hypothesis @example as inputs. Hypothesis is imported only by the tests."""

from __future__ import annotations

import contextlib
import dataclasses
import inspect
import sys
from collections.abc import Iterator
from typing import Any

import pytest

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
        examples[:] = [dataclasses.replace(self._examples[number], args=(), kwargs=arguments)]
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
