"""What the other cases of a parametrized test say about this one."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import pytest

from ... import internals
from ...inputs.candidate import Candidate
from ...report.result import Explanation
from ...report.text import counted, listed, shortened
from ...runner.address import Address
from ...runner.protocol import Request
from ...search.ddmin import fewest
from ...values.inputs import bundle
from ...values.kinds.opaque import stable_repr
from ..failed import FailedTest
from ..history import History
from ..oracle.experiment import Experiment

_LONGEST_VALUE = 40
_MOST_VALUES = 3
_LARGE = 1000  # elements or characters; two such values are taken to differ unless they are one


class _Value(NamedTuple):
    text: str
    identity: int  # for one that its text does not tell from others


class Siblings:
    def __init__(self, test: FailedTest, history: History, explanation: Explanation) -> None:
        self._test, self._explanation = test, explanation
        self._known: dict[int, _Value] = {}
        cases = history.cases_of(test.item) if internals.parameters(test.item) else []
        self._passed = [history.items[n] for n in cases if history.outcomes[n] == "passed"]
        self._failed = [history.items[n] for n in cases if history.outcomes[n] == "failed"]

    def find_pattern(self) -> None:
        """The fewest parameters whose values part the failing cases from the passing ones."""
        if not self._passed:
            return
        own = self._values(self._test.item)
        failing, passing = (
            [self._values(case) for case in cases] for cases in (self._failed, self._passed)
        )
        names = [name for name in own if all(name in values for values in failing + passing)]
        pairs = itertools.combinations(names, 2) if len(names) > 2 else ()
        for chosen in itertools.chain(zip(names), pairs):
            bad, good = ({tuple(v[n] for n in chosen) for v in side} for side in (failing, passing))
            # A value that only one case has says no more than that case's id.
            is_repeated = len(bad) + len(good) < len(failing) + len(passing) or len(own) == 1
            is_short = all(
                len(value.text) <= _LONGEST_VALUE and not value.identity
                for values in bad
                for value in values
            )
            most = _MOST_VALUES if len(chosen) == 1 else 1
            if bad.isdisjoint(good) and len(bad) <= most and is_repeated and is_short:
                self._explanation.pattern = self._worded(chosen, sorted(bad))
                return

    def borrow_values(self, experiment: Experiment) -> None:
        if not self._passed or len(internals.parameters(self._test.item)) < 2:
            return
        sibling = min(self._passed, key=lambda case: len(list(self._differing(case))))
        address, unchanged = Address.exactly(sibling), Candidate(bundle({}), {})

        def passes(names: list[str]) -> bool:
            request = Request(unchanged, borrowed=(address, tuple(names)))
            runs = range(self._test.settings.repeats)
            return bool(names) and all(experiment.probe(request).passed for _ in runs)

        if not passes(differing := list(self._differing(sibling))):
            return
        values = self._values(sibling)
        if len(names := fewest(differing, passes)) < len(values):  # else it only is that case
            self._explanation.sibling = sibling.nodeid
            self._explanation.from_sibling = [
                f"{n}={shortened(values[n].text, _LONGEST_VALUE)}" for n in names
            ]

    def _worded(self, names: tuple[str, ...], values: list[tuple[_Value, ...]]) -> str:
        settings = (
            listed([f"{n}={v.text}" for n, v in zip(names, each, strict=True)]) for each in values
        )
        where = " on this worker" * hasattr(self._test.item.config, "workerinput")
        cases = counted(len(self._passed) + len(self._failed), "case")
        return f"fails only with {' or '.join(settings)} ({len(self._failed):,} of {cases}{where})"

    def _differing(self, case: pytest.Item) -> Iterator[str]:
        own, other = self._values(self._test.item), self._values(case)
        return (name for name in own if name in other and own[name] != other[name])

    def _values(self, case: pytest.Item) -> dict[str, _Value]:
        values = internals.parameters(case)
        for value in values.values():
            if id(value) not in self._known:
                self._known[id(value)] = _described(value)
        return {name: self._known[id(value)] for name, value in values.items()}


def _described(value: object) -> _Value:
    if isinstance(value, list | tuple | dict | set | str | bytes) and len(value) > _LARGE:
        return _Value(f"<a large {type(value).__name__}>", id(value))
    text = stable_repr(value)
    return _Value(text, id(value) if " object>" in text else 0)
