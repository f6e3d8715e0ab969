"""The life of a runner process, forked or spawned."""

from __future__ import annotations

import contextlib
import faulthandler
import os
from collections.abc import Sequence
from pathlib import Path

import pytest

from ..options import item_settings
from ..subjects.variation import Variation
from . import system
from .alarm import Alarm
from .channel import Channel
from .core import Core, Guarded
from .lineup import Lineup
from .protocol import Ending, Job, Outcome
from .quarters import quarters


def serve(found: Sequence[pytest.Item | None], job: Job, channel: Channel, temp: Path) -> None:
    """`found` has the item at each of the job's addresses."""
    if (item := found[-1]) is None or not all(found):
        which = "this test" if item is None else job.addresses[found.index(None)].names[-1]
        channel.send(Outcome(Ending.BROKEN, f"a new pytest does not collect {which}"))
        return
    faulthandler.disable()
    system.disable_core_dumps()
    for plugin in item.config.pluginmanager.get_plugins():
        if type(plugin).__name__ == "WorkerInteractor":  # xdist's line to its controller
            item.config.pluginmanager.unregister(plugin)
    own_pid, leave, pid = os.getpid(), os._exit, os.getpid
    alarm = Alarm()
    with quarters(item.config, temp):
        core: Guarded
        if job.prelude:
            core = Lineup(list(filter(None, found)), job, temp, alarm)
        else:
            core = Core(item, Variation(item, item_settings(item, job.settings)), temp, alarm)
        channel.send(own_pid)
        with contextlib.suppress(EOFError, OSError):
            while True:
                order, content, seconds = channel.receive()
                alarm.seconds = None if system.can_ring_others() else seconds
                answer = core.run(content) if order == "run" else core.close(content)
                if pid() != own_pid:  # the test forked, and its child came back here
                    leave(1)
                channel.send(answer)
                if order == "close":
                    break
