"""What the reruns of one test have shown, beyond their verdicts. It only grows."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import replace

from ..inputs.candidate import Candidate
from ..observe.failure import Failure
from ..remarks import Note, Remark
from ..runner.scenario import Ending, Observation, Scenario
from ..search.oracle import Verdict

_MISHAPS = (Ending.BLOCKED, Ending.UNSAVED, Ending.HUNG, Ending.CRASHED)
_LONGEST_MESSAGE = 2000
_MOST_REMEMBERED = 12


class RerunLog:
    def __init__(self) -> None:
        self.last = Observation(Ending.PASSED)
        self.failures: dict[Hashable, Failure] = {}  # of the candidates that reproduced
        self.files_read: dict[Hashable, frozenset[str]] = {}  # by those too
        self.other_failures: dict[Hashable, str] = {}  # what the others raised
        self.mishaps: defaultdict[Ending, dict[Hashable, str]] = defaultdict(dict)
        self.last_passing: Candidate | None = None

    def add(self, scenario: Scenario, observation: Observation, verdict: Verdict) -> None:
        self.last, candidate = observation, scenario.candidate
        failure = next(iter(observation.failures), None)
        if observation.ending in _MISHAPS and verdict is not Verdict.REPRODUCES:
            self.mishaps[observation.ending][scenario.key] = observation.detail
        elif failure and verdict is Verdict.INCONCLUSIVE:
            self.mishaps[Ending.CRASHED][scenario.key] = f"it raised {failure.exception}"
        if candidate and failure and verdict is Verdict.REPRODUCES:
            self.files_read[candidate.key] = observation.files_read
            self.failures[candidate.key] = replace(
                failure, message=failure.message[:_LONGEST_MESSAGE]
            )
        elif candidate and failure:
            self.other_failures[candidate.key] = failure.exception

    def describe_mishaps(self) -> Iterator[Remark]:
        for ending, details in self.mishaps.items():
            example = next(iter(details.values()))
            yield Note.MISHAPS(ending=ending, count=len(details), example=example)
