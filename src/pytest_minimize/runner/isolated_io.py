"""A runner's own temporary root, and the silence in which it works."""

from __future__ import annotations

import contextlib
import logging
import os
import sys
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path

import pytest

from .. import internals
from .descriptors import file_behind, leading_to_output
from .invocation import COVERAGE_VARIABLES
from .quiet import reporters_muted

_TEMP_VARIABLES = ("TMPDIR", "TEMP", "TMP")


@contextlib.contextmanager
def isolated_io(config: pytest.Config, temp: Path) -> Iterator[None]:
    """Inside, nothing reaches the real run's terminal, logs, coverage or temporary folders."""
    with (
        _own_temp(config, temp),
        _output_discarded(config),
        internals.output_uncaptured(config),
        internals.suite_properties_kept(config),
        internals.tracing_debugger_off(config),
        _debuggers_off(config),
        _logs_detached(config),
        _coverage_paused(config),
        reporters_muted(config),
        warnings.catch_warnings(),
    ):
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
def _output_discarded(config: pytest.Config) -> Iterator[None]:
    streams = sys.stdin, sys.stdout, sys.stderr
    for stream in streams[1:]:
        with contextlib.suppress(Exception):
            stream.flush()
    with open(os.devnull, "r+", encoding="utf-8", errors="replace") as null:
        saved = {d: os.dup(d) for d in {0, *leading_to_output(config)} if file_behind(d)}
        for descriptor in saved:
            os.dup2(null.fileno(), descriptor, inheritable=descriptor <= 2)
        sys.stdout, sys.stderr = (
            open(d, "w", encoding="utf-8", errors="replace", closefd=False)  # noqa: SIM115
            for d in (1, 2)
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


@contextlib.contextmanager
def _debuggers_off(config: pytest.Config) -> Iterator[None]:
    """With no keyboard, a debugger would turn a failure into something else."""
    options = {name: config.getoption(name, False) for name in ("usepdb", "trace")}
    vars(config.option).update(dict.fromkeys(options, False))
    hook, sys.breakpointhook = sys.breakpointhook, lambda *_, **__: None
    try:
        yield
    finally:
        sys.breakpointhook = hook
        vars(config.option).update(options)


@contextlib.contextmanager
def _logs_detached(config: pytest.Config) -> Iterator[None]:
    handlers = internals.log_handlers(config)

    def nothing(record: logging.LogRecord) -> bool:
        return False

    for handler in handlers:
        handler.addFilter(nothing)
    try:
        yield
    finally:
        for handler in handlers:
            handler.removeFilter(nothing)


@contextlib.contextmanager
def _coverage_paused(config: pytest.Config) -> Iterator[None]:
    coverage = getattr(sys.modules.get("coverage"), "Coverage", None)
    if (measuring := coverage and coverage.current()) is None:
        yield
        return
    measuring.stop()
    try:
        yield
    finally:
        measuring.start()
