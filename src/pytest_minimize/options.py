"""Flags and ini keys, the checks of their values, and the settings that they add up to."""

from __future__ import annotations

import dataclasses
import json
import math
import os
import re
import shlex
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pytest

ORDERS_VARIABLE = "PYTEST_MINIMIZE_ORDERS"  # the socket of a template that a child is to leave
CHILD_VARIABLE = "PYTEST_MINIMIZE_CHILD"  # set in a pytest that we started
FOLDER_TAG = ".pytest-minimize"  # marks a folder of reproductions, which is never collected
WORKER_LINE = "minimize_line"  # in the input of an xdist worker: a channel to its controller
WORKER_SERVERS = "minimize_servers"  # in that input too: what was there when the run began
JOURNALS = ".minimize-journal"  # in pytest's root, while a real file has had to make way
ENV_IS_UNGUARDED = "env needs --minimize-unguarded: without a variable, a test may reach real data"
BEFORE_CONFTESTS = pytest.StashKey[set[str]]()  # the options that exist without them, by dest
_LONGEST_NAME = 255
REPORT_FORMATS = {".json": "json", ".md": "markdown"}  # modules of `report` that have `render`
KINDS = ("inputs", "steps", "order", "change", "env")
_ISOLATIONS = ("auto", "fork", "spawn", "none")


@dataclasses.dataclass(frozen=True)
class Settings:
    """How one test is minimized."""

    directory: Path
    budget: float = 60.0
    repeats: int = 2
    jobs: int = 1
    isolation: str = "auto"
    intermittent: bool = False
    unguarded: bool = False
    duplicates: bool = False
    only: frozenset[str] = frozenset(KINDS) - {"env"}
    total_budget: float = 600.0
    against: str | None = None
    keep: tuple[str, ...] = ()
    disposable: tuple[str, ...] = ()
    valid: str | Callable[..., object] | None = None
    match: re.Pattern[str] | None = None
    requested: bool = False  # by the flag or by a marker
    opted_out: bool = False


def add_options(parser: pytest.Parser) -> None:
    group = parser.getgroup("minimize", "shrinking failures to their smallest reproduction")

    def switch(flag: str, text: str) -> None:
        group.addoption(flag, action="store_true", default=None, help=text)

    def setting(key: str, metavar: str | None, kind: Any, text: str) -> None:
        if metavar:
            action = "append" if kind == "args" else "store"
            group.addoption(f"--minimize-{key}", metavar=metavar, help=text, action=action)
        else:
            switch(f"--minimize-{key}", text)
        name = f"minimize_{key.replace('-', '_')}"
        parser.addini(name, f"Default for --minimize-{key}", kind, default=None)

    switch(
        "--minimize",
        "After the run, rerun each failing test with less and less, and print the smallest version "
        "that fails in the same way, with its command. Outcomes and the exit code do not change.",
    )
    switch("--no-minimize", "Minimize nothing, not even tests with the minimize marker.")
    group.addoption(
        "--minimize-replay",
        metavar="FILE",
        help="Run a saved reproduction as an ordinary test, and nothing else. Works with --pdb.",
    )
    group.addoption(
        "--minimize-report",
        metavar="FILE",
        action="append",
        default=[],
        help="Write the results to a .json or .md file. Repeatable.",
    )
    setting(
        "against",
        "REFERENCE",
        "string",
        "Where the test passes: a git revision, NAME==VERSION, the path of a Python, auto or off. "
        "The reproduction has to pass there too. Default: auto, which runs the test on earlier "
        "commits",
    )
    parser.addini(
        "minimize_junit_properties",
        "Also put each result in the JUnit file's properties, which the xunit2 schema forbids. "
        "Default: on, unless junit_family is xunit2.",
        "bool",
        default=None,
    )
    setting("budget", "SECONDS", "float", "Time for one failure. Default: 60")
    setting("total-budget", "SECONDS", "float", "Time for all failures. Default: 600")
    setting("dir", "DIR", "string", "Where reproductions are saved. Default: .minimize")
    setting(
        "only",
        "KINDS",
        "string",
        "What may shrink, with commas between: inputs (values and data files), steps (statements "
        "and fixtures), order (earlier tests), change (the edits since the reference), env "
        "(environment variables; needs --minimize-unguarded). Default: all but env",
    )
    setting("keep", "NAME", "args", "Leave this parameter or fixture alone. Repeatable.")
    setting(
        "disposable",
        "HOST:PORT",
        "args",
        "Reruns may change anything on this server. Repeatable; a socket's path also does.",
    )
    setting(
        "valid",
        "EXPR",
        "string",
        'Try only inputs for which this Python expression is true, as in "len(rows) > 1".',
    )
    setting("jobs", "N", "string", "Reruns at once, or auto for one on each core. Default: 1")
    setting("repeats", "N", "int", "Agreeing reruns before a smaller test is taken. Default: 2")
    setting(
        "intermittent", None, "bool", "Also shrink a flaky failure, with many reruns and a caveat."
    )
    setting("duplicates", None, "bool", "Also minimize failures that look like one already done.")
    setting(
        "isolation",
        "MODE",
        "string",
        "Where reruns happen: fork (a copy of pytest), spawn (a new pytest), none (this process) "
        "or auto. Default: auto",
    )
    setting(
        "unguarded",
        None,
        "bool",
        "Let reruns drop patches and teardown, and touch files, processes and servers that the "
        "test itself did not.",
    )


def run_settings(config: pytest.Config, flags: Any = None) -> Settings:
    """Returns the settings of a test with no marker. Before conftests load, it needs `flags`."""
    flags = flags or config.option
    given: dict[str, Any] = {}
    for key, check in OPTION_CHECKS.items():
        value, label = getattr(flags, f"minimize_{key}"), f"--minimize-{key.replace('_', '-')}"
        try:
            if value is None:
                label = f"minimize_{key} in the configuration"
                value = _configured(config, f"minimize_{key}")
            if value is not None:
                given[key] = check(value)
        except (TypeError, ValueError, pytest.UsageError) as error:
            raise pytest.UsageError(f"{label}: {error}".splitlines()[0]) from None
    try:
        config.getini("minimize_junit_properties")
    except (TypeError, ValueError, pytest.UsageError) as error:
        raise pytest.UsageError(f"minimize_junit_properties: {error}".splitlines()[0]) from None
    if "disposable" in given:  # the flag adds to the project's own
        given["disposable"] += tuple(config.getini("minimize_disposable") or ())
    if "env" in given.get("only", ()) and not given.get("unguarded"):
        raise pytest.UsageError(f"--minimize-only: {ENV_IS_UNGUARDED}")
    from_ini = "dir" in given and flags.minimize_dir is None
    base = config.rootpath if from_ini else config.invocation_params.dir
    directory = Path(os.path.normpath(base / given.pop("dir", ".minimize")))
    requested = flags is config.option and bool(flags.minimize) and may_minimize(config)
    if requested and directory.exists() and not directory.is_dir():
        raise pytest.UsageError(f"--minimize-dir: {directory} is not a folder")
    return Settings(directory, requested=requested, **given)


def _configured(config: pytest.Config, key: str) -> Any:
    # `minimize_jobs` is a number or a word, and in TOML, pytest allows a key just one type.
    try:
        return config.getini(key)
    except (TypeError, pytest.UsageError) as error:
        if key == "minimize_jobs" and (number := re.search(r"got int: (\d+)$", str(error))):
            return number[1]
        raise


def disposable_setting(config: pytest.Config, servers: list[str]) -> str:
    """Returns the advice that makes these servers disposable, in the syntax of the project."""
    file, known = config.inipath, config.getini("minimize_disposable") or []
    names = [*known, *servers]
    value = json.dumps(names) if file and file.suffix == ".toml" else shlex.join(names)
    where = f"pytest's section of {file.name}" if file else "a pytest.ini, below [pytest]"
    return f"{'use' if known else 'add'} this line in {where}: minimize_disposable = {value}"


def may_minimize(config: pytest.Config) -> bool:
    ruled_out = ("no_minimize", "minimize_replay", "collectonly", "setuponly", "setupplan")
    return not any(config.getoption(name, None) for name in ruled_out)


def report_paths(config: pytest.Config) -> list[Path]:
    paths = [config.invocation_params.dir / _path(p) for p in config.getoption("minimize_report")]
    for path in paths:
        folder = next(parent for parent in path.parents if os.path.exists(parent))
        if path.suffix.lower() not in REPORT_FORMATS:
            endings = " or ".join(REPORT_FORMATS)
            raise pytest.UsageError(f"--minimize-report: {path.name} does not end in {endings}")
        is_too_long = len(os.fsencode(path.name)) > _LONGEST_NAME
        if os.path.isdir(path) or is_too_long or not _is_writable(folder):
            raise pytest.UsageError(f"--minimize-report: {path} cannot be written")
    return paths


def _is_writable(folder: Path) -> bool:
    # Only trying tells: permissions say nothing of a read-only or virtual file system.
    try:
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        return False
    return True


def _seconds(value: Any) -> float:
    try:
        seconds = math.nan if isinstance(value, bool) else float(value)
    except (TypeError, ValueError):
        seconds = math.nan
    if not 0 < seconds < math.inf:
        raise ValueError(f"expected a positive number of seconds, not {value!r}")
    return seconds


def _count(value: Any) -> int:
    if not re.fullmatch(r"0*[1-9][0-9]*", str(value)):
        raise ValueError(f"expected a whole number of 1 or more, not {value!r}")
    return int(value)


def _jobs(value: Any) -> int:
    if value == "auto":
        cores = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else None
        workers = os.environ.get("PYTEST_XDIST_WORKER_COUNT", "")
        count = len(cores) if cores else os.cpu_count() or 1
        return max(count // int(workers if workers.isdigit() else 1), 1)
    if not re.fullmatch(r"0*[1-9][0-9]{0,2}", str(value)):
        raise ValueError(f"expected auto or a whole number from 1 to 999, not {value!r}")
    return int(value)


def _isolation(value: str) -> str:
    if value not in _ISOLATIONS:
        raise ValueError(f"expected one of {', '.join(_ISOLATIONS)}, not {value!r}")
    if value == "fork" and not hasattr(os, "fork"):
        raise ValueError("this platform cannot fork; use spawn")
    return value


def _switch(value: Any) -> bool:
    if not isinstance(value, bool):
        raise TypeError(f"expected True or False, not {value!r}")
    return value


def _path(value: str) -> str:
    if not value:
        raise ValueError("expected a path")
    return os.path.expanduser(value)


def _names(value: Any) -> tuple[str, ...]:
    names = [value] if isinstance(value, str) else value
    if not isinstance(names, list | tuple | set) or not all(isinstance(n, str) for n in names):
        raise TypeError(f"expected a list of names, not {value!r}")
    return tuple(names)


def _servers(value: Any) -> tuple[str, ...]:
    for name in (names := _names(value)):
        address = re.fullmatch(r"(?:[\w.-]+|\[[\w:.%]+\]):(\d{1,5})", name)
        is_socket = name.startswith("@") or os.path.isabs(name)
        if not (0 < int(address[1]) < 2**16 if address else is_socket):
            raise ValueError(f"expected HOST:PORT or the absolute path of a socket, not {name!r}")
    return names


def _kinds(value: Any) -> frozenset[str]:
    kinds = {kind.strip() for names in _names(value) for kind in names.split(",")}
    if not kinds or not kinds <= set(KINDS):
        raise ValueError(f"expected any of {','.join(KINDS)}, not {value!r}")
    return frozenset(kinds)


def releases_in(reference: str) -> list[str]:
    """Returns the pins in a list of NAME==VERSION, or nothing if it is no such list."""
    pins = [each.strip() for each in reference.split(",")]
    is_valid = all(re.fullmatch(r"\w[\w.-]*==\w[\w.!+-]*", each, re.ASCII) for each in pins)
    return pins if is_valid else []


def _reference(value: str) -> str | None:
    if value.startswith("-") or ("==" in value and not releases_in(value)):
        expected = "a git revision, NAME==VERSION or the path of a Python"
        raise ValueError(f"expected {expected}, not {value!r}")
    return value if value.strip() else None


def _pattern(value: Any) -> re.Pattern[str]:
    if not isinstance(getattr(value, "pattern", value), str):
        raise TypeError(f"expected a regular expression, not {value!r}")
    try:
        return re.compile(value)
    except re.error as error:
        raise ValueError(f"{value!r} is not a regular expression: {error}") from None


def _expression(value: str) -> str:
    try:
        compile(value.strip(), "<valid>", "eval")
    except SyntaxError as error:
        raise ValueError(f"{value!r} is not a Python expression: {error.msg}") from None
    return value.strip()


def _rule(value: Any) -> Any:
    if not callable(value):
        raise TypeError(f"expected a function that takes inputs by name, not {value!r}")
    return value


OPTION_CHECKS: dict[str, Callable[[Any], Any]] = {
    "dir": _path,
    "budget": _seconds,
    "total_budget": _seconds,
    "only": _kinds,
    "against": _reference,
    "repeats": _count,
    "jobs": _jobs,
    "intermittent": _switch,
    "isolation": _isolation,
    "unguarded": _switch,
    "duplicates": _switch,
    "keep": _names,
    "disposable": _servers,
    "valid": _expression,
}
MARKER_CHECKS: dict[str, Callable[[Any], Any]] = {
    "auto": _switch,
    "keep": _names,
    "valid": _rule,
    "match": _pattern,
    "only": _kinds,
    "budget": _seconds,
    "intermittent": _switch,
}
