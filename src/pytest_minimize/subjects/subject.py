"""One way in which values reach a test, and so one place where smaller ones can be put."""

from __future__ import annotations

import contextlib
import types
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import pytest

from ..options import Settings
from ..shapes.shape import Splitter
from .candidate import Candidate, Source
from .scopes import LiveFixtures
from .sources import Sources
from .survey import Survey


@dataclass(frozen=True)
class Context:
    item: pytest.Item
    settings: Settings
    splitters: Sequence[Splitter]
    sources: Sources
    live: LiveFixtures


class Subject:
    """A subclass overrides what it needs. The methods stand in the order of their calls."""

    source: ClassVar[Source]

    def __init__(self, context: Context) -> None:
        self.context = context

    def names(self) -> Collection[str]:
        """Those that a valid= rule may take."""
        return ()

    def snapshot(self) -> None:
        """The real test is about to use the values, and reruns will follow in this process."""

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

    def survey_function(self, frame: types.FrameType) -> None:
        """A function of the test code is about to run for the first time."""

    def survey_fixture(self, fixture: pytest.FixtureDef[Any], value: object) -> None:
        """A fixture of the unchanged test has just been set up."""

    def vary_fixture(
        self, fixture: pytest.FixtureDef[Any], value: object, candidate: Candidate
    ) -> None:
        """A fixture of a candidate has just been set up."""

    def after_survey(self, survey: Survey) -> None:
        """Add the inputs that the run has shown."""

    def discard_copies(self) -> None:
        """Remove the files that were made for the values."""
