"""pytest's entry point. It loads on every run, so it imports the rest only on demand."""

from __future__ import annotations

import functools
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
    from .runner.launchers import Loaded
    from .session.terminal import Terminal

_ENVIRONMENT = pytest.StashKey[dict[str, str]]()
_SETTINGS = pytest.StashKey[options.Settings]()
_REPORTS = pytest.StashKey[list[Path]]()
_FILES = pytest.StashKey[list[Path]]()  # in the order that they were collected
_RESULTS: pytest.StashKey[list[Result]] = pytest.StashKey()
_TERMINAL: pytest.StashKey[Terminal] = pytest.StashKey()
_EARLY: pytest.StashKey[Loaded | None] = pytest.StashKey()
_LINE = pytest.StashKey[object]()
_BEGAN = pytest.StashKey[int]()
_REAL_RUN: pytest.StashKey[RealRun] = pytest.StashKey()


def pytest_addhooks(pluginmanager: pytest.PytestPluginManager) -> None:
    pluginmanager.add_hookspecs(hookspecs)


def pytest_addoption(parser: pytest.Parser) -> None:
    options.add_options(parser)


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config, args: list[str]) -> Generator[None]:
    internals.stop_rewriting_our_modules(early_config)
    if child := os.environ.pop(options.CHILD_VARIABLE, None):
        from .runner.child import ChildPlugin

        early_config.pluginmanager.register(ChildPlugin(early_config, args, Path(child)))
    elif os.path.exists(early_config.rootpath / options.JOURNALS):
        from .guard.repair import repair

        repair(early_config.rootpath)
    early_config.stash[options.BEFORE_CONFTESTS] = set(vars(early_config.known_args_namespace))
    early_config.stash[_ENVIRONMENT] = dict(os.environ)  # before any conftest changes it
    early_config.stash[_BEGAN] = time.time_ns()
    if early_config.known_args_namespace.minimize and not child:
        from .runner import child as _  # noqa: F401 (so that no fork has to import it)
        from .runner.launchers import Loaded

        settings = options.run_settings(early_config, early_config.known_args_namespace)
        early_config.stash[_EARLY] = Loaded.early(early_config, settings)
        _real_run(early_config)  # a conftest may read secrets, or start a server
    if (file := early_config.known_args_namespace.minimize_replay) is not None:
        from .session.replay import ReplayPlugin

        replay = ReplayPlugin(early_config, file, is_checked=bool(child))
        early_config.pluginmanager.register(replay)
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
    # Only the workers know whether a test has the marker.
    if config.pluginmanager.has_plugin("dsession") and options.may_minimize(config):
        from .session.xdist import Controller

        settings, results = config.stash[_SETTINGS], config.stash[_RESULTS]
        servers, terminal = lambda: _real_run(config).servers, lambda: _terminal(config)
        config.pluginmanager.register(Controller(config, settings, results, servers, terminal))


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
    with_a_marker = (item for item in items if item.get_closest_marker(marker.MARKER))
    marked = [marker.item_settings(item, settings) for item in with_a_marker]
    if settings.requested or any(own.requested and not own.opted_out for own in marked):
        from .runner.invocation import Invocation
        from .session.recorder import Recorder

        folder, line = config.invocation_params.dir, None
        if channel := config.stash.get(_LINE, None):
            from .session.worker import ControllerLine, mirrored

            (folder, settings), line = mirrored(config, settings), ControllerLine(channel)
        invocation = Invocation(config, _environment(config), folder)
        results, files = config.stash[_RESULTS], config.stash[_FILES]
        config.pluginmanager.register(real := _real_run(config))
        terminal = functools.partial(_terminal, config)
        early = config.stash.get(_EARLY, None)
        recorder = Recorder(invocation, settings, results, files, real, early, terminal, line)
        config.pluginmanager.register(recorder)


def pytest_ignore_collect(collection_path: Path) -> bool | None:
    return os.path.exists(os.path.join(collection_path, options.FOLDER_TAG)) or None


@pytest.hookimpl(trylast=True)  # after pytest has written its JUnit file
def pytest_sessionfinish(session: pytest.Session) -> None:
    config, results = session.config, session.config.stash[_RESULTS]
    reports = config.stash[_REPORTS]
    if hasattr(config, "workeroutput"):
        if results:
            from .session.worker import hand_over

            hand_over(config, config.stash[_SETTINGS], results)
    elif results or reports:
        from .session.outputs import write_all

        write_all(config, results, reports, _environment(config))


def pytest_terminal_summary(config: pytest.Config) -> None:
    if (results := config.stash[_RESULTS]) and not hasattr(config, "workeroutput"):
        _terminal(config).summarize(results)


def _terminal(config: pytest.Config) -> Terminal:
    if _TERMINAL not in config.stash:
        from .session.terminal import Terminal

        config.stash[_TERMINAL] = Terminal(config, _environment(config))
    return config.stash[_TERMINAL]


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
