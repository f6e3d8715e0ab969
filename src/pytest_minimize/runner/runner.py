"""The runner: it is given a scenario, and says what it saw.

What always holds:

- A runner observes. Whether an observation is the same failure is for its caller to say.
- Only tests as they really ran go unguarded: inside `learning`, or in their real order. What they
  touch is the footprint, and every other scenario is held to it.
- A rerun changes private copies of the user's files, and reaches only disposable servers.
- Every rerun has a limit in time, and every wait asks the deadline. All clocks are on this side,
  where no test can freeze them.
- A process that hung, crashed or cannot be tidied up is never used again.
- An observation answers one request, even if it was started before anyone asked for it.
- Only one runner has processes at a time, and none while a trial or a command runs.
- Checkouts have processes and a footprint apart from today's. Only one of them is alive at a time,
  and it takes turns with today's if the two could meet at a server, a port or a file.
- A fault of ours is an exception, and never an observation that could pass for a verdict.
- Nothing outside sets a runner's state. It only ever becomes more careful, and when it is asked to.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from ..guard.audit import Verb
from ..guard.disk import CannotCopy
from ..guard.rules import OWN_PROCESS, Footprint
from ..inputs.candidate import Candidate
from ..remarks import Phrase, Remark
from ..search.oracle import Stopped
from .checkout import Checkout
from .new_pytests import NewPytests
from .orders import EarlierTestsReachServers, Orders
from .pool import Lane, Pool, identities, try_side_by_side
from .process import Broken, CannotStart, Check, Launcher, Limits, Process, raise_for_faults
from .protocol import Address, Job, Request, Watch
from .scenario import Ending, Observation, Scenario
from .task import Task

_INTERRUPTED_TEARDOWN_SECONDS = 3
_NOTHING_MORE = Watch()
_UNCONTESTED = {*OWN_PROCESS, Verb.LOOK_UP, Verb.CREATE}

# What can end an optional rerun without being anyone's verdict.
SETBACKS = (Stopped, Broken, CannotStart, CannotCopy, EarlierTestsReachServers)


@dataclass
class _Side:
    """The reruns on today's code, or those in checkouts."""

    launcher: Launcher
    footprint: Footprint = field(default_factory=Footprint)
    lanes: list[Lane] = field(default_factory=list)
    has_run_edits: bool = False
    is_isolated: bool = False  # even if the runner is not


class Runner:
    def __init__(self, task: Task, launcher: Launcher, known: Footprint | None = None) -> None:
        """With a `known` footprint of the test alone, it is for orders, and starts out isolated."""
        self.launcher = launcher
        self.orders = Orders(task, known)
        self.is_isolated = known is not None  # each rerun gets a fresh process
        self.tears_down_all = False
        self.narrowed: Remark | None = None  # why there is one lane, though more were asked for
        self._task, self._deadline = task, task.deadline
        self._here = _Side(launcher)
        self._copies = task.run.copies
        self._there = _Side(launcher, self._copies.footprint)  # each checkout brings its launcher
        self._checkout: Checkout | None = None
        self._takes_turns = False
        self._pool: Pool | None = None
        self._is_learning = self._is_patient = self._teardown_was_refused = False
        self._original: Candidate | None = None
        self._irreplaceable: set[str] = set()

    @property
    def footprint(self) -> Footprint:
        return self._here.footprint

    @property
    def width(self) -> int:
        return self._task.settings.jobs if self._pool else 1

    def allowed(self, checkout: Checkout | None = None) -> Footprint | None:
        if checkout:
            return self._copies.allowed(checkout, is_edited=True)
        return self._allowed(self._here)

    @contextlib.contextmanager
    def learning(self) -> Iterator[None]:
        """Lets scenarios go unguarded meanwhile. Each has to be one that really ran."""
        self._is_learning = True
        try:
            yield
        finally:
            self._is_learning = False
            self.footprint.patterns |= self.orders.footprint.patterns

    def run(
        self, scenario: Scenario, watch: Watch = _NOTHING_MORE, *, fresh: bool = False
    ) -> Observation:
        """Returns what a rerun of the scenario showed, or raises one of SETBACKS.

        With `fresh`, nothing has run in its process before.
        """
        self._deadline.check()
        self._take_turn(scenario.checkout)
        side = self._there if scenario.checkout else self._here
        if fresh:
            self._refresh(side)
        if scenario.candidate or watch.survey:
            try:
                observation = self._run_in_a_lane(side, scenario, watch)
            finally:
                if scenario.unset or scenario.elsewhere or watch.tally:  # they outlast the rerun
                    self._refresh(side)
        elif scenario.variants or self._is_learning:
            observation = self.orders.run(self.launcher, scenario, watch, self._allowed(side))
        else:
            observation = self.orders.run_unedited(side.launcher, scenario)
        if self._is_learning:
            side.footprint.learn(observation.footprint)
        return observation.excusing(self._task.test.log.subtests["skipped"])

    def _take_turn(self, checkout: Checkout | None) -> None:
        """Ends the processes that could get in the way of a rerun there."""
        self._task.launchers.take_turn(self._rest)
        if checkout and checkout is not self._checkout:
            self._leave_checkout()
            may_fork = self.launcher is self._task.launchers.fork
            self._there.launcher = self._copies.launcher(checkout, collects_once=may_fork)
            self._checkout = checkout
            shared = {verb for verb, _ in self.footprint.effects & self._there.footprint.effects}
            self._takes_turns |= self._copies.may_share_a_database or bool(shared - _UNCONTESTED)
        if self._takes_turns:
            self._refresh(self._here if checkout else self._there)
        if checkout:
            self._copies.enter(checkout)

    def _leave_checkout(self) -> None:
        self._refresh(self._there)
        if self._checkout and isinstance(self._there.launcher, NewPytests):
            self._there.launcher.close()
        self._there.lanes, self._checkout = [], None

    def run_guarded(self, order: Scenario) -> Observation:
        """Runs an order that is no part of the real one, so the guard has nothing more to learn."""
        self._take_turn(None)
        allowed = None if self._task.settings.unguarded else self.orders.footprint
        return self.orders.run(self.launcher, order, _NOTHING_MORE, allowed)

    def is_clean(self, observation: Observation) -> bool:
        """Returns whether no other rerun can have had a hand in the observation."""
        return observation.is_first and self.launcher.fresh and self.width == 1

    def expect(self, reruns: Iterable[tuple[Scenario, Watch]], *, soon: bool) -> None:
        """Announces reruns that are likely to be asked for, so that they can start now."""
        if self._pool:
            self._pool.expect([((s.key, w), self._request(s, w)) for s, w in reruns], soon=soon)

    def change_course(self) -> None:
        if self._pool:
            self._pool.change_course()

    def widen(self, reproduces: Callable[[Observation], bool]) -> None:
        """Opens as many lanes as --minimize-jobs asks for, if the unchanged test can stand them."""
        settings, side = self._task.settings, self._here
        if settings.jobs == 1:
            return
        if not self.launcher.fresh or settings.intermittent:
            why = Phrase.DEPENDS_ON_LOAD if self.launcher.fresh else Phrase.ONLY_THIS_PROCESS
            self.narrowed = why()
            return

        def run(lane: Lane) -> Observation:
            observation = self._work(side, lane, Request((self._original,)), self._deadline.check)
            self._deadline.note_rerun(
                observation.seconds, fresh=observation.is_first, reproduced=True
            )
            return observation

        others = identities(self._task.test.item.config, settings.jobs)
        side.lanes += (self._lane(side, identity) for identity in others)
        with self.learning():
            lanes = try_side_by_side(side.lanes, run, reproduces, side.footprint)
            if isinstance(lanes, Remark):
                self._narrow(lanes)
            else:
                self._pool = Pool(lanes, functools.partial(self._work, side))

    def isolate(self) -> bool:
        """Isolates reruns from other lanes, or else from earlier reruns. Returns whether it could.

        In pytest's own process, that only sets the higher-scoped fixtures up again.
        """
        if self._pool:
            self._narrow(Phrase.DISAGREED_SIDE_BY_SIDE())
            return True
        was_isolated, self.is_isolated = self.is_isolated, True
        return not was_isolated

    def isolate_checkouts(self) -> bool:
        """Gives each rerun in a checkout a fresh process. Returns False if that is so already."""
        side = self._there
        was_isolated, side.is_isolated = self.is_isolated or side.is_isolated, True
        return not was_isolated

    def tear_down_all(self) -> None:
        """Makes the teardown of higher-scoped fixtures a part of each rerun from now on."""
        self.tears_down_all = self.is_isolated = True

    def learn_teardown(self) -> None:
        """Learns a teardown that the guard had to stop, since a replay may touch what it does."""
        if self._teardown_was_refused and self._original:
            self.tear_down_all()
            with contextlib.suppress(*SETBACKS), self.learning():
                self.run(Scenario(self._original))

    def refresh(self) -> None:
        """Gives the next rerun of today's code a fresh process. Only the gate asks for that."""
        self._refresh(self._here)

    def _rest(self) -> None:
        self._refresh(self._here)
        self._leave_checkout()

    def _refresh(self, side: _Side) -> None:
        if self._pool and side is self._here:
            self._pool.drain()
        for lane in side.lanes:
            lane.close()

    def _narrow(self, why: Remark) -> None:
        self.refresh()
        self._pool, self.narrowed = None, why

    def _allowed(self, side: _Side) -> Footprint | None:
        if side is self._there and self._checkout:
            return self._copies.allowed(self._checkout, is_edited=not self._is_learning)
        return None if self._is_learning or self._task.settings.unguarded else side.footprint

    def _lane(self, side: _Side, identity: dict[str, Any] | None = None) -> Lane:
        test, run = self._task.test, self._task.run
        job = Job(
            (Address.exactly(test.item),),
            (test.carryover,),
            (test.item.path,),
            run.settings,
            run.invocation.protection,
            frozenset([test.item.path]),
            is_reused=True,
            identity=identity,
        )
        return Lane(
            side.launcher,
            lambda: replace(job, protection=run.invocation.protection),
            functools.partial(self._end, side),
        )

    def _request(self, scenario: Scenario, watch: Watch) -> Request:
        candidate, original = scenario.candidate, self._original
        changed = candidate.changed_from(original) if candidate and original else ()
        return Request(
            (candidate,),
            watch,
            changed=changed,
            unset=scenario.unset,
            elsewhere=scenario.elsewhere,
            moment=scenario.moment,
        )

    def _run_in_a_lane(self, side: _Side, scenario: Scenario, watch: Watch) -> Observation:
        deadline, request = self._deadline, self._request(scenario, watch)
        side.lanes = side.lanes or [self._lane(side)]

        def run(key: Hashable, *, patient: bool) -> Observation:
            self._is_patient = patient
            if self._pool and side is self._here and not self._is_learning:
                observation = self._pool.take(key, request, deadline.check)
            else:
                observation = self._work(side, side.lanes[0], request, deadline.check)
            raise_for_faults(observation, self._allowed(side))
            if observation.ending is Ending.HUNG:
                deadline.check()  # if the budget ended it, it is no verdict
            return observation

        observation = run((scenario.key, watch), patient=False)
        if self._is_learning:
            deadline.note_memory(side.lanes[0].memory)
            survey = observation.survey
            self._original = survey.original if survey else scenario.candidate
        elif observation.ending is Ending.HUNG:
            if not deadline.hangs:  # it may only be slow, as when it runs on past the failing line
                observation = run(object(), patient=True)
            if observation.ending is Ending.HUNG:
                deadline.hangs += 1
            elif observation.ending.is_ordinary:
                deadline.note_late(observation.seconds)
        return observation

    def _work(self, side: _Side, lane: Lane, request: Request, check: Check) -> Observation:
        if self.is_isolated or side.is_isolated:
            lane.close()
        side.has_run_edits |= not self._is_learning
        request = replace(request, allowed=self._allowed(side), tear_down_all=self.tears_down_all)
        observation = self._in_lane(lane, request, check, patient=self._is_patient)
        if side is self._here and (lost := self._lost_for_good(lane, request, observation, check)):
            return replace(observation, ending=Ending.BLOCKED, detail=f"spoil {lost}", failures=())
        return observation

    def _in_lane(self, lane: Lane, request: Request, check: Check, *, patient: bool) -> Observation:
        fork, is_auto = self._task.launchers.fork, self._task.settings.isolation == "auto"
        # The test may wait for a thread that the fork lacks, and a new pytest would do better.
        may_hang = self.launcher is fork and fork.lacks_threads and is_auto

        def limits(is_fresh: bool) -> Limits:
            return self._deadline.limits(
                unchanged=self._is_learning,
                fresh=is_fresh or self.tears_down_all,
                patient=patient,
                may_hang=may_hang,
            )

        observation = lane.run(request, limits, check)
        self._deadline.note_start(lane.start_seconds)
        if observation.ending not in (Ending.INVALID, Ending.SPENT):
            self._deadline.count_rerun()
        return observation

    def _lost_for_good(
        self, lane: Lane, request: Request, spoiler: Observation, check: Check
    ) -> str | None:
        """Returns a file that the candidate has spoilt, and the unchanged test does not make again.

        Such a candidate is no result, since its standalone file would destroy that data.
        """
        if not spoiler.spoilt:
            return None
        signature = self._task.test.failure.signature
        may_reproduce = spoiler.place == (Ending.FAILED, signature and signature.place)
        paths = set(spoiler.spoilt if may_reproduce else ())
        if paths and paths.isdisjoint(self._irreplaceable):
            unchanged = Request(
                (self._original,),
                allowed=request.allowed,
                tear_down_all=request.tear_down_all,
                files=spoiler.spoilt,
            )
            after = self._in_lane(lane, unchanged, check, patient=True)
            still_wrong = after.footprint.changed if after.ending is Ending.FAILED else paths
            if paths & still_wrong:  # or the user has changed the real file since the real run
                plain = self._in_lane(lane, replace(unchanged, files={}), check, patient=True)
                still_wrong = still_wrong - plain.footprint.changed
            self._irreplaceable |= paths & still_wrong
            self.footprint.remade |= paths - still_wrong
        return min(paths & self._irreplaceable, default=None)

    def _end(self, side: _Side, process: Process) -> None:
        is_hurried = self._deadline.interruption.cause is not None
        seconds = _INTERRUPTED_TEARDOWN_SECONDS if is_hurried else self._deadline.teardown_seconds
        is_tidy = process.close(self._allowed(side) if side.has_run_edits else None, seconds)
        self._teardown_was_refused |= side is self._here and not is_tidy
