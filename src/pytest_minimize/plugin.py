"""pytest's entry point. It loads on every run, so it imports the rest only on demand."""

from __future__ import annotations

import os
from collections.abc import Generator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from . import hookspecs, options

if TYPE_CHECKING:
    from .outputs import Outputs
    from .report.result import Result

_ENVIRONMENT = pytest.StashKey[dict[str, str]]()
_SETTINGS = pytest.StashKey[options.Settings]()
_REPORTS = pytest.StashKey[list[Path]]()
_FILES = pytest.StashKey[list[Path]]()  # in the order that they were collected
_RESULTS: pytest.StashKey[list[Result]] = pytest.StashKey()
_OUTPUTS: pytest.StashKey[Outputs] = pytest.StashKey()
_FROM_WORKER = "minimize_results"


def pytest_addhooks(pluginmanager: pytest.PytestPluginManager) -> None:
    pluginmanager.add_hookspecs(hookspecs)


def pytest_addoption(parser: pytest.Parser) -> None:
    options.add_options(parser)


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config, args: list[str]) -> Generator[None]:
    if errand := os.environ.pop(options.ERRAND_VARIABLE, None):
        from .rerun.errand import ErrandPlugin

        early_config.pluginmanager.register(ErrandPlugin(early_config, args, Path(errand)))
    early_config.stash[_ENVIRONMENT] = dict(os.environ)  # before any conftest changes it
    if (file := early_config.known_args_namespace.minimize_replay) is not None:
        from .replay.plugin import ReplayPlugin

        early_config.pluginmanager.register(ReplayPlugin(early_config, file))
    return (yield)


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", options.MARKER_HELP)
    config.stash[_RESULTS], config.stash[_REPORTS], config.stash[_FILES] = [], [], []
    config.stash[_SETTINGS] = options.run_settings(config)
    if not hasattr(config, "workerinput"):
        config.stash[_REPORTS] = options.report_paths(config)


@pytest.hookimpl(tryfirst=True)
def pytest_sessionstart(session: pytest.Session) -> None:
    config = session.config
    if config.stash[_SETTINGS].requested and config.pluginmanager.has_plugin("dsession"):
        from .triage.workers import Controller

        config.pluginmanager.register(Controller(config))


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
        options.item_settings(item, settings)
        for item in items
        if item.get_closest_marker(options.MARKER)
    ]
    if settings.requested or any(own.requested and not own.opted_out for own in marked):
        from .triage.session import Triage

        environment = config.stash.get(_ENVIRONMENT, dict(os.environ))
        results, files = config.stash[_RESULTS], config.stash[_FILES]
        config.pluginmanager.register(Triage(config, settings, environment, results, files))


def pytest_ignore_collect(collection_path: Path) -> bool | None:
    return os.path.exists(os.path.join(collection_path, options.FOLDER_TAG)) or None


@pytest.hookimpl(optionalhook=True)
def pytest_testnodedown(node: Any) -> None:
    if sent := getattr(node, "workeroutput", {}).pop(_FROM_WORKER, None):
        from .report.transport import from_text

        node.config.stash[_RESULTS].extend(from_text(sent))


@pytest.hookimpl(trylast=True)  # after pytest has written its JUnit file
def pytest_sessionfinish(session: pytest.Session) -> None:
    config, results = session.config, session.config.stash[_RESULTS]
    reports = config.stash[_REPORTS]
    if hasattr(config, "workeroutput"):
        if results:
            from .report.transport import to_text

            config.workeroutput[_FROM_WORKER] = to_text(results)
    elif results or reports:
        from .outputs import Outputs
        from .report.causes import merged

        if config.pluginmanager.has_plugin("dsession"):
            results = merged(sorted(results, key=lambda result: result.nodeid))
        environment = config.stash.get(_ENVIRONMENT, os.environ)
        config.stash[_OUTPUTS] = Outputs(config, results, environment)
        config.stash[_OUTPUTS].write(reports)


def pytest_terminal_summary(
    terminalreporter: pytest.TerminalReporter, config: pytest.Config
) -> None:
    if outputs := config.stash.get(_OUTPUTS, None):
        outputs.summarize(terminalreporter)
