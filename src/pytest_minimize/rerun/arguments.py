"""Sorting pytest's command line into what another process needs and what it must not get."""

from __future__ import annotations

import enum
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import pytest

from .. import internals


class Need(enum.Enum):
    ALWAYS = enum.auto()  # it may be what keeps the test away from real data
    MAYBE = enum.auto()  # it can change an outcome, but is safe to try without
    NEVER = enum.auto()  # it selects tests, or shapes the output
    PATH = enum.auto()


class Argument(NamedTuple):
    words: tuple[str, ...]
    need: Need
    option: internals.Option | None = None


_PYTEST = "_pytest"
# pytest's own options, by dest. Its others select tests or shape the output.
_ALWAYS = {
    *("plugins", "inifilename", "rootdir", "override_ini", "confcutdir", "noconftest"),
    *("doctestmodules", "doctestglob", "importmode", "disable_plugin_autoload", "runxfail"),
}
_MAYBE = {
    *("pythonwarnings", "capture", "assertmode", "doctest_continue_on_failure"),
    *("log_level", "log_cli_level", "log_format", "log_date_format", "logger_disable"),
}
_OUTPUT_KEYS = {
    *("junit_suite_name", "junit_logging", "junit_log_passing_tests", "junit_duration_report"),
    *("junit_family", "log_file", "log_file_mode", "log_file_level", "log_file_format"),
    *("log_file_date_format", "console_output_style", "verbosity_test_cases", "cache_dir"),
}
_OUTPUT_PLUGINS = {f"no:{name}" for name in ("cacheprovider", "terminal", "xdist", "cov", "sugar")}
# Packages whose options all choose tests, share them out, retry them or report on them.
_OUTPUT_PACKAGES = {
    *("pytest_minimize", "xdist", "pytest_cov", "pytest_rerunfailures", "pytest_split"),
    *("allure_pytest", "ctrf", "pytest_html", "pytest_jsonreport", "pytest_reportlog"),
    *("pytest_instafail", "pytest_sugar", "pytest_profiling", "random_order", "testmon"),
}
# Packages of which only some options write or compare stored results.
_OUTPUT_OPTIONS = {
    "syrupy": {"update_snapshots", "include_snapshot_details", "warn_unused_snapshots"},
    "inline_snapshot": {"inline_snapshot"},
    "pytest_regressions": {"force_regen", "regen_all"},
    "pytest_snapshot": {"snapshot_update", "allow_snapshot_deletion"},
    "pytest_benchmark": {
        *("benchmark_json", "benchmark_save", "benchmark_autosave", "benchmark_save_data"),
        *("benchmark_histogram", "benchmark_compare", "benchmark_compare_fail"),
        "benchmark_cprofile_dump",
    },
}


def sort_arguments(config: pytest.Config, words: Sequence[str]) -> list[Argument]:
    """An option is left out only if it is known exactly. Any other may keep a test safe."""
    known = internals.known_options(config, {_PYTEST, *_OUTPUT_PACKAGES, *_OUTPUT_OPTIONS})
    pending = list(_expanded(words, config.invocation_params.dir))[::-1]
    arguments = []
    while pending:
        word = pending.pop()
        if word == "--":
            arguments += [Argument((rest,), Need.PATH) for rest in reversed(pending)]
            break
        if not word.startswith("-"):
            arguments.append(Argument((word,), Need.PATH))
            continue
        name, joined, value = word.partition("=")
        if name not in known and word[:2] in known:  # -xvs, or -n4
            name, joined, value = word[:2], "+", word[2:]
            if known[name].values == 0:
                pending.append(f"-{value}")
                word, value = name, ""
        if (option := known.get(name)) is None:
            arguments.append(Argument((word,), Need.ALWAYS))
            continue
        values = [value] if joined else _take_values(pending, option.values)
        need = _need(option, values[0] if values else "")
        arguments.append(Argument((word,) if joined else (word, *values), need, option))
    return arguments


def _expanded(words: Sequence[str], folder: Path) -> Iterator[str]:
    for word in map(str, words):
        if word.startswith("@") and (file := folder / word[1:]).is_file():
            yield from _expanded(file.read_text(errors="surrogateescape").splitlines(), folder)
        else:
            yield word


def _take_values(pending: list[str], wanted: int | str) -> list[str]:
    most = wanted if isinstance(wanted, int) else 1 if wanted == "?" else len(pending)
    values: list[str] = []
    while pending and len(values) < most and (wanted == most or not pending[-1].startswith("-")):
        values.append(pending.pop())
    return values


def _need(option: internals.Option, value: str) -> Need:
    if option.package in _OUTPUT_PACKAGES or option.dest in _OUTPUT_OPTIONS.get(option.package, ()):
        return Need.NEVER
    if option.package != _PYTEST:
        return Need.ALWAYS
    key = value.partition("=")[0]
    if option.dest == "override_ini" and (key in _OUTPUT_KEYS or key.startswith("minimize_")):
        return Need.NEVER
    if option.dest == "plugins" and value.strip() in _OUTPUT_PLUGINS:
        return Need.NEVER
    if option.dest in _ALWAYS:
        return Need.ALWAYS
    return Need.MAYBE if option.dest in _MAYBE else Need.NEVER
