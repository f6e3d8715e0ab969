"""The life of a runner process, forked or spawned."""

from __future__ import annotations

import contextlib
import faulthandler
import gc
import os
from collections.abc import Callable, Sequence
from pathlib import Path

import pytest

from .. import internals, system
from ..inputs.variation import Variation
from ..marker import item_settings
from .descriptors import Released, writable
from .isolated_io import isolated_io
from .loop import Loop
from .pool import variables_of
from .process import Channel
from .protocol import Address, Job
from .scenario import Ending, Observation
from .signals import Alarm
from .stage import Stage

_MOST_DESCRIPTORS = 4096

Finder = Callable[[Sequence[Address]], Sequence[pytest.Item | None]]


def serve(
    session: pytest.Session,
    find: Finder,
    channel: Channel,
    temp: Path,
    released: Released | None = None,
) -> None:
    """It gets ready before it hears of its job, so that it can be started ahead of time.

    A forked runner is told what its server has released.
    """
    faulthandler.disable()
    system.disable_core_dumps()
    internals.leave_xdist(session.config)
    own_pid, leave, pid = os.getpid(), os._exit, os.getpid
    with isolated_io(session.config, temp), contextlib.suppress(EOFError, ConnectionError):
        job: Job = channel.receive()
        alarm = Alarm()
        if released:
            released.take_up(alarm.ring)
        stage = Stage(session, temp, alarm, job.journal, writable(session.config), released)
        if job.identity:
            vars(session.config).update(workerinput=job.identity, workeroutput={})
            os.environ.update(variables_of(job.identity))
        found = find(job.addresses)
        if None in found:
            which = job.addresses[found.index(None)].names[-1] if found[-1] else "this test"
            channel.send(Observation(Ending.BROKEN, f"a new pytest does not collect {which}"))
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

    if job.examples is not None and isinstance(items[-1], pytest.DoctestItem):
        items[-1].dtest.examples = list(job.examples)
    if not job.is_reused:
        items[-1].config.option.tbstyle = "no"  # no one reads them, and they are slow to make
        gc.freeze()  # or a collection would copy every page that the fork shares
    return Loop(items, stage, variation_of, is_reused=job.is_reused)
