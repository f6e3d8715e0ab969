"""How this pytest was started, and so how to start another like it."""

from __future__ import annotations

import copy
import enum
import os
import re
import shlex
import subprocess
import sys
import uuid
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pytest

from .. import internals
from ..guard.journal import Journal
from ..guard.rules import Protection
from ..options import BEFORE_CONFTESTS
from ..paths import is_installed

HASH_SEED = "PYTHONHASHSEED"
_FIRST_UNUSED_WORKER = 400


def started_as_module(config: pytest.Config) -> bool:
    """Returns whether it was `python -m pytest`, which also imports from the current folder."""
    code = getattr(config, "workerinput", {}).get("mainargv", sys.argv)[:1]
    return not code or Path(code[0]).name not in ("pytest", "py.test", "pytest.exe")


def quoted_for_windows(word: str) -> str:
    """Quotes a word for the shell. The standard library would leave `&` and `|` unquoted."""
    if re.fullmatch(r"[\w./\\:=+-]+", word):
        return word
    return subprocess.list2cmdline([f" {word}"]).replace('" ', '"', 1)


def command_line(words: Sequence[str]) -> str:
    return " ".join(map(quoted_for_windows if sys.platform == "win32" else shlex.quote, words))


def variables_of(identity: dict[str, Any]) -> dict[str, str]:
    return {
        "PYTEST_XDIST_WORKER": identity["workerid"],
        "PYTEST_XDIST_WORKER_COUNT": str(identity["workercount"]),
        "PYTEST_XDIST_TESTRUNUID": identity["testrunuid"],
    }


class Invocation:
    def __init__(
        self, config: pytest.Config, environment: dict[str, str], folder: Path | None = None
    ) -> None:
        self.config = config
        self.folder = folder or config.invocation_params.dir
        dropped = (*COVERAGE_VARIABLES, "PYTEST_CURRENT_TEST")
        self.environment = {k: v for k, v in environment.items() if k not in dropped}
        self.workerinput: dict[str, Any] | None = getattr(config, "workerinput", None)
        self._protection: list[Protection] = []  # shared with its copies, once reruns begin
        self.journal_of_the_copy: Journal | None = None
        self.links: dict[str, str] = {}  # out of a copy of the checkout, with their targets
        self.python = sys.executable
        self.moves: dict[str, str] = {}  # folders, and the copies that are used instead
        self.is_for_a_checkout = False
        self._run = uuid.uuid4().hex
        self.as_module = started_as_module(config)
        given = sort_arguments(config, config.invocation_params.args)
        self._arguments = [a for a in given if not a.option or a.option.dest != "randomly_seed"]
        if isinstance(seed := config.getoption("randomly_seed", None), int):
            # pytest-randomly seeds every test from it.
            self._arguments.append(Argument((f"--randomly-seed={seed}",), Need.ALWAYS))

    @property
    def has_optional_arguments(self) -> bool:
        return any(argument.need is Need.MAYBE for argument in self._arguments)

    def arguments(self, test_file: Path, *, optional: bool) -> list[str]:
        needs = (Need.ALWAYS, Need.MAYBE) if optional else (Need.ALWAYS,)
        words = [word for a in self._arguments if a.need in needs for word in a.words]
        if not self.folder.is_relative_to(self.config.rootpath):
            words.insert(0, self.relative(test_file))  # pytest finds its configuration from here
        return words

    def arguments_for_another_file(self) -> list[str]:
        """Returns the options, less those that a conftest.py adds or that would collect more."""
        own = (a for a in self._arguments if a.need in (Need.ALWAYS, Need.MAYBE) and a.option)
        early = self.config.stash.get(BEFORE_CONFTESTS, set())
        words = [word for a in own if a.option and a.option.dest in early for word in a.words]
        return [*words, "-c", str(self.config.inipath)] if self.config.inipath else words

    def relative(self, path: Path) -> str:
        try:
            relative = Path(os.path.relpath(path, self.folder))
        except ValueError:  # on another drive
            return str(path)
        nearby = path.is_relative_to(self.folder) or path.is_relative_to(self.config.rootpath)
        return (relative if nearby else path).as_posix()

    def to_type(self, arguments: Sequence[str]) -> str:
        return command_line([*(("python", "-m") if self.as_module else ()), "pytest", *arguments])

    def to_run(self, arguments: Sequence[str]) -> list[str]:
        start = [self.python, *(() if self.as_module else ("-P",)), "-m", "pytest"]
        return [*start, *map(self.moved, arguments)]

    def moved(self, path: str | Path) -> str:
        """Returns a path, an argument or a variable with each folder replaced by its copy."""
        if not self.moves:
            return str(path)
        folders = "|".join(map(re.escape, sorted(self.moves, key=len, reverse=True)))
        return re.sub(rf"(?:{folders})(?![\w.-])", lambda old: self.moves[old[0]], str(path))

    @property
    def protection(self) -> Protection:
        protection = self._protection[-1]
        paths = frozenset(map(self.moved, protection.native.paths))
        return protection._replace(
            journal=self.journal_of_the_copy or protection.journal,
            native=protection.native._replace(paths=paths),
            may_reuse_databases=not self.is_for_a_checkout,
            copied_from=protection.journal.root if self.journal_of_the_copy else "",
        )

    @protection.setter
    def protection(self, protection: Protection) -> None:
        self._protection[:] = [protection]

    @property
    def roots(self) -> tuple[str, str]:
        """The root of the project, and that of any copy which is used instead."""
        return str(self.config.rootpath), self.moved(self.config.rootpath)

    def with_import_path(self, folders: Sequence[str]) -> Invocation:
        other = copy.copy(self)
        path = [*map(self.moved, folders), self.environment.get("PYTHONPATH", "")]
        other.environment = self.environment | {"PYTHONPATH": os.pathsep.join(filter(None, path))}
        return other

    def with_hash_seed(self, seed: int | None) -> Invocation:
        other = copy.copy(self)
        other.environment = self.environment | ({} if seed is None else {HASH_SEED: str(seed)})
        return other

    def without_the_project(self, folder: Path) -> Invocation:
        """Returns one for a pytest in that folder, with no conftest, settings or other plugin."""
        other, dropped = copy.copy(self), ("PYTEST_ADDOPTS", "PYTEST_PLUGINS")
        words = ("--noconftest", "-c", os.devnull, f"--rootdir={folder}", "--assert=plain")
        plugins = ("--disable-plugin-autoload", "-p", "pytest_minimize.plugin")
        other.folder, other._arguments = folder, [Argument((*words, *plugins), Need.ALWAYS)]
        other.environment = {k: v for k, v in self.environment.items() if k not in dropped}
        return other

    def beside_this_run(self, *, as_worker: bool) -> Invocation:
        """Returns one for another version, with a worker number whose database no user keeps."""
        other = copy.copy(self)
        own = self.workerinput or {"testrunuid": self._run, "mainargv": sys.argv}
        number = _FIRST_UNUSED_WORKER + int(re.sub(r"\D", "", own.get("workerid", "")) or 0)
        other.is_for_a_checkout = True
        if as_worker:
            other.workerinput = own | {"workerid": f"gw{number}", "workercount": number + 1}
            other.environment = self.environment | variables_of(other.workerinput)
        return other

    def project_import_path(self) -> list[str]:
        """Returns what pytest, the conftest files or an editable install have added to sys.path."""
        root, entries = self.config.rootpath, map(os.path.abspath, sys.path)
        return [e for e in entries if Path(e).is_relative_to(root) and not is_installed(e)]


class Need(enum.Enum):
    ALWAYS = enum.auto()  # it may be what keeps the test away from real data
    MAYBE = enum.auto()  # it can change an outcome, but is safe to try without
    NEVER = enum.auto()  # it selects tests, or shapes the output
    PATH = enum.auto()


class Argument(NamedTuple):
    words: tuple[str, ...]
    need: Need
    option: internals.Option | None = None


# These make child processes add to the real run's coverage.
COVERAGE_VARIABLES = (
    *("COV_CORE_SOURCE", "COV_CORE_DATAFILE"),
    *("COVERAGE_PROCESS_START", "COVERAGE_PROCESS_CONFIG"),
)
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
    """Says how much each argument is needed. An unknown option stays: it may keep a test safe."""
    packages = {internals.PACKAGE, *_OUTPUT_PACKAGES, *_OUTPUT_OPTIONS}
    known = internals.known_options(config, packages)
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
    if option.package != internals.PACKAGE:
        return Need.ALWAYS
    key = value.partition("=")[0]
    if option.dest == "override_ini" and (key in _OUTPUT_KEYS or key.startswith("minimize_")):
        return Need.NEVER
    if option.dest == "plugins" and value.strip() in _OUTPUT_PLUGINS:
        return Need.NEVER
    # The failure may come before a warning that, once it is fixed, only this filter lets pass.
    is_lenient = option.dest == "pythonwarnings" and not value.startswith("error")
    if option.dest in _ALWAYS or is_lenient:
        return Need.ALWAYS
    return Need.MAYBE if option.dest in _MAYBE else Need.NEVER
