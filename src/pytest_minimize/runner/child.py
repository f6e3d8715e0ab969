"""The plugin inside a pytest that we started. It leaves the real run's files and caches alone."""

from __future__ import annotations

import contextlib
import gc
import os
import pickle
import socket
from collections.abc import Generator, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import pytest

from .. import internals, system
from ..guard.rules import Footprint
from ..observe import opened
from . import stand_in
from .fork import park
from .invocation import Need, sort_arguments
from .loop import Loop, serve
from .paused import wait_for_orders
from .process import Channel
from .protocol import Briefing, Job, Request, Selection
from .quiet import isolated_io
from .scenario import Observation
from .signals import Alarm
from .spawn import REQUEST_FILE, ChildRequest
from .stage import Stage


class ChildPlugin:
    def __init__(self, config: pytest.Config, words: list[str], temp: Path) -> None:
        """Made before the first conftest loads. `words` is pytest's own list of arguments."""
        request: ChildRequest = pickle.loads((temp / REQUEST_FILE).read_bytes())
        if request.is_paused and request.server is not None:
            temp, server = wait_for_orders(request.server)
            request = replace(pickle.loads((temp / REQUEST_FILE).read_bytes()), server=server)
        self._temp, self._request = temp, request
        if file := os.environ.pop(stand_in.VARIABLE, None):
            config.pluginmanager.register(stand_in.StandIn(Path(file)))
        if request.databases:
            config.pluginmanager.register(request.databases)
        if isinstance(request.job, Job) and request.job.notes_opened:
            opened.start_noting()
        self._channel = self._call_home()
        config.add_cleanup(self._channel.close)
        self._allowed: Footprint | None = self._channel.receive()  # it may come much later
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
        if job := self._request.job:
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
        if self._request.workerinput is not None:
            config.workerinput, config.workeroutput = self._request.workerinput, {}
        if self._request.job:
            config.args = list(map(str, self._request.job.files))
        return (yield)

    def pytest_sessionstart(self, session: pytest.Session) -> None:
        internals.stop_writing_the_cache(session.config)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool | None:
        selection = self._selection
        if session.testsfailed or self.briefing or not (selection or session.items):
            return None
        with self.collected() as channel:
            if selection is None:
                channel.send(self._run_the_command(session))
            elif self._request.server is None:
                serve(session, lambda addresses: selection.items, channel, self._temp)
            else:
                self._leave_a_server(session, self._request.server)
        return True

    def _run_the_command(self, session: pytest.Session) -> Observation:
        """Only its last test counts."""
        system.disable_core_dumps()
        own_pid, items = os.getpid(), session.items
        with isolated_io(session.config, self._temp):
            stage = Stage(session, self._temp, Alarm(), self._request.protection)
            request = Request((None,) * len(items), allowed=self._allowed)
            observation = Loop(items, stage).run(request)
            stage.protocol.close()
        if os.getpid() != own_pid:  # the test forked, and its child came back here
            os._exit(1)
        return observation

    @contextlib.contextmanager
    def collected(self) -> Iterator[Channel]:
        with contextlib.closing(self._channel):
            self._channel.send("collected")
            yield self._channel
        gc.freeze()  # collecting garbage is most of what it takes pytest to exit

    def _leave_a_server(self, session: pytest.Session, descriptor: int) -> None:
        os.set_inheritable(descriptor, False)
        with socket.socket(fileno=descriptor) as orders:
            park(session, orders, self._request.parent, unwanted=self._channel.connection)
        self._channel.is_ready(None)  # what the session has started lasts until we are dismissed

    def _call_home(self) -> Channel:
        connection = socket.create_connection(("127.0.0.1", self._request.port))
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        connection.sendall(self._request.token)
        return Channel(connection)
