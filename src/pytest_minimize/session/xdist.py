"""xdist's controller and workers: what each tells the other about places and results."""

from __future__ import annotations

import contextlib
import dataclasses
import os
from collections import defaultdict
from collections.abc import Generator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from ..options import JOURNALS, Settings, may_minimize

if TYPE_CHECKING:
    from ..report.result import Result

LAYOUT, RESULTS, FILES = "minimize_layout", "minimize_results", "minimize_files"


def mirrored(config: pytest.Config, settings: Settings) -> tuple[Path, Settings]:
    """The folder from which commands are to run, and the settings for saving.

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
    from ..report.result import to_text
    from ..reproduction.store import contents

    config.workeroutput[RESULTS] = to_text(results)
    if LAYOUT in config.workerinput:
        directory = mirrored(config, settings)[1].directory
        config.workeroutput[FILES] = contents(directory / r.replay for r in results if r.replay)


class XdistController:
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
            from ..report.result import from_text

            self._results += self._with_files(from_text(sent), output.pop(FILES, None))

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
                from .lost_worker import recover

                invocation = Invocation(self._config, self._environment)
                self._results += recover(node, self._reports[node], self._settings, invocation)

    def _with_files(self, results: list[Result], files: dict[str, bytes] | None) -> list[Result]:
        """Saves those of a worker that has a checkout of its own."""
        from ..remarks import Caution
        from ..report.describe import with_caution
        from ..reproduction.store import receive

        try:
            if files:
                receive(files, self._settings.directory)
        except (OSError, ValueError) as error:
            caution = Caution.STAYED_ON_WORKER(why=str(error))
            return [with_caution(each, caution) if each.command else each for each in results]
        return results
