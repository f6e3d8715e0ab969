"""Finding the edits that broke a test: the fewest whose undoing makes it pass as it is written."""

from __future__ import annotations

import base64
import contextlib
import pickle
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from ..change.passes import TODAY, Mix, Passes, Stage, drop_singly
from ..change.summary import Change
from ..options import Settings
from ..remarks import Detail, Note, Phrase, Remark
from ..runner.checkout import Checkout
from ..runner.process import CannotStart
from ..runner.protocol import Watch
from ..runner.runner import Runner
from ..runner.scenario import Ending, Observation, Scenario
from ..runner.task import Task
from ..search.flakiness import CONFIRMATION, StrictGate
from ..search.gate import SearchCut, Standing
from ..search.oracle import Answer, Stopped, Verdict
from .finding import FoundChange
from .past import past_of
from .reference import FAULTS, Ends, failure_of

_SHORT_CONFIRMATION = "RCRRC"
_QUICK, _SLOW = 0.1, 1.0  # seconds for one trial
_SLACK, _SHORTEST_LIMIT = 4, 3.0  # a mix may loop for ever, also as it is imported
_SHARE_OF_GUESSES = 1 / 5  # of the budget; they may well be in vain
_UNDONE = "the code without the change"
_PASSES = Answer(Verdict.REPRODUCES, fresh=True)
_FAILS = Answer(Verdict.DOES_NOT, fresh=True)


def wants_the_change(settings: Settings) -> bool:
    """One lucky run of an intermittent test would pass for a cure."""
    return "change" in settings.only and not settings.intermittent


class Trials:
    """An oracle for mixes. What has to reproduce here is that the test passes."""

    width = 1

    def __init__(self, task: Task, runner: Runner, ends: Ends) -> None:
        self.until = 0.0  # on the deadline's clock
        self.is_known = False  # another failure has already confirmed the mix
        self.seconds = ends.control.seconds  # of a trial, lately
        self._task, self._runner, self._ends = task, runner, ends
        self._passed: set[object] = set()  # these do not hang, though a busy machine may stall
        self._slowest = max(ends.control.seconds, ends.there.seconds)

    def checkout(self, mix: Mix) -> Checkout | None:
        files = mix.files()
        is_mix = bool(mix.key)
        return None if files is None else replace(self._ends.today, files=files, is_mix=is_mix)

    def lines_run(self, names: tuple[str, ...]) -> list[tuple[str, int]]:
        """By today's code, in these files."""
        today = replace(self._ends.order, checkout=self._ends.today)
        watch = Watch(lines_in=tuple(f"/{name}" for name in names))
        lines = self._within_limits(lambda: self._runner.run(today, watch)).lines
        paths = {file: Path(file).as_posix() for file, _ in lines}
        named = {f: max((n for n in names if p.endswith(n)), key=len) for f, p in paths.items()}
        return [(named[file], line) for file, line in lines]

    def run(
        self, scenario: Scenario, *, in_a_new_pytest: bool = False, patience: int = 1
    ) -> Observation:
        run = self._runner.run_in_a_new_pytest if in_a_new_pytest else self._runner.run
        began = time.monotonic()
        if (seen := self._within_limits(lambda: run(scenario), patience)).ending.is_ordinary:
            seconds = time.monotonic() - began
            self._slowest = max(self._slowest, seconds)
            self.seconds = min(seconds, 2 * self.seconds)  # new files are slow only once
        return seen

    def _within_limits(self, run: Callable[[], Observation], patience: int = 1) -> Observation:
        deadline = self._task.deadline
        startup = self._task.launchers.startup_seconds
        try:
            with deadline.limited_to(
                patience * max(_SLACK * self._slowest + startup, _SHORTEST_LIMIT)
            ):
                return run()
        except CannotStart as error:
            return Observation(Ending.BROKEN, str(error))
        except Stopped:
            deadline.check()
            return Observation(Ending.HUNG)

    def ask(self, mix: Mix) -> Answer | None:
        if (checkout := self.checkout(mix)) is None:
            return None
        scenario, control = replace(self._ends.order, checkout=checkout), self._ends.control
        seen = self.run(scenario, patience=_SLACK if mix.key in self._passed else 1)
        if seen.passed:
            self._passed.add(mix.key)
            return _PASSES
        is_alike = failure_of(seen) == failure_of(control)
        return _FAILS if is_alike else Answer(Verdict.INCONCLUSIVE, fresh=True)

    def has_time_to_search(self, best: Mix) -> bool:
        deadline = self._task.deadline
        deadline.check(Phrase.UNDOING(count=best.size))
        return deadline.elapsed + self.reserve < self.until

    def check(self) -> None:
        """For long work between two trials."""
        self._task.deadline.check()
        if self._task.deadline.elapsed + self.reserve >= self.until:
            raise SearchCut

    @property
    def confirmation(self) -> str:
        return _SHORT_CONFIRMATION if self.is_known or self.seconds > _SLOW else CONFIRMATION

    @property
    def reserve(self) -> float:
        return (len(self.confirmation) + 2) * self.seconds + self._task.launchers.startup_seconds

    # Each trial has a fresh process, and they run one at a time.

    def expect(self, candidates: Sequence[Mix], *, soon: bool) -> None:
        pass

    def change_course(self) -> None:
        pass

    def refresh(self) -> None:
        pass

    def isolate(self) -> bool:
        return False


class ChangeSearch:
    """It can be given time twice: before the test is shrunk, and with what that leaves."""

    def __init__(self, task: Task, runner: Runner, ends: Ends) -> None:
        self._task, self._runner, self._ends = task, runner, ends
        self._trials = Trials(task, runner, ends)
        self._past = past_of(task, ends)
        self._passes = Passes(
            self._past.diff, self._past.is_used, self._trials.lines_run, self._trials.check
        )
        self._references = task.launchers.references
        self._topic = f"changes since {ends.older.commit or ends.older.name}"
        self._gate: StrictGate[Mix] | None = None
        self._found: tuple[Mix, Change] | None = None
        self._mended: dict[object, bool] = {}
        self._why: Remark | str = Phrase.NO_TIME_FOR_THE_CHANGE()
        self._is_done = False

    @property
    def has_found_one(self) -> bool:
        return self._found is not None

    @property
    def undone(self) -> Checkout | None:
        """Today's code, less the change as far as it is known."""
        checkout = self._found and self._trials.checkout(self._found[0])
        return checkout and replace(checkout, name=_UNDONE)

    def run(self, share: float) -> None:
        """For that share of the time that is left."""
        deadline, trials = self._task.deadline, self._trials
        trials.until = deadline.elapsed + share * deadline.left
        is_hopeless = self._passes.is_stuck and self.has_found_one
        if self._is_done or is_hopeless or deadline.elapsed + trials.reserve / 2 > trials.until:
            return
        self._runner.refresh()  # its fixtures may have changed files
        try:
            with contextlib.suppress(Stopped, SearchCut):
                if self._gate or not any(map(self._explains, self._known())):
                    self._search()
        except FAULTS as error:
            self._why, self._is_done = str(error), True
        finally:
            self._runner.leave_checkout()
            self._is_done |= not (self._gate or self._ends.reference)

    def outcome(self, reproduction: Scenario | None) -> FoundChange | Remark:
        """The reproduction is tried with the change undone."""
        if not (self._found and (checkout := self.undone)):
            # Where no commit passes, there may be no change to find.
            kind = Note.NO_CHANGE if self._gate or self._ends.reference else Detail.NO_CHANGE
            return kind(since=self._ends.older.name, why=self._why)
        mends = self.mends(reproduction) if reproduction else None
        change = replace(self._found[1], mends_reproduction=mends)
        return FoundChange(change, checkout, self._ends.today)

    def mends(self, reproduction: Scenario) -> bool | None:
        """None if it could not be tried."""
        key = self._found and self._found[0].key, reproduction.key
        if key not in self._mended and (checkout := self.undone):
            with contextlib.suppress(Stopped, *FAULTS), self._task.deadline.checking():
                seen = self._trials.run(replace(reproduction, checkout=checkout))
                self._mended[key] = seen.passed
            self._runner.leave_checkout()
        return self._mended.get(key)

    def _known(self) -> Iterator[tuple[Mix, Change]]:
        """What other failures of this run have led to, in files that this test uses."""
        for line in self._references.shared(self._topic):
            stage, names, edits, change = pickle.loads(base64.b64decode(line))
            packages = self._past.packages_named(names)
            diff = None if stage is Stage.PACKAGES else self._past.diff(packages)
            if diff is None or {e.file for e in edits} <= {*self._passes.used_files(diff)}:
                yield Mix(stage, packages, diff, edits), change

    def _explains(self, known: tuple[Mix, Change]) -> bool:
        """This test may need only a part of it."""
        mix, change = known
        self._trials.is_known = True
        if not (gate := self._gate_for(mix)).reproduces(mix):
            return False
        gate.reproduces(TODAY)
        conclusion = gate.reduce(drop_singly)
        if conclusion.standing is not Standing.CONFIRMED or conclusion.result.key != mix.key:
            return False
        self._found, self._is_done = (mix, self._past.saved(change, mix)), True
        return True

    def _search(self) -> None:
        trials = self._trials
        if self._gate is None:
            trials.is_known = False
            if (start := self._start()) is None:
                self._why = Phrase.NO_MIX_PASSED()
                return
            gate = self._gate_for(start)
            if start.diff:  # it has been seen to pass
                gate.ledger.record(start, _PASSES)
            elif not gate.reproduces(start):
                self._why, self._is_done = self._past.unexplained(), True
                return
            self._gate = gate

        def shrink(search: object) -> None:
            assert self._gate
            self._gate.reproduces(TODAY)
            self._passes.run(self._gate)

        conclusion = self._gate.reduce(shrink)
        mix, standing = conclusion.result, conclusion.standing
        if standing in (Standing.INCONCLUSIVE, Standing.UNCONTROLLED):
            self._why, self._is_done, self._found = Phrase.MIXES_DISAGREED(), True, None
        elif standing is Standing.CONFIRMED:
            self._accept(mix, is_minimal=conclusion.complete)

    def _start(self) -> Mix | None:
        def verdict(mix: Mix) -> Verdict | None:
            answer = self._trials.ask(mix)
            return answer.verdict if answer else None

        if self._ends.reference:
            return self._past.start()
        deadline = self._task.deadline
        with deadline.limited_to(_SHARE_OF_GUESSES * deadline.budget):
            return self._passes.one_that_passes(self._past.diff(()), verdict)

    def _accept(self, mix: Mix, *, is_minimal: bool) -> None:
        scenario = replace(self._ends.order, checkout=self._trials.checkout(mix))
        if not self._trials.run(scenario, in_a_new_pytest=True, patience=_SLACK).passed:
            self._why, self._is_done, self._found = Phrase.MIXES_DISAGREED(), True, None
            return
        used = self._passes.used_files(mix.diff) if mix.diff else []
        change = replace(self._past.described(mix, used), is_minimal=is_minimal)
        self._found, self._is_done = (mix, self._past.saved(change, mix)), is_minimal
        if is_minimal:
            plain = mix.stage, [each.name for each in mix.packages], mix.chosen, change
            self._references.share(self._topic, base64.b64encode(pickle.dumps(plain)).decode())

    def _gate_for(self, start: Mix) -> StrictGate[Mix]:
        trials = self._trials

        def is_slow(_: Mix) -> bool:
            return trials.seconds > _QUICK and not gate.ledger.disagreements

        repeats = self._task.settings.repeats
        gate: StrictGate[Mix] = StrictGate(
            start, trials, repeats, is_slow, lambda: trials.confirmation
        )
        gate.ledger.record(TODAY, _FAILS)  # today's code, as the control has shown
        return gate
