"""--minimize-jobs: more runners, if the unchanged test can stand the company."""

from __future__ import annotations

import contextlib
import os
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

from ...guard.audit import FILE_VERBS, Verb
from ...guard.rules import Footprint
from ...runner.pool import Lane
from ...runner.process import CannotStart
from ...runner.protocol import Outcome

_EXCLUSIVE = FILE_VERBS | {Verb.LISTEN}


class Crew:
    def __init__(self, lanes: Sequence[Lane], real: Footprint) -> None:
        """The first lane is the one that has run the test so far, and `real` is what it touched."""
        self.lanes = list(lanes)
        self._real = real
        self._footprints = {lane: Footprint() for lane in lanes}

    def try_out(
        self, run: Callable[[Lane], Outcome], reproduces: Callable[[Outcome], bool], rounds: int
    ) -> str | None:
        """Run the unchanged test in all lanes at once. Returns why that will not do, if so."""

        def run_if_it_starts(lane: Lane) -> Outcome | None:
            with contextlib.suppress(CannotStart):
                return run(lane)
            return None

        for _ in range(rounds):
            with ThreadPoolExecutor(len(self.lanes)) as threads:
                outcomes = zip(self.lanes, threads.map(run_if_it_starts, self.lanes), strict=True)
                ran = {lane: outcome for lane, outcome in outcomes if outcome}
            for lane, outcome in ran.items():
                self._footprints[lane].learn(outcome.footprint)
            if len(ran) < 2:
                return "no second runner would start"
            if misses := sum(not reproduces(outcome) for outcome in ran.values()):
                return (
                    f"side by side, the unchanged test went another way in {misses} of {len(ran)}"
                )
            self.lanes = list(ran)
        if (clash := self._contested()) is None:
            self._allow_their_own()
        return clash

    def _contested(self) -> str | None:
        """The unchanged test may not mind, but candidates would see each other's data."""
        all_effects = [
            self._real.effects,
            *(f.effects for f in list(self._footprints.values())[1:]),
        ]
        uses = Counter(e for effects in all_effects for e in effects if e.verb in _EXCLUSIVE)
        idle = {e for e in uses if e.verb is Verb.CREATE and os.path.isdir(e.target)}
        shared = min((e for e, count in uses.items() if count > 1 and e not in idle), default=None)
        return f"every runner would {shared.verb} {shared.target}" if shared else None

    def _allow_their_own(self) -> None:
        for footprint in self._footprints.values():
            self._real.effects |= footprint.effects
            self._real.patterns |= footprint.patterns
            self._real.changed |= footprint.changed
