"""One way in which values reach a test, and so one place where smaller ones can be put."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import pytest

from .. import internals
from ..options import Settings
from ..values.shape import Splitter
from .candidate import Candidate, Source, Survey
from .index import SourceIndex


class LiveFixtures:
    def __init__(self) -> None:
        self._requests: dict[pytest.FixtureDef[Any], pytest.FixtureRequest] = {}
        self.being_set_up: list[str] = []

    @contextlib.contextmanager
    def setting_up(
        self, fixture: pytest.FixtureDef[Any], request: pytest.FixtureRequest
    ) -> Iterator[None]:
        outer = self.being_set_up
        if request.scope != "function":
            self._requests[fixture] = request
            self.being_set_up = [*outer, fixture.argname]
        try:
            yield
        finally:
            self.being_set_up = outer

    def any_set_up(self, names: Collection[str]) -> bool:
        return any(f.argname in names and internals.is_set_up(f) for f in self._requests)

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


@dataclass(frozen=True)
class Context:
    item: pytest.Item
    settings: Settings
    splitters: Sequence[Splitter]
    sources: SourceIndex
    live: LiveFixtures


class InputSource:
    """A subclass overrides what it needs. The methods stand in the order of their calls."""

    source: ClassVar[Source]

    def __init__(self, context: Context) -> None:
        self.context = context

    def names(self) -> Collection[str]:
        """Returns the inputs that a valid= rule may take."""
        return ()

    def snapshot(self) -> None:
        """Keeps the values as they are, since the real test and then reruns will use them here."""

    def before_survey(self, survey: Survey) -> None:
        """Add the inputs that are known without running the test."""

    def begin_rerun(self, candidate: Candidate) -> None:
        """Raises Missing if the test no longer has one of the candidate's inputs."""

    def preview(self, candidate: Candidate, values: dict[str, Any]) -> None:
        """Add the values that can be made before the test runs. The rule may change them."""

    def applied(
        self, candidate: Candidate, item: pytest.Item
    ) -> contextlib.AbstractContextManager[None]:
        return contextlib.nullcontext()

    def after_survey(self, survey: Survey) -> None:
        """Add the inputs that the run has shown."""

    def discard_copies(self) -> None:
        """Remove the files that were made for the values."""
