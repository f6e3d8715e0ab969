"""The plugin inside a pytest that we started. It leaves the real run's files and caches alone."""

from __future__ import annotations

import contextlib
import gc
import importlib
import os
import pickle
import socket
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pytest

from .. import internals, system
from ..guard import guard
from ..observe import used
from ..options import ORDERS_VARIABLE
from . import stand_in
from .collected import Collected
from .invocation import Need, sort_arguments, variables_of
from .loop import Loop, serve
from .moved_imports import MovedImports
from .preloaded import Preloaded, imported_files
from .process import Channel
from .protocol import Carryover, Request, Selection
from .quiet import isolated_io
from .scenario import Observation
from .signals import Alarm
from .spawn import REQUEST_FILE, ChildRequest, Go
from .stage import Stage
from .template import Parked, park


class ChildPlugin:
    def __init__(self, config: pytest.Config, words: list[str], temp: Path) -> None:
        """Runs before the first conftest loads. `words` is pytest's own list of arguments."""
        request: ChildRequest = pickle.loads((temp / REQUEST_FILE).read_bytes())
        self._temp, self._request = temp, request
        self._orders = os.environ.pop(ORDERS_VARIABLE, None)
        if file := os.environ.pop(stand_in.VARIABLE, None):
            config.pluginmanager.register(stand_in.StandIn(Path(file)))
        self._channel = self._call_home()
        config.add_cleanup(self._channel.close)
        self._channel.send(imported_files())
        kept: list[str] = []
        for argument in sort_arguments(config, words):  # now with those from addopts
            option = argument.option
            if option and argument.need is Need.NEVER and option.dest != "minimize_replay":
                if option.dest not in ("plugins", "override_ini"):
                    setattr(config.known_args_namespace, option.dest, option.default)
            else:
                kept += argument.words
        words[:] = kept
        self._go: Go = self._channel.receive()
        self._selection: Selection | None = None
        importlib.invalidate_caches()  # another version may have taken the place of the code
        if self._orders and not self._go.job:
            guard.stop_in_child()
            with self._ready():
                self._leave_a_template(config, Preloaded(config), self._orders)
            system.exit_at_once(0)
        if request.moves:
            MovedImports(request.moves)
        if self._go.has_new_rules:
            guard.restart_in_child()
        self._operations: Callable[[], Sequence[Any]] = tuple
        if self._go.recorded is not None:
            from ..library.recorder import start_recording

            self._operations = start_recording(str(config.rootpath), self._go.recorded).operations
        if job := self._go.job:
            os.environ.update(variables_of(job.identity) if job.identity else {})
            used.start_noting(job.notes_files, job.notes_functions_in)
            config.known_args_namespace.file_or_dir = list(map(str, job.files))
            self._selection = Selection(job.addresses)
            config.pluginmanager.register(self._selection)

    @pytest.hookimpl(wrapper=True)
    def pytest_cmdline_main(self, config: Any) -> Generator[None, object, object]:
        config.option.basetemp = str(self._temp / "pytest")
        config.option.log_file = os.devnull
        config.option.no_minimize = True
        job = self._go.job
        if (worker := (job and job.identity) or self._request.workerinput) is not None:
            config.workerinput, config.workeroutput = worker, {}
        if job:
            config.args = list(map(str, job.files))
        return (yield)

    def pytest_sessionstart(self, session: pytest.Session) -> None:
        internals.stop_writing_the_cache(session.config)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool | None:
        selection = self._selection
        # On older code, one file may fail to import while the tests of the others can run.
        is_whole = not session.testsfailed or (selection and any(selection.items))
        if not is_whole or not (selection or session.items):
            return None
        with self._ready() as channel:
            if selection is None:
                channel.send(self._run_the_command(session))
            elif self._orders is None:
                serve(session, lambda addresses: selection.items, channel, self._temp)
            else:
                self._leave_a_template(session.config, Collected(session), self._orders)
        return True

    def _run_the_command(self, session: pytest.Session) -> Observation:
        """Runs the tests of the command line, and returns how the last one ended."""
        system.disable_core_dumps()
        own_pid, items = os.getpid(), session.items
        with isolated_io(session.config, self._temp):
            stage = Stage(session, self._temp, Alarm(), self._request.protection)
            request = Request((None,) * len(items), allowed=self._go.allowed)
            carryovers = [Carryover(timeout=self._go.timeout)] * len(items)
            observation = Loop(items, carryovers, stage).run(request)
            stage.protocol.close()
        if os.getpid() != own_pid:  # the test forked, and its child came back here
            system.exit_at_once(1)
        return replace(observation, operations=self._operations())

    @contextlib.contextmanager
    def _ready(self) -> Iterator[Channel]:
        with contextlib.closing(self._channel):
            self._channel.send("ready")
            yield self._channel
        gc.freeze()  # collecting garbage is most of what it takes pytest to exit

    def _leave_a_template(self, config: pytest.Config, parked: Parked, descriptor: str) -> None:
        with socket.socket(fileno=int(descriptor)) as orders:
            orders.set_inheritable(False)
            park(config, parked, orders, self._request.parent, unwanted=self._channel.connection)
        self._channel.is_ready(None)  # what the session has started lasts until we are dismissed

    def _call_home(self) -> Channel:
        connection = socket.create_connection(("127.0.0.1", self._request.port))
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        connection.sendall(self._request.token)
        return Channel(connection)
