"""One thing that the project has done, as a statement that can be run without it."""

from __future__ import annotations

import ast
import enum
import functools
from collections.abc import Hashable
from dataclasses import dataclass, field

from .outcomes import Outcome


class Role(enum.Enum):
    IMPORT = enum.auto()
    VALUE = enum.auto()  # it is there only for what uses it
    ACTION = enum.auto()  # it may change an object
    BLOCK = enum.auto()  # the head of a `with` statement


@dataclass(eq=False)
class Operation:
    number: int
    role: Role
    name: str  # of what it makes; it is unique in its recording
    code: str | None  # None if an operand cannot be written
    is_library: bool  # it touches an installed package
    end: int  # the number of the first operation that began after it had ended; 0 while it runs
    block_end: int = 0  # the same, for the block of a `with` statement
    key: tuple[Hashable, Hashable] = (None, None)  # its site, and which visit to that it is
    variable: str = ""  # the project's name for the result
    literal: str | None = None  # a statement that makes the same result without the library
    outcome: Outcome = field(default=Outcome())
    files: dict[str, bytes] = field(default_factory=dict)  # that it reads
    modules: set[str] = field(default_factory=set)  # of the project, which it names in a string
    module: str = ""  # of a definition
    package: str = ""  # of an import
    defers_annotations: bool = False


@functools.lru_cache(4096)
def names_in(code: str) -> frozenset[str]:
    return frozenset(node.id for node in ast.walk(ast.parse(code)) if isinstance(node, ast.Name))


def is_a_variable(name: str) -> bool:
    """Returns False for the name of an import or a definition."""
    return name.startswith("_v") and name[2:].isdigit()
