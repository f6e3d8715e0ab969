"""Sorting pytest's command line into what another process needs and what it must not get."""

from __future__ import annotations

import enum
import re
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


_BUILT_IN_GROUPS = {"general", "collect", "debugconfig", "logging", "terminal reporting"}
_OUTPUT_GROUPS = {
    "minimize",
    "xdist",
    "cov",
    "rerunfailures",
    "pytest-warnings",
    "terminal reporting",
}
_OUTPUT_WORDS = re.compile(
    r"report|html|junit|allure|snapshot|golden|regen|benchmark|profil|testmon|split|shard|"
    r"random.order|rerun|retries|instafail|sugar|^count$|repeat"
)
_ALWAYS = {
    *("plugins", "inifilename", "rootdir", "override_ini", "confcutdir", "noconftest"),
    *("doctestmodules", "doctestglob", "importmode", "disable_plugin_autoload", "runxfail"),
}
_MAYBE = {"pythonwarnings", "capture", "assertmode", "log_level", "log_cli_level", "log_format"}
_NEVER = {
    *("keyword", "markexpr", "maxfail", "usepdb", "usepdb_cls", "trace", "lf", "failedfirst"),
    *("newfirst", "cacheclear", "last_failed_no_failures", "strict", "strict_markers"),
    *("strict_config", "max_warnings", "stepwise", "stepwise_skip", "stepwise_reset"),
}
_OUTPUT_PLUGINS = {f"no:{name}" for name in ("cacheprovider", "terminal", "xdist", "cov", "sugar")}
_OUTPUT_KEYS = ("junit_", "log_file", "console_", "verbosity_", "cache_dir", "minimize_")


def sort_arguments(config: pytest.Config, words: Sequence[str]) -> list[Argument]:
    known = internals.known_options(config)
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
    if option.dest == "plugins" and value.strip() in _OUTPUT_PLUGINS:
        return Need.NEVER
    if option.dest == "override_ini" and value.startswith(_OUTPUT_KEYS):
        return Need.NEVER
    if option.dest in _ALWAYS:
        return Need.ALWAYS
    if option.dest in _MAYBE:
        return Need.MAYBE
    if option.group == "general":  # plugins add their own options to this group
        built_in = option.dest in _NEVER or option.dest.startswith("show")
        return Need.NEVER if built_in or _OUTPUT_WORDS.search(option.dest) else Need.ALWAYS
    if option.group in _BUILT_IN_GROUPS | _OUTPUT_GROUPS:
        return Need.NEVER
    own = option.group == "_anonymous"  # a conftest's option means whatever the project says
    named_for_output = _OUTPUT_WORDS.search(f"{option.group} {option.dest}".lower())
    return Need.NEVER if named_for_output and not own else Need.ALWAYS
