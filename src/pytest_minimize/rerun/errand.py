"""The plugin inside a pytest that we started. It leaves the real run's files and caches alone."""

from __future__ import annotations

import contextlib
import gc
import os
import pickle
import socket
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import Any

import pytest

from . import system
from .address import Selection
from .alarm import Alarm
from .arguments import Need, sort_arguments
from .channel import Channel
from .fork import park
from .guard.footprint import Footprint
from .protocol import Briefing, Job, Outcome, Request
from .quarters import quarters
from .serve import serve
from .spawn import ERRAND_FILE, Errand
from .stage import Stage

_CACHE_WRITERS = ("lfplugin", "nfplugin", "stepwiseplugin")


class ErrandPlugin:
    def __init__(self, config: pytest.Config, words: list[str], temp: Path) -> None:
        """Made before the first conftest loads. `words` is pytest's own list of arguments."""
        self._temp = temp
        self._errand: Errand = pickle.loads((temp / ERRAND_FILE).read_bytes())
        self._channel = self._call_home()
        config.add_cleanup(self._channel.close)
        self._fence: Footprint | None = self._channel.receive()  # it may come much later
        self._selection = None
        kept: list[str] = []
        for argument in sort_arguments(config, words):  # now with those from addopts
            option = argument.option
            if option and argument.need is Need.NEVER and option.dest != "minimize_replay":
                if option.dest not in ("plugins", "override_ini"):
                    setattr(config.known_args_namespace, option.dest, option.default)
            else:
                kept += argument.words
        words[:] = kept
        if job := self._errand.job:
            config.known_args_namespace.file_or_dir = list(map(str, job.files))
        self.briefing = job if isinstance(job, Briefing) else None
        if isinstance(job, Job):
            config.pluginmanager.register(selection := Selection(job.addresses))
            self._selection = selection

    @pytest.hookimpl(wrapper=True)
    def pytest_cmdline_main(self, config: Any) -> Generator[None, object, object]:
        config.option.basetemp = str(self._temp / "pytest")
        config.option.log_file = os.devnull
        config.option.no_minimize = True
        if self._errand.workerinput is not None:
            config.workerinput, config.workeroutput = self._errand.workerinput, {}
        if self._errand.job:
            config.args = list(map(str, self._errand.job.files))
        return (yield)

    def pytest_sessionstart(self, session: pytest.Session) -> None:
        for name in _CACHE_WRITERS:
            if session.config.pluginmanager.has_plugin(name):
                session.config.pluginmanager.unregister(name=name)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool | None:
        selection = self._selection
        if session.testsfailed or self.briefing or not (selection or session.items):
            return None
        with self.collected() as channel:
            if selection is None:
                channel.send(self._run_the_command(session))
            elif self._errand.server is None:
                serve(session, lambda addresses: selection.items, channel, self._temp)
            else:
                self._leave_a_server(session, self._errand.server)
        return True

    def _run_the_command(self, session: pytest.Session) -> Outcome:
        """Only its last test counts."""
        system.disable_core_dumps()
        own_pid, items = os.getpid(), session.items
        with quarters(session.config, self._temp):
            stage = Stage(session, self._temp, Alarm(), self._errand.journal)

            def run(request: Request) -> Outcome:
                for item, successor in zip(items, [*items[1:], None], strict=True):
                    outcome = stage.protocol.run_original(item, successor)
                return outcome

            outcome = stage.run(run, Request(None, fence=self._fence))
        if os.getpid() != own_pid:  # the test forked, and its child came back here
            os._exit(1)
        return outcome

    @contextlib.contextmanager
    def collected(self) -> Iterator[Channel]:
        with contextlib.closing(self._channel):
            self._channel.send("collected")
            yield self._channel
        gc.freeze()  # collecting garbage is most of what it takes pytest to exit

    def _leave_a_server(self, session: pytest.Session, descriptor: int) -> None:
        os.set_inheritable(descriptor, False)
        with socket.socket(fileno=descriptor) as orders:
            park(session, orders, self._errand.parent, unwanted=self._channel.connection)
        self._channel.is_ready(None)  # what the session has started lasts until we are dismissed

    def _call_home(self) -> Channel:
        connection = socket.create_connection(("127.0.0.1", self._errand.port))
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        connection.sendall(self._errand.token)
        return Channel(connection)
