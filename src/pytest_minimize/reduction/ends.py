"""The two versions that a failure lies between, and how the test ended on each."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import Path

from ..change.nearest import Course
from ..guard.disk import CannotCopy
from ..observe.failure import Failure, headline
from ..remarks import Phrase, Remark
from ..runner.checkout import Checkout
from ..runner.process import Broken, CannotStart
from ..runner.scenario import Ending, Observation
from ..runner.task import FailedTest, Run
from ..values.kinds.opaque import without_addresses
from ..versions.git import NoReference

_SLACK, _SHORTEST_LIMIT = 5, 3.0
_TIMEOUT_SLACK, _SHORTEST_TIMEOUT = 3, 0.3  # for a test that hangs
FAULTS = (NoReference, CannotStart, CannotCopy, Broken, OSError)


@dataclass(frozen=True)
class Ends:
    older: Checkout
    today: Checkout
    control: Observation  # of today's code, in the same surroundings as the older
    there: Observation  # of the older

    @property
    def reference(self) -> Checkout | None:
        """The older version, unless the test needs something that it lacks."""
        return self.older if self.there.passed else None

    @property
    def limit_for_a_mix(self) -> float:
        """The seconds after which a mix counts as hanging, as it may even in an import."""
        return max(_SLACK * max(self.control.seconds, self.there.seconds), _SHORTEST_LIMIT)


def how_it_ended_in(run: Run, checkout: Checkout, seen: Observation) -> Remark:
    if seen.failures:
        folder = Path(checkout.base.moved(run.invocation.folder))
        return Phrase.FAILS(failure=headline(seen.failures[0], folder))
    return Phrase.ENDED(ending=seen.ending, detail=seen.detail)


def failure_of(seen: Observation) -> object:
    """Returns what tells failures apart: the same exception in other words is often another."""
    messages = [without_addresses(f.message) for f in seen.failures[:1] if not f.is_timeout]
    return seen.ending, _outline(seen.failures), messages


def fails_alike(test: FailedTest, seen: Observation) -> bool:
    if test.failure.is_crash:
        return seen.ending is Ending.CRASHED
    return _outline(seen.failures) == _outline(test.log.failures)


def timeout_after(test: FailedTest, passing: Observation) -> float:
    return max(_TIMEOUT_SLACK * passing.phases.get(test.failure.phase, 0), _SHORTEST_TIMEOUT)


def course_of(seen: Observation, names: Collection[str]) -> Course:
    """Returns where the test went in those files, whose functions the trial has noted."""

    def named(places: Iterable[tuple[str, int]]) -> list[tuple[str, int]]:
        paths = ((Path(file).as_posix(), line) for file, line in places)
        found = (([n for n in names if path.endswith(f"/{n}")], line) for path, line in paths)
        return [(max(fits, key=len), line) for fits, line in found if fits]

    frames = (frame[:2] for each in seen.failures[:1] for frame in each.traceback)
    return Course(named(seen.functions), named(frames))


def _outline(failures: Collection[Failure]) -> object:
    """Returns what is the same in a failure wherever the files are, and whatever their lines."""
    first = next(iter(failures), None)
    frames = first.signature.frames if first and first.signature else ()
    return first and (first.phase, first.exception, [frame.function for frame in frames])
