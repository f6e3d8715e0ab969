"""Under pytest-xdist: what the controller tells its workers, and what it takes back from them."""

from __future__ import annotations

import contextlib
import dataclasses
import os
from collections import defaultdict
from collections.abc import Generator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from .options import Settings, may_minimize

if TYPE_CHECKING:
    from .report.result import Result

_LAYOUT, _RESULTS, _FILES = "minimize_layout", "minimize_results", "minimize_files"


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
                node.workerinput[_LAYOUT] = [Path(os.path.relpath(*p)).as_posix() for p in paths]

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._reports[getattr(report, "node", None)].append(report)

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        if (output := getattr(node, "workeroutput", None)) is None:
            self._lost.append(node)
        elif sent := output.pop(_RESULTS, None):
            from .report.transport import from_text

            self._results += (results := from_text(sent))
            if files := output.pop(_FILES, None):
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
        for node in self._lost if may_minimize(self._config) else ():
            if any(report.failed for report in self._reports[node]):
                from .rerun.invocation import Invocation
                from .triage.losses import recover

                invocation = Invocation(self._config, self._environment)
                self._results += recover(node, self._reports[node], self._settings, invocation)

    def _save(self, files: dict[str, bytes], results: list[Result]) -> None:
        from .replay.store import receive

        try:
            receive(files, self._settings.directory)
        except (OSError, ValueError) as error:
            for result in results:
                result.warnings += [f"its files stayed on the worker: {error}"] * bool(
                    result.command
                )


def mirrored(config: pytest.Config, settings: Settings) -> tuple[Path, Settings]:
    """The folder from which commands are to run, and the settings for saving.

    A worker with a checkout of its own uses the controller's places in it, so that every path in
    its results holds for the controller too.
    """
    if layout := getattr(config, "workerinput", {}).get(_LAYOUT):
        folder = Path(os.path.normpath(config.rootpath / layout[0]))
        if folder.is_dir():
            directory = Path(os.path.normpath(folder / layout[1]))
            return folder, dataclasses.replace(settings, directory=directory)
    return config.invocation_params.dir, settings


def hand_over(config: Any, settings: Settings, results: list[Result]) -> None:
    from .replay.store import contents
    from .report.transport import to_text

    config.workeroutput[_RESULTS] = to_text(results)
    if _LAYOUT in config.workerinput:
        directory = mirrored(config, settings)[1].directory
        config.workeroutput[_FILES] = contents(directory / r.replay for r in results if r.replay)
