"""Handing the run's results to all who want them. No fault here may change pytest's exit code."""

from __future__ import annotations

import contextlib
import importlib
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path

import pytest

from .. import internals
from ..options import REPORT_FORMATS
from ..paths import write_atomically
from ..report import json, junit
from ..report.github import GitHub
from ..report.result import Result


def write_all(
    config: pytest.Config,
    results: list[Result],
    reports: list[Path],
    environment: Mapping[str, str],
) -> None:
    for path in reports:
        with _warning(f"--minimize-report: cannot write {path}"):
            name = REPORT_FORMATS[path.suffix.lower()]
            form = importlib.import_module(f"..report.{name}", __package__)
            write_atomically(path, form.render(results).encode())
    if not results:
        return
    if (log := internals.junit_log(config)) and log.path.is_file():
        with _warning(f"pytest-minimize: cannot add reproductions to {log.path}"):
            properties = config.getini("minimize_junit_properties")
            if properties is None:
                properties = config.getini("junit_family") != "xunit2"
            junit.amend(log.path, results, log.names_of, properties=properties)
    with _warning("pytest-minimize: cannot add to the step summary"):
        GitHub(environment, config.rootpath).add_to_summary(results)
    for result in results if config.hook.pytest_minimize_result.get_hookimpls() else ():
        with _warning("pytest_minimize_result failed"):
            config.hook.pytest_minimize_result(config=config, result=json.entry(result))


@contextlib.contextmanager
def _warning(what: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        print(f"\n{what}: {getattr(error, 'strerror', None) or repr(error)}", file=sys.stderr)
