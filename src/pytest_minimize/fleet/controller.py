"""On xdist's controller: what it tells its workers, and what it takes back from them."""

from __future__ import annotations

import contextlib
import os
from collections import defaultdict
from collections.abc import Generator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from ..options import JOURNALS, Settings, may_minimize
from .worker import FILES, LAYOUT, RESULTS

if TYPE_CHECKING:
    from ..report.result import Result


class Fleet:
    """A plugin on the controller. It is there on every run, so it imports only on demand."""

    def __init__(
        self,
        config: pytest.Config,
        settings: Settings,
        environment: dict[str, str],
        results: list[Result],
    ) -> None:
        self._config, self._settings, self._environment = config, settings, environment
        self._results = results
        self._reports: defaultdict[Any, list[pytest.TestReport]] = defaultdict(list)
        self._lost: list[Any] = []

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        if not node.gateway.spec.popen or node.gateway.spec.chdir:
            folder = self._config.invocation_params.dir
            with contextlib.suppress(ValueError):  # on another drive
                paths = (folder, self._config.rootpath), (self._settings.directory, folder)
                node.workerinput[LAYOUT] = [Path(os.path.relpath(*p)).as_posix() for p in paths]

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._reports[getattr(report, "node", None)].append(report)

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        if (output := getattr(node, "workeroutput", None)) is None:
            self._lost.append(node)
        elif sent := output.pop(RESULTS, None):
            from ..report.transport import from_text

            self._results += (results := from_text(sent))
            if files := output.pop(FILES, None):
                self._save(files, results)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtestloop(self) -> Generator[None, object, object]:
        try:
            result = yield
        except KeyboardInterrupt as stop:
            if type(stop) is not KeyboardInterrupt:  # xdist ends a run in this way after -x
                self._recover()
            raise
        self._recover()
        return result

    def _recover(self) -> None:
        if self._lost and (self._config.rootpath / JOURNALS).exists():
            from ..guard.repair import repair

            repair(self._config.rootpath)
        for node in self._lost if may_minimize(self._config) else ():
            if any(report.failed for report in self._reports[node]):
                from ..runner.invocation import Invocation
                from .losses import recover

                invocation = Invocation(self._config, self._environment)
                self._results += recover(node, self._reports[node], self._settings, invocation)

    def _save(self, files: dict[str, bytes], results: list[Result]) -> None:
        from ..reproduction.store import receive

        try:
            receive(files, self._settings.directory)
        except (OSError, ValueError) as error:
            for result in results:
                result.warnings += [f"its files stayed on the worker: {error}"] * bool(
                    result.command
                )
