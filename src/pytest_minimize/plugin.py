"""pytest's entry point. It loads on every run, so it imports the rest only on demand."""

from __future__ import annotations

import os
import time
from collections.abc import Generator
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

from . import hookspecs, internals, marker, options

if TYPE_CHECKING:
    from .observe.real_run import RealRun
    from .report.result import Result
    from .session.outputs import Outputs

_ENVIRONMENT = pytest.StashKey[dict[str, str]]()
_SETTINGS = pytest.StashKey[options.Settings]()
_REPORTS = pytest.StashKey[list[Path]]()
_FILES = pytest.StashKey[list[Path]]()  # in the order that they were collected
_RESULTS: pytest.StashKey[list[Result]] = pytest.StashKey()
_OUTPUTS: pytest.StashKey[Outputs] = pytest.StashKey()
_LINE = pytest.StashKey[object]()
_BEGAN = pytest.StashKey[int]()
_REAL_RUN: pytest.StashKey[RealRun] = pytest.StashKey()
_CHILD = "minimize-child"


def pytest_addhooks(pluginmanager: pytest.PytestPluginManager) -> None:
    pluginmanager.add_hookspecs(hookspecs)


def pytest_addoption(parser: pytest.Parser) -> None:
    options.add_options(parser)


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config, args: list[str]) -> Generator[None]:
    internals.stop_rewriting_our_modules(early_config)
    if child := os.environ.pop(options.CHILD_VARIABLE, None):
        from .runner.child import ChildPlugin

        early_config.pluginmanager.register(ChildPlugin(early_config, args, Path(child)), _CHILD)
    elif os.path.exists(early_config.rootpath / options.JOURNALS):
        from .guard.repair import repair

        repair(early_config.rootpath)
    early_config.stash[options.BEFORE_CONFTESTS] = set(vars(early_config.known_args_namespace))
    early_config.stash[_ENVIRONMENT] = dict(os.environ)  # before any conftest changes it
    early_config.stash[_BEGAN] = time.time_ns()
    if early_config.known_args_namespace.minimize and not child:
        _real_run(early_config)  # a conftest may read secrets, or start a server
    if (file := early_config.known_args_namespace.minimize_replay) is not None:
        from .session.replay import ReplayPlugin

        early_config.pluginmanager.register(
            ReplayPlugin(early_config, file, is_checked=bool(child))
        )
    return (yield)


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", marker.MARKER_HELP)
    config.stash[_RESULTS], config.stash[_REPORTS], config.stash[_FILES] = [], [], []
    config.stash[_SETTINGS] = options.run_settings(config)
    if not hasattr(config, "workerinput"):
        config.stash[_REPORTS] = options.report_paths(config)
    else:  # other plugins expect plain data there
        config.stash[_LINE] = config.workerinput.pop(options.WORKER_LINE, None)
        if known := config.workerinput.pop(options.WORKER_SERVERS, None):
            real = _real_run(config)
            real.servers = real.servers._replace(began=known[0], old=frozenset(known[1]))


@pytest.hookimpl(tryfirst=True)
def pytest_sessionstart(session: pytest.Session) -> None:
    config = session.config
    plugins, settings = config.pluginmanager, config.stash[_SETTINGS]
    if plugins.has_plugin("dsession"):
        from .session.xdist import XdistController

        if options.may_minimize(config):  # only the workers know whether a test has the marker
            from .session.xdist import WaitingWorkers

            plugins.register(WaitingWorkers(config, catches_signals=settings.requested))
        plugins.register(
            XdistController(
                config,
                settings,
                _environment(config),
                config.stash[_RESULTS],
                lambda: _real_run(config).servers,
            )
        )
    elif (child := plugins.get_plugin(_CHILD)) and child.briefing:
        from .session.lost_worker import LostWorkerRecovery

        plugins.register(
            LostWorkerRecovery(child, child.briefing, _environment(config), config.stash[_FILES])
        )


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(
    collector: pytest.Collector,
) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
    report = yield
    if isinstance(collector, pytest.File) and not report.failed:
        collector.config.stash[_FILES].append(collector.path)
    return report


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    if not options.may_minimize(config):
        return
    settings = config.stash[_SETTINGS]
    marked = [
        marker.item_settings(item, settings)
        for item in items
        if item.get_closest_marker(marker.MARKER)
    ]
    if settings.requested or any(own.requested and not own.opted_out for own in marked):
        from .runner.invocation import Invocation
        from .session.recorder import Recorder
        from .session.xdist import mirrored

        folder, settings = mirrored(config, settings)
        invocation = Invocation(config, _environment(config), folder)
        results, files = config.stash[_RESULTS], config.stash[_FILES]
        line = config.stash.get(_LINE, None)
        config.pluginmanager.register(real := _real_run(config))
        config.pluginmanager.register(Recorder(invocation, settings, results, files, real, line))


def pytest_ignore_collect(collection_path: Path) -> bool | None:
    return os.path.exists(os.path.join(collection_path, options.FOLDER_TAG)) or None


@pytest.hookimpl(trylast=True)  # after pytest has written its JUnit file
def pytest_sessionfinish(session: pytest.Session) -> None:
    config, results = session.config, session.config.stash[_RESULTS]
    reports = config.stash[_REPORTS]
    if hasattr(config, "workeroutput"):
        if results:
            from .session.xdist import hand_over

            hand_over(config, config.stash[_SETTINGS], results)
    elif results or reports:
        from .report.causes import merged
        from .session.outputs import Outputs

        if config.pluginmanager.has_plugin("dsession"):
            results = merged(sorted(results, key=lambda result: result.nodeid))
        config.stash[_OUTPUTS] = Outputs(config, results, _environment(config))
        config.stash[_OUTPUTS].write(reports)


def pytest_terminal_summary(
    terminalreporter: pytest.TerminalReporter, config: pytest.Config
) -> None:
    if outputs := config.stash.get(_OUTPUTS, None):
        outputs.summarize(terminalreporter)


def _environment(config: pytest.Config) -> dict[str, str]:
    return config.stash.get(_ENVIRONMENT, None) or dict(os.environ)


def _real_run(config: pytest.Config) -> RealRun:
    """Starts to watch the run, unless that has begun already."""
    if _REAL_RUN not in config.stash:
        from .guard.servers import Servers
        from .observe.real_run import RealRun

        began = config.stash.get(_BEGAN, time.time_ns())
        config.stash[_REAL_RUN] = RealRun(Servers.of_this_machine(began), config.rootpath)
        config.add_cleanup(config.stash[_REAL_RUN].stop)
    return config.stash[_REAL_RUN]
