"""The life of a process that serves reruns. Every kind of process is built around `Loop`."""

from __future__ import annotations

import contextlib
import faulthandler
import gc
import itertools
import locale
import os
import shutil
import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from pathlib import Path

import pytest

from .. import events, internals, system
from ..guard import redirect
from ..guard.rules import Footprint
from ..inputs.candidate import Candidate
from ..inputs.variation import Variation
from ..marker import item_settings
from ..observe.caught import CAUGHT, CaughtExceptions
from ..observe.clock import at_that_moment
from ..observe.effects import Watcher
from ..observe.generators import SameDraws
from ..observe.trace import Tally, Trace, variables_noted
from ..steps.code import Line
from .descriptors import Released
from .invocation import variables_of
from .process import Channel
from .protocol import Address, Carryover, Job, Request
from .quiet import isolated_io
from .scenario import Ending, Observation
from .signals import Alarm
from .stage import Stage, aborted

_MOST_DESCRIPTORS = 4096
_PLAIN = Carryover()

Finder = Callable[[Sequence[Address]], Sequence[pytest.Item | None]]


class Loop:
    def __init__(
        self,
        items: Sequence[pytest.Item],
        carryovers: Sequence[Carryover],
        stage: Stage,
        variation_of: Callable[[pytest.Item], Variation] | None = None,
        *,
        is_reused: bool = False,
    ) -> None:
        """The `carryovers` are for the last items. A reused loop runs copies of one test."""
        self._items, self._stage, self._variation_of = items, stage, variation_of
        self._carryovers = dict(enumerate(carryovers, start=len(items) - len(carryovers)))
        self._before = carryovers[-1].before if carryovers else {}
        self._each: dict[int, Observation] = {}
        self._plugins = items[-1].config.pluginmanager
        self._variation = variation_of(items[-1]) if variation_of and is_reused else None
        self._stopped_at: int | None = None
        self._reaching: dict[int, list[str]] = {}
        self._used_folder: Path | None = None
        self._render_tracebacks = False
        self._tally: Tally | None = None
        self._draws = SameDraws({})
        self._caught = CaughtExceptions()
        self._plugins.register(self._draws)
        self._plugins.register(self._caught)
        if self._variation:
            stage.keep_fixtures_alive()
            self._plugins.register(self._variation)

    def run(self, request: Request) -> Observation:
        with events.unheard:  # or it would get a copy of its file
            self._tally = Tally(request.watch.tally) if request.watch.tally else None
        observation = self._stage.run(self._run, request)
        if observation.ending is Ending.BROKEN and self._variation and not self._render_tracebacks:
            self._render_tracebacks = True  # a report hook may have needed the real thing
            return self.run(request)
        may_run_again = self._variation and not observation.is_last
        if may_run_again and any(each.is_from_a_finalizer for each in observation.failures):
            observation = self._stage.run(self._run_without_garbage, request)
        if self._used_folder:  # thousands of reruns could fill the disk
            shutil.rmtree(self._used_folder, ignore_errors=True)
        return replace(
            observation, each=self._each, stopped_at=self._stopped_at, reaching=self._reaching
        )

    def close(self, allowed: Footprint | None) -> bool:
        is_tidy = self._stage.close(allowed)
        for plugin in filter(None, (self._variation, self._draws, self._caught)):
            self._plugins.unregister(plugin)
        return is_tidy

    def _run_without_garbage(self, request: Request) -> Observation:
        """Runs again, since the finalizer may have been that of an earlier rerun's object."""
        internals.collect_garbage_quietly(self._items[-1].config)
        return self._run(request)

    def _run(self, request: Request) -> Observation:
        if request.watch.script:
            from ..library.trying import tried

            return Observation(Ending.PASSED, tried=tried(request.watch.script))
        if self._variation:
            self._take_over(self._items[-1], self._carryovers[0])
            with events.unheard:
                self._stage.guard.files.lay_out(self._before)
            return self._run_again(self._variation, request)
        stage, writers = self._stage, dict[str, int]()
        for number, (item, successor) in enumerate(itertools.pairwise([*self._items, None])):
            assert item
            self._take_over(item, self._carryovers.get(number, _PLAIN))
            is_watched = request.watch.each and number in self._carryovers
            if is_watched:
                observation = self._run_repeatedly(item, successor, request.watch.each)
                self._each[number] = observation
            elif request.candidates[number] or number == request.watch.survey_earlier:
                observation = self._run_edited(request.candidates[number], item, successor)
                self._each[number] = observation
            else:
                observation = stage.protocol.run_original(item, successor)
            if not (successor or is_watched):
                break
            if len(touched := stage.guard.seen.files) > len(writers):
                writers = dict.fromkeys(touched, number) | writers
            if servers := stage.guard.take_servers():  # an order goes on, to find all such tests
                self._reaching[number] = servers
            is_over = stage.alarm.rang or stage.guard.refusal or (servers and is_watched)
            if is_over or not observation.ending.is_ordinary:
                self._stopped_at = number
                return replace(observation, survey=None)
        return replace(observation, writers=writers)

    def _take_over(self, item: pytest.Item, carryover: Carryover) -> None:
        self._draws.draws, self._stage.protocol.timeout = carryover.draws, carryover.timeout
        if carryover.examples is not None and isinstance(item, pytest.DoctestItem):
            item.dtest.examples = list(carryover.examples)

    def _run_repeatedly(
        self, item: pytest.Item, successor: pytest.Item | None, times: int
    ) -> Observation:
        """Returns how the first run ended, and whether the others agreed."""
        protocol, runs = self._stage.protocol, []
        for _ in range(times - 1):
            copy = internals.clone(item, protocol.class_for(item))
            runs.append(protocol.run(copy, item.parent))
            internals.release(copy)
        runs.append(protocol.run_original(item, successor))
        return replace(runs[0], is_steady=len({each.ending for each in runs}) == 1)

    def _run_edited(
        self, candidate: Candidate | None, item: pytest.Item, successor: pytest.Item | None
    ) -> Observation:
        """Runs an earlier test. With no candidate, it is surveyed."""
        assert self._variation_of
        variation = self._variation_of(item)
        with variation.in_effect(candidate or variation.begin_survey(None), item):
            observation = self._stage.protocol.run_original(item, successor)
        survey = None if candidate else variation.end_survey()
        if variation.refusal:
            return aborted(variation.refusal)
        return replace(observation, survey=survey)

    def _run_again(self, variation: Variation, request: Request) -> Observation:
        if candidate := request.candidates[-1]:
            observation = self._run_a_copy(variation, candidate, request)
            if request.allowed and request.allowed.effects:  # a teardown is part of the verdict
                variation.drop_what_inputs_built(request.changed)
            return observation
        candidate = variation.begin_survey(request.watch.example, self._tally)
        try:
            observation = self._run_a_copy(variation, candidate, request)
        except BaseException:
            variation.give_up_survey()
            raise
        survey = variation.end_survey()
        variation.drop_what_inputs_built(survey.original.names)  # so the guard sees it happen
        return replace(observation, survey=survey)

    def _run_a_copy(
        self, variation: Variation, candidate: Candidate, request: Request
    ) -> Observation:
        stage, watch, original = self._stage, request.watch, self._items[-1]
        item = internals.clone(original, stage.protocol.class_for(original))
        lines: dict[Line, int] = {}
        variables: dict[str, str] = {}
        chances: Collection[str] = ()
        self._caught.found.clear()
        if not self._render_tracebacks:
            internals.skip_tracebacks(item)
        try:
            with contextlib.ExitStack() as stack:
                stack.enter_context(variation.applied(candidate, item, watch.comparison))
                if watch.variables or request.unset:
                    stack.enter_context(variables_noted(variables, request.unset))
                if request.elsewhere:
                    _move_to(request.elsewhere)
                if request.moment:
                    stack.enter_context(at_that_moment(request.moment))
                if watch.caught:
                    self._caught.is_under_test = variation.functions.sources.is_under_test
                    stack.callback(setattr, self._caught, "is_under_test", None)
                if watch.lines:
                    trace = Trace(variation.functions.sources.is_under_test, with_expressions=True)
                    stack.enter_context(trace.recording())
                    lines = trace.hits
                if watch.chances:
                    watcher = Watcher(is_test_code := variation.functions.sources.is_test_code)
                    stack.enter_context((trace := Trace(is_test_code, watcher=watcher)).recording())
                    chances, lines = watcher.chances, trace.hits
                stage.guard.refusal = ""  # so far it has only torn down an earlier candidate
                # With the parent as the next item, only function-scoped fixtures are torn down.
                successor = None if request.tear_down_all else item.parent
                observation = stage.protocol.run(item, successor)
        finally:
            folder = item.funcargs.get("tmp_path")
            if isinstance(folder, Path) and stage.temp in folder.parents:
                self._used_folder = folder
            internals.release(item)
        if variation.refusal:
            return aborted(variation.refusal)
        if watch.caught:
            seen = {CAUGHT: frozenset(self._caught.found)}
            failures = (replace(f, looked_at={**f.looked_at, **seen}) for f in observation.failures)
            observation = replace(observation, failures=tuple(failures))
        operands = variation.functions.swap.operands.seen
        observation = replace(observation, files_read=variation.in_use())
        return replace(
            observation, operands=operands, lines=lines, variables=variables, chances=chances
        )


def _move_to(variables: Sequence[tuple[str, str]]) -> None:
    """Moves to another time zone or locale, for the rest of this process's life."""
    with events.unheard:
        os.environ.update(variables)
    if hasattr(time, "tzset"):
        time.tzset()
    with contextlib.suppress(locale.Error):
        locale.setlocale(locale.LC_ALL, dict(variables).get("LC_ALL"))


def serve(
    session: pytest.Session,
    find: Finder,
    channel: Channel,
    temp: Path,
    released: Released | None = None,
) -> None:
    """Serves one job. It gets ready before it hears of that, so it can be started ahead of time.

    A forked runner is told what its template has released.
    """
    faulthandler.disable()
    system.disable_core_dumps()
    internals.leave_xdist(session.config)
    own_pid, leave, pid = os.getpid(), system.exit_at_once, os.getpid
    with isolated_io(session.config, temp), contextlib.ExitStack() as stack:
        stack.enter_context(contextlib.suppress(EOFError, ConnectionError))
        job: Job = channel.receive()
        stage = Stage(session, temp, Alarm(), job.protection, released)
        stack.enter_context(redirect.writing_to(stage.guard.files))  # threads work between reruns
        if job.identity:
            vars(session.config).update(workerinput=job.identity, workeroutput={})
            os.environ.update(variables_of(job.identity))
        found = find(job.addresses)
        if None in found:
            which = job.addresses[found.index(None)].names[-1] if found[-1] else "this test"
            lost = Observation(Ending.BROKEN, f"a new pytest does not collect {which}")
            channel.send(replace(lost, each={n: lost for n, item in enumerate(found) if not item}))
            return
        loop = _loop_for(job, list(filter(None, found)), stage)
        channel.send(own_pid)
        order = "run"
        while order == "run":
            order, content, seconds = channel.receive()
            if order == "run" and content.watch.survey_earlier is not None:
                gc.unfreeze()  # a survey asks the collector who holds a value
            stage.alarm.seconds = None if system.can_ring_others() else seconds
            answer = loop.run(content) if order == "run" else loop.close(content)
            if pid() != own_pid:  # the test forked, and its child came back here
                leave(1)
            if order == "close" and released:
                os.closerange(3, own := channel.connection.fileno())
                os.closerange(own + 1, _MOST_DESCRIPTORS)
                channel.send(answer)
                leave(0)
            channel.send(answer)


def _loop_for(job: Job, items: list[pytest.Item], stage: Stage) -> Loop:
    def variation_of(item: pytest.Item) -> Variation:
        return Variation(item, item_settings(item, job.settings))

    if not job.is_reused:
        items[-1].config.option.tbstyle = "no"  # no one reads them, and they are slow to make
        gc.freeze()  # or a collection would copy every page that the fork shares
    return Loop(items, job.carryovers, stage, variation_of, is_reused=job.is_reused)
