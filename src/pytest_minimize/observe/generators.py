"""The state of the shared random generators: kept from the real run, and set for each rerun."""

from __future__ import annotations

import array
import contextlib
import importlib
import random
import sys
from collections.abc import Generator, Mapping
from typing import Any, TypeAlias

import pytest

RANDOM, NUMPY = "random", "numpy.random"
WORDS = 624  # in the state of a Mersenne Twister; its position is at their end once it is seeded
_BODY = "()"  # the test's own call; any other key names a fixture

# For each fixture and the test's body, the generators that it drew from, as it found them.
Draws: TypeAlias = Mapping[str, Mapping[str, tuple[Any, ...]]]


def _load_numpy_random() -> None:
    """numpy does so only at the first draw, which would be too late."""
    if "numpy" in sys.modules and NUMPY not in sys.modules:
        with contextlib.suppress(Exception):
            importlib.import_module(NUMPY)


def _numpy_state() -> Any:
    """None unless numpy is in use, with the generator that its functions have always had."""
    get_state = getattr(sys.modules.get(NUMPY), "get_state", None)
    state = get_state and get_state(legacy=False)
    return state if type(state) is dict and state.get("bit_generator") == "MT19937" else None


def numpy_position() -> tuple[int, int] | None:
    """Changes with every draw and every seed."""
    state = _numpy_state()
    return state and (state["state"]["pos"], hash(state["state"]["key"].tobytes()))


def _states() -> dict[str, tuple[Any, ...]]:
    """Each is its words as bytes, its position, and the normal deviate that it has in store."""
    _, words, spare = _get_state()
    states = {RANDOM: (array.array("I", words[:-1]).tobytes(), words[-1], spare)}
    if state := _numpy_state():
        spare = state["gauss"] if state["has_gauss"] else None
        states[NUMPY] = state["state"]["key"].tobytes(), state["state"]["pos"], spare
    return states


def _restore(states: Mapping[str, tuple[Any, ...]]) -> None:
    for name, (content, position, spare) in states.items():
        words = array.array("I", content)
        if name == RANDOM:
            _set_state((3, (*words, position), spare))
            continue
        _load_numpy_random()
        if numpy := sys.modules.get(NUMPY):
            numpy.set_state(("MT19937", words, position, spare is not None, spare or 0.0))


_get_state, _set_state = random.getstate, random.setstate  # from before a test could patch them


class _AroundEachPart:
    """A plugin. Fixtures that outlive a rerun do not draw again, so each part has its own state."""

    def _around(self, part: str) -> Generator[None, object, object]:
        raise NotImplementedError

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_fixture_setup(
        self, fixturedef: pytest.FixtureDef[Any]
    ) -> Generator[None, object, object]:
        return (yield from self._around(fixturedef.argname))

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_call(self) -> Generator[None, object, object]:
        return (yield from self._around(_BODY))


class DrawLog(_AroundEachPart):
    def __init__(self) -> None:
        self._latest: dict[str, Mapping[str, tuple[Any, ...]]] = {}

    def of(self, item: pytest.Item) -> Draws:
        """Of the test that has just run."""
        parts = (*getattr(item, "fixturenames", ()), _BODY)
        return {part: self._latest[part] for part in parts if self._latest.get(part)}

    def forget_body(self) -> None:
        self._latest.pop(_BODY, None)

    def _around(self, part: str) -> Generator[None, object, object]:
        _load_numpy_random()
        before = _states()
        try:
            return (yield)
        finally:
            after = _states()
            self._latest[part] = {n: state for n, state in before.items() if after.get(n) != state}


class SameDraws(_AroundEachPart):
    def __init__(self, draws: Draws) -> None:
        self.draws = draws

    def _around(self, part: str) -> Generator[None, object, object]:
        _restore(self.draws.get(part, {}))
        return (yield)
