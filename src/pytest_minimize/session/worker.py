"""An xdist worker's side: its line to the controller, and taking over other workers' failures."""

from __future__ import annotations

import contextlib
import dataclasses
import os
import pickle
import queue
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import pytest

from ..marker import item_settings
from ..observe.failure import Failure, FailureLog
from ..observe.real_run import News
from ..options import Settings
from ..reduction.finding import RealFailure, Unreduced
from ..remarks import Phrase, Reason, Remark, Status
from ..report.describe import describe
from ..report.result import Result, to_text
from ..reproduction.store import contents
from ..runner.signals import Interruption
from ..runner.task import FailedTest, Run
from .xdist import FILES, LAYOUT, RESULTS, Record

_UPDATE_SECONDS = 0.2
_dumps = pickle.dumps  # from before a test could patch it


class _Notes(NamedTuple):
    """What a worker has seen since it last sent any. It may die before its tests are over."""

    news: News
    set_ups: dict[frozenset[str], float]
    nodeid: str | None = None  # of a test that has failed
    facts: tuple[Any, ...] = ()


class ControllerLine:
    """A worker's line to the controller, which takes the place of the terminal."""

    def __init__(self, channel: Any) -> None:
        self._channel, self.interruption = channel, Interruption()
        self._due = 0.0
        self._orders: queue.SimpleQueue[tuple[str, Any]] | None = None

    def send_notes(self, run: Run, test: FailedTest | None = None) -> None:
        notes = _Notes(run.real.news(), run.history.set_ups)
        if test:
            log = test.log
            facts = log.failures, log.subtests, test.draws, test.shared_seconds, test.before
            notes = notes._replace(nodeid=test.item.nodeid, facts=facts)
        self._send("notes", _dumps(notes, 5))

    def wait(self, *, has_given_up: bool) -> list[Record] | None:
        """Returns what the other workers ran if this one is to minimize it, and else None."""
        if self._orders is None:
            self._orders = queue.SimpleQueue()
            self._channel.setcallback(self._heard, endmarker=("stop", "the end of the run"))
        self._send("waiting", has_given_up)
        while not self.interruption.cause:
            with contextlib.suppress(queue.Empty):
                order, records = self._orders.get(timeout=_UPDATE_SECONDS)
                return pickle.loads(records) if order == "lead" else None
        return None

    def show_progress(self, test: str, activity: Remark) -> None:
        if time.monotonic() >= self._due:
            self._due = time.monotonic() + _UPDATE_SECONDS
            self._send("progress", ascii(test)[1:-1], str(activity))

    def show_change(self, results: list[Result]) -> None:
        self._send("change", to_text(results))

    def show_cause(self, results: list[Result]) -> None:
        self._send("cause", to_text(results))

    def _heard(self, message: tuple[str, Any]) -> None:
        assert self._orders
        if message[0] == "stop":
            self.interruption.note(message[1])
        self._orders.put(message)

    def _send(self, *message: object) -> None:
        with contextlib.suppress(OSError):
            self._channel.send(message)


def take_over(
    records: Iterable[Record], session: pytest.Session, run: Run, known: set[str]
) -> tuple[list[FailedTest], list[Result]]:
    """Adds the records to the history, and returns their failures and the results of lost ones.

    With --dist=each, every worker runs every test, so the `known` failures are left out.
    """
    items, history = {item.nodeid: item for item in session.items}, run.history
    failed: list[FailedTest] = []
    lost: list[Result] = []

    def lose(nodeid: str, why: Remark) -> None:
        lost.append(describe(RealFailure(nodeid), Unreduced(Status.ERROR, Reason.LOST(why=why))))

    for record in records:
        facts = {}
        for notes in map(pickle.loads, record.notes):
            run.real.add(notes.news)
            history.set_ups = notes.set_ups | history.set_ups
            facts[notes.nodeid] = notes.facts
        history.begin_a_stretch()
        for ran in record.tests:
            has_crashed = record.crash is not None and ran is record.tests[-1]
            is_new = (has_crashed or ran.nodeid in facts) and ran.nodeid not in known
            known.update([ran.nodeid] * is_new)
            if (item := items.get(ran.nodeid)) is None:
                if is_new:
                    lose(ran.nodeid, Phrase.NOT_COLLECTED())
                continue
            history.add(item, ran.seconds, ran.outcome)
            if not is_new or not (settings := item_settings(item, run.settings)).requested:
                continue
            if record.is_lost and settings.isolation == "none":  # this process could die of it too
                settings = dataclasses.replace(settings, isolation="auto")
            test = FailedTest(item, settings, len(history.items) - 1, FailureLog(), ran.seconds)
            if ran.nodeid in facts:
                log, sent = test.log, facts[ran.nodeid]
                log.failures, log.subtests, test.draws, test.shared_seconds, test.before = sent
            elif record.crash:
                test.log.failures.append(Failure.of_crash(record.crash))
            else:
                lose(ran.nodeid, Phrase.UNKNOWN_DEATH())
                continue
            test.take_a_snapshot()
            failed.append(test)
    return failed, lost


def mirrored(config: pytest.Config, settings: Settings) -> tuple[Path, Settings]:
    """Returns the folder from which commands are to run, and the settings for saving.

    A worker with a checkout of its own uses the controller's places in it, so that every path in
    its results holds for the controller too.
    """
    if layout := getattr(config, "workerinput", {}).get(LAYOUT):
        folder = Path(os.path.normpath(config.rootpath / layout[0]))
        if folder.is_dir():
            directory = Path(os.path.normpath(folder / layout[1]))
            return folder, dataclasses.replace(settings, directory=directory)
    return config.invocation_params.dir, settings


def hand_over(config: Any, settings: Settings, results: list[Result]) -> None:
    config.workeroutput[RESULTS] = to_text(results)
    if LAYOUT in config.workerinput:
        directory = mirrored(config, settings)[1].directory
        patches = {Path(r.change.undo).name for r in results if r.change and r.change.undo}
        patches |= {Path(r.library_script.file).name for r in results if r.library_script}
        replays = (result.replay for result in results if result.replay)
        config.workeroutput[FILES] = contents(directory, replays, patches)
