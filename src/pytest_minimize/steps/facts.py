"""What one run of the unchanged test showed about its code."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from .script import Script

Line: TypeAlias = tuple[str, int]  # a file, and a line in it


class Fixture(NamedTuple):
    name: str
    routine: str | None  # None if it belongs to a plugin, or its source cannot be used
    requests: tuple[str, ...]
    scope: str = "function"
    is_own: bool = True  # the project defines it
    is_parameter: bool = False  # pytest's stand-in for a direct one
    ran: bool = True


@dataclass
class Facts:
    scripts: dict[str, Script] = field(default_factory=dict)  # in the order that they first ran
    test: str | None = None  # the test function's routine
    fixtures: list[Fixture] = field(default_factory=list)  # in the order of their set-up
    hits: dict[Line, int] = field(default_factory=dict)  # in the order that they first ran
    fences: set[Line] = field(default_factory=set)  # that were running when a patch was applied
    effects: set[Line] = field(default_factory=set)  # ... or when files or variables changed
    files: set[str] = field(default_factory=set)  # of test code
    left_whole: dict[str, str] = field(default_factory=dict)  # the reason, by function
    tools: set[str] = field(default_factory=set)  # scripts that are neither edited nor listed
    data: set[str] = field(default_factory=set)  # the fixtures that only make an input's value
