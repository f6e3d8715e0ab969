"""All that a standalone file is written from."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any

from ..shapes.tree import Node
from ..steps.plan import Plan
from ..steps.program import Program


@dataclass(frozen=True)
class Material:
    item: Any
    program: Program
    plan: Plan
    parameters: Mapping[str, Node]  # each in a tree of inputs
    unchanged: Collection[str]  # the parameters that are as they were given
    fixture_values: Mapping[str, Node]
    constants: Mapping[str, Node]
    is_test_code: Callable[[str], bool]
    conftests: list[str]
    raised: bool  # as opposed to failing a check
