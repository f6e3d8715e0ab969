"""Running a test so that the real run hears nothing of it: no report, output, log or coverage."""

from __future__ import annotations

import contextlib
import functools
import io
import os
import sys
import tempfile
import warnings
from collections.abc import Generator, Iterable, Iterator
from pathlib import Path
from typing import Any

import pluggy
import pytest

from .. import internals, system
from ..guard.guard import Guard
from ..guard.patching import swapped
from ..observe.failure import FailureLog
from .descriptors import file_behind, leading_to_output
from .invocation import COVERAGE_VARIABLES
from .protocol import Timeout
from .scenario import Ending, Observation

EXITS = (SystemExit, KeyboardInterrupt, pytest.exit.Exception)
_MOST_STDERR = 100_000
_TEMP_VARIABLES = ("TMPDIR", "TEMP", "TMP")


class _Unreported:
    """An item's hooks, less those that would tell the real run about a rerun."""

    def __init__(self, log: FailureLog, guard: Guard, hooks: Any) -> None:
        self._hooks, self._guard, self._log = hooks, guard, log
        self.pytest_runtest_logreport = log.report_logged
        self.pytest_runtest_makereport = self._make_report

    def __getattr__(self, name: str) -> Any:
        return getattr(self._hooks, name)

    def _make_report(self, item: pytest.Item, call: pytest.CallInfo[None]) -> pytest.TestReport:
        """Calls the hook, which verdicts depend on, without any plugin that sends news from it."""
        hook = self._hooks.pytest_runtest_makereport
        try:
            with self._guard.reporting() as silenced:
                report: pytest.TestReport = hook(item=item, call=call)
        except BaseException:
            found = hook.get_hookimpls()
            senders = [each for each in found if getattr(each.function, "__code__", 0) in silenced]
            if not senders:
                raise
            with contextlib.ExitStack() as undo:
                _mute(senders, undo)
                return self._make_report(item, call)
        self._log.report_made(item, call, report)
        return report

    def pytest_exception_interact(self, **_: object) -> None:
        pass

    pytest_warning_recorded = type("Unheard", (), {"call_historic": lambda *_, **__: None})()


class QuietProtocol:
    """A plugin that runs items unreported. They have to be of a class from `class_for`."""

    def __init__(self, guard: Guard, temp: Path) -> None:
        self._guard = guard
        self._stderr = _open_stderr(temp)
        self._after_phases = contextlib.ExitStack()
        self._log = FailureLog()
        self._exit: BaseException | None = None
        self._classes: dict[type, Any] = {}
        self._phases: dict[str, float] = {}
        self.timeout: Timeout | None = None

    def class_for(self, item: pytest.Item) -> Any:
        if (kind := type(item)) not in self._classes:
            self._classes[kind] = internals.quiet_class(
                item, lambda hooks: _Unreported(self._log, self._guard, hooks)
            )
        return self._classes[kind]

    def run(self, item: pytest.Item, successor: object) -> Observation:
        """Runs the item, and tears down what the successor does not need."""
        self._stderr.truncate(0)
        self._log, self._exit, self._phases = FailureLog(self._read_stderr), None, {}
        with self._after_phases:
            item.config.hook.pytest_runtest_protocol(item=item, nextitem=successor)
        if self._exit:
            return exited(self._exit)
        if self._log.failures:
            return Observation(Ending.FAILED, failures=tuple(self._log.failures))
        subtests = self._log.subtests
        return Observation(
            Ending.SKIPPED if self._log.skipped else Ending.PASSED,
            skipped_subtests=subtests["skipped"] if subtests["passed"] else 0,
            phases=self._phases,
        )

    def close(self) -> None:
        self._stderr.close()

    def _read_stderr(self) -> bytes | None:
        self._stderr.seek(0)
        return self._stderr.read(_MOST_STDERR)

    def run_original(self, item: pytest.Item, successor: pytest.Item | None) -> Observation:
        """Runs the collected item itself, in a process that does so just once."""
        item.__class__ = self.class_for(item)
        try:
            return self.run(item, successor)
        finally:
            internals.forget_fixture_values(item)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item, nextitem: pytest.Item | None) -> bool:
        """Replaces pytest's own, which renders tracebacks, opens --pdb, and lets plugins retry."""
        try:
            if self._phase(item, "setup") and not item.config.getoption("setuponly", False):
                self._phase(item, "call")
        finally:
            self._phase(item, "teardown", nextitem=nextitem)
        self._after_phases.enter_context(self._keeping_news_in())
        return True

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self) -> None:
        self._shorten_the_timeout("setup")

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_call(self) -> None:
        self._shorten_the_timeout("call")

    def _shorten_the_timeout(self, phase: str) -> None:
        if self.timeout and self.timeout.phase == phase:
            system.shorten_the_timer(self.timeout.seconds)

    @contextlib.contextmanager
    def _keeping_news_in(self) -> Iterator[None]:
        """Stops the news that other plugins' wrappers send once the test is over."""
        with self._guard.reporting() as silenced:
            try:
                yield
            except BaseException:
                if not silenced:
                    raise

    def _phase(self, item: pytest.Item, when: Any, **arguments: object) -> bool:
        hooks = item.ihook
        step = functools.partial(getattr(hooks, f"pytest_runtest_{when}"), item=item, **arguments)
        call = pytest.CallInfo.from_call(step, when)
        self._phases[when] = call.duration
        self._guard.look_at_connections()
        report = hooks.pytest_runtest_makereport(item=item, call=call)
        hooks.pytest_runtest_logreport(report=report)
        if call.excinfo and isinstance(call.excinfo.value, EXITS[1:]):
            self._exit = call.excinfo.value
        return bool(report.passed)


def _open_stderr(temp: Path) -> io.FileIO:
    """Opens the file that children and native code write to. What Python prints goes nowhere."""
    return io.FileIO(temp / "stderr", "a+")


def exited(error: BaseException) -> Observation:
    return Observation(Ending.CRASHED, f"it raised {type(error).__name__}")


def _mute(implementations: Iterable[pluggy.HookImpl], undo: contextlib.ExitStack) -> None:
    """Mutes hooks in place. A plugin that is registered anew would lose its place in the order."""
    for each in implementations:
        stand_in = _wrapper if each.wrapper else _old_wrapper if each.hookwrapper else _nothing
        undo.enter_context(swapped(each, "function", stand_in))


def _wrapper(*_: object) -> Generator[None, object, object]:
    return (yield)


def _old_wrapper(*_: object) -> Generator[None]:
    yield


def _nothing(*_: object) -> None:
    return None


def _mute_reporters(config: pytest.Config, undo: contextlib.ExitStack) -> None:
    """Mutes the plugins that hear of a test in other ways than through its logged reports."""
    plugins = config.pluginmanager
    if listener := plugins.get_plugin("allure_listener"):
        for manager in (plugins, sys.modules["allure_commons"].plugin_manager):
            _mute(_implementations(manager, listener), undo)
    if session := plugins.get_plugin("pytest-benchmark"):
        undo.enter_context(swapped(session, "benchmarks", []))


def _implementations(manager: Any, plugin: object) -> list[pluggy.HookImpl]:
    hooks = manager.get_hookcallers(plugin) or ()
    return [each for hook in hooks for each in hook.get_hookimpls() if each.plugin is plugin]


@contextlib.contextmanager
def isolated_io(config: pytest.Config, temp: Path) -> Iterator[None]:
    """Keeps everything from the real run's terminal, logs, coverage and temporary folders."""
    with _own_temp(config, temp), _output_discarded(config, temp), contextlib.ExitStack() as undo:
        internals.uncapture_output(config, undo)
        internals.keep_suite_properties(config, undo)
        _stop_debuggers(config, undo)
        _detach_logs(config, undo)
        _pause_coverage(undo)
        _mute_reporters(config, undo)
        with warnings.catch_warnings():
            yield


@contextlib.contextmanager
def _own_temp(config: pytest.Config, temp: Path) -> Iterator[None]:
    (temp / "pytest").mkdir(exist_ok=True)
    root = internals.swap_temp_root(config, temp / "pytest")
    variables = {name: os.environ.pop(name, None) for name in _TEMP_VARIABLES + COVERAGE_VARIABLES}
    os.environ.update(dict.fromkeys(_TEMP_VARIABLES, str(temp)))
    folder, tempfile.tempdir = tempfile.tempdir, str(temp)
    try:
        yield
    finally:
        tempfile.tempdir = folder
        internals.swap_temp_root(config, root)
        for name, value in variables.items():
            os.environ.pop(name, None)
            if value is not None:
                os.environ[name] = value


@contextlib.contextmanager
def _output_discarded(config: pytest.Config, temp: Path) -> Iterator[None]:
    streams = sys.stdin, sys.stdout, sys.stderr
    for stream in streams[1:]:
        with contextlib.suppress(Exception):
            stream.flush()
    with (
        open(os.devnull, "r+", encoding="utf-8", errors="replace") as null,
        _open_stderr(temp) as stderr,
    ):
        saved = {d: os.dup(d) for d in {0, 2, *leading_to_output(config)} if file_behind(d)}
        for descriptor in saved:
            target = stderr if descriptor == 2 else null
            os.dup2(target.fileno(), descriptor, inheritable=descriptor <= 2)
        sys.stdout, sys.stderr = (
            open(1, "w", encoding="utf-8", errors="replace", closefd=False)  # noqa: SIM115
            for _ in range(2)
        )
        try:
            yield
        finally:
            for stream in (sys.stdout, sys.stderr, *streams[1:]):
                with contextlib.suppress(Exception):
                    stream.flush()
            sys.stdin, sys.stdout, sys.stderr = streams
            for descriptor, copy in saved.items():
                os.dup2(copy, descriptor, inheritable=descriptor <= 2)
                os.close(copy)


def _stop_debuggers(config: pytest.Config, undo: contextlib.ExitStack) -> None:
    """Turns debuggers off. With no keyboard, one would turn a failure into something else."""
    internals.stop_tracing_debugger(config, undo)
    options = {name: config.getoption(name, False) for name in ("usepdb", "trace")}
    undo.callback(vars(config.option).update, options)
    vars(config.option).update(dict.fromkeys(options, False))
    undo.enter_context(swapped(sys, "breakpointhook", lambda *_, **__: None))


def _detach_logs(config: pytest.Config, undo: contextlib.ExitStack) -> None:
    for handler in internals.log_handlers(config):
        handler.addFilter(no_record := lambda record: False)
        undo.callback(handler.removeFilter, no_record)


def _pause_coverage(undo: contextlib.ExitStack) -> None:
    coverage = getattr(sys.modules.get("coverage"), "Coverage", None)
    if (measuring := coverage and coverage.current()) is not None:
        measuring.stop()
        undo.callback(measuring.start)
