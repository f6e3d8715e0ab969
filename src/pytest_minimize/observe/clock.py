"""Running a test at another moment, with time-machine if that is installed."""

from __future__ import annotations

import contextlib
import datetime
import importlib
import importlib.util
from typing import cast

from .. import events

_NOW = datetime.datetime.now(datetime.UTC)
_DAYS = {_NOW.toordinal(), _NOW.astimezone().toordinal()}


def is_today(value: object) -> bool:
    kinds = datetime.date, datetime.datetime
    return type(value) in kinds and cast("datetime.date", value).toordinal() in _DAYS


def can_set_the_clock() -> bool:
    return importlib.util.find_spec("time_machine") is not None


def as_moment(timestamp: float) -> str:
    """Returns the timestamp in local time, with its offset."""
    return str(datetime.datetime.fromtimestamp(int(timestamp)).astimezone())


def at_that_moment(moment: str | None) -> contextlib.AbstractContextManager[object]:
    if not (moment and can_set_the_clock()):
        return contextlib.nullcontext()
    with events.unheard:
        travel = importlib.import_module("time_machine").travel
    timestamp = datetime.datetime.fromisoformat(moment).timestamp()
    return cast("contextlib.AbstractContextManager[object]", travel(timestamp))
