"""Keeping higher-scoped fixtures alive between reruns, unless their inputs change."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Collection, Mapping
from typing import Any

import pytest

from .. import internals


class LiveFixtures:
    def __init__(self) -> None:
        self._requests: dict[pytest.FixtureDef[Any], pytest.FixtureRequest] = {}

    def note(self, fixture: pytest.FixtureDef[Any], request: pytest.FixtureRequest) -> None:
        if request.scope != "function":
            self._requests[fixture] = request

    def drop_stale(self, parameters: Mapping[str, Any]) -> None:
        """pytest would reuse one for an equal parameter, and would repeat a cached error."""

        def is_stale(fixture: pytest.FixtureDef[Any]) -> bool:
            used = getattr(self._requests[fixture], "param", None)
            return internals.setup_failed(fixture) or parameters.get(fixture.argname) is not used

        self._drop(is_stale)

    def drop_users_of(self, names: Collection[str]) -> None:
        self._drop(
            lambda fixture: any(n in names and n != fixture.argname for n in fixture.argnames)
        )

    def drop_named(self, names: Collection[str]) -> None:
        self._drop(lambda fixture: fixture.argname in names)

    def drop_all(self) -> None:
        self._drop(lambda fixture: True)

    def _drop(self, wanted: Callable[[pytest.FixtureDef[Any]], bool]) -> None:
        for fixture, request in list(self._requests.items()):
            if internals.is_set_up(fixture) and wanted(fixture):
                # An error here belongs to an earlier candidate, whose verdict is in.
                with contextlib.suppress(Exception, pytest.fail.Exception, pytest.skip.Exception):
                    internals.tear_down_fixture(fixture, request)
