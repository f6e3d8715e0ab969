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
from .arguments import Need, sort_arguments
from .channel import Channel
from .failures import FailureLog
from .fork import park
from .guard.fence import Fence
from .guard.footprint import Footprint
from .protocol import Briefing, Ending, Job, Outcome
from .quarters import quarters
from .serve import serve
from .spawn import ERRAND_FILE, Errand

_CACHE_WRITERS = ("lfplugin", "nfplugin", "stepwiseplugin")


class ErrandPlugin:
    def __init__(self, config: pytest.Config, words: list[str], temp: Path) -> None:
        """Made before the first conftest loads. `words` is pytest's own list of arguments."""
        self._temp = temp
        self._errand: Errand = pickle.loads((temp / ERRAND_FILE).read_bytes())
        self._channel = self._call_home()
        config.add_cleanup(self._channel.close)
        self._fence: Footprint | None = self._channel.receive()  # it may come much later
        self._log = FailureLog()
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

    @pytest.hookimpl(wrapper=True, trylast=True, specname="pytest_runtestloop")
    def pytest_runtestloop_watched(
        self, session: pytest.Session
    ) -> Generator[None, object, object]:
        if self._errand.job or not session.items:
            return (yield)
        system.disable_core_dumps()
        with self.collected() as channel:
            fence = Fence(self._temp)
            with quarters(session.config, self._temp), fence.watching(self._fence):
                result = yield
            ending = Ending.SKIPPED if self._log.skipped else Ending.PASSED
            failures = tuple(self._log.failures)
            outcome = Outcome(Ending.FAILED if failures else ending, failures=failures)
            channel.send(Outcome(Ending.BLOCKED, fence.refusal) if fence.refusal else outcome)
        return result

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool | None:
        if (selection := self._selection) is None or session.testsfailed:
            return None
        with self.collected() as channel:
            if self._errand.server is None:
                serve(session, lambda addresses: selection.items, channel, self._temp)
            else:
                self._leave_a_server(session, self._errand.server)
        return True

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if not self._errand.job:
            self._log.report_made(item, call, report)
        return report

    def pytest_runtest_logstart(self) -> None:
        self._log = FailureLog()  # only the last test counts

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._log.report_logged(report)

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
