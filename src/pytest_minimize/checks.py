"""Checking the value of a flag, an ini key or a marker's argument. Each error names the cause."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Callable
from typing import Any

KINDS = ("inputs", "steps", "order", "env")
_ISOLATIONS = ("auto", "fork", "spawn", "none")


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
        share = (len(cores) if cores else os.cpu_count() or 1) // int(
            workers if workers.isdigit() else 1
        )
        return max(share, 1)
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


def path(value: str) -> str:
    if not value:
        raise ValueError("expected a path")
    return os.path.expanduser(value)


def _names(value: Any) -> tuple[str, ...]:
    names = [value] if isinstance(value, str) else value
    if not isinstance(names, list | tuple | set) or not all(isinstance(n, str) for n in names):
        raise TypeError(f"expected a list of names, not {value!r}")
    return tuple(names)


def _kinds(value: Any) -> frozenset[str]:
    kinds = {kind.strip() for names in _names(value) for kind in names.split(",")}
    if not kinds or not kinds <= set(KINDS):
        raise ValueError(f"expected any of {','.join(KINDS)}, not {value!r}")
    return frozenset(kinds)


def _reference(value: str) -> str:
    if not value.strip() or value.startswith("-"):
        raise ValueError(f"expected a git revision or the path of a Python, not {value!r}")
    return value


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
    "dir": path,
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
