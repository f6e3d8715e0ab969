"""The life of a runner process, forked or spawned."""

from __future__ import annotations

import contextlib
import faulthandler
import os
from collections.abc import Callable, Sequence
from pathlib import Path

import pytest

from .. import system
from ..inputs.variation import Variation
from ..marker import item_settings
from .address import Address
from .alarm import Alarm
from .core import Core
from .descriptors import Released, writable
from .isolated_io import isolated_io
from .lineup import Lineup
from .pool import variables_of
from .process import Channel
from .protocol import Ending, Job, Outcome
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
    for plugin in session.config.pluginmanager.get_plugins():
        if type(plugin).__name__ == "WorkerInteractor":  # xdist's line to its controller
            session.config.pluginmanager.unregister(plugin)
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
            channel.send(Outcome(Ending.BROKEN, f"a new pytest does not collect {which}"))
            return
        core = _core_for(job, list(filter(None, found)), stage)
        channel.send(own_pid)
        order = "run"
        while order == "run":
            order, content, seconds = channel.receive()
            stage.alarm.seconds = None if system.can_ring_others() else seconds
            answer = core.run(content) if order == "run" else core.close(content)
            if pid() != own_pid:  # the test forked, and its child came back here
                leave(1)
            if order == "close" and released:
                os.closerange(3, own := channel.connection.fileno())
                os.closerange(own + 1, _MOST_DESCRIPTORS)
                channel.send(answer)
                leave(0)
            channel.send(answer)


def _core_for(job: Job, items: list[pytest.Item], stage: Stage) -> Core | Lineup:
    if job.examples is not None and isinstance(items[-1], pytest.DoctestItem):
        items[-1].dtest.examples = list(job.examples)
    if job.prelude:
        return Lineup(items, job, stage)
    return Core(items[0], Variation(items[0], item_settings(items[0], job.settings)), stage)
