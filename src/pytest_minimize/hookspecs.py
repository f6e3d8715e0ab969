"""The hooks that a conftest.py or a plugin can implement."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import pytest


@pytest.hookspec(firstresult=True)
def pytest_minimize_take_apart(value: object) -> tuple[Any, Callable[[Any], object]] | None:
    """Teach pytest-minimize a type: return `(data, rebuild)`, or None for any other value.

    `data` is anything that it can already shrink. `rebuild(data)` makes a new value from a
    shrunken copy of it, and raises if there is no such value. Leave `value` unchanged.
    """


def pytest_minimize_result(config: pytest.Config, result: dict[str, Any]) -> None:
    """Called for each failure once the run is over; under xdist, on the controller.

    `result` is that failure's entry in the JSON report.
    """
