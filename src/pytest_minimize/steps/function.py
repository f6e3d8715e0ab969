"""One function of the test code, with a number for each statement."""

from __future__ import annotations

import ast
import functools
import hashlib
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from ..values.text.python import TEMPLATES
from .literals import is_literal, literal_tree, numbered_literals
from .plan import Block, Site, Step
from .syntax import FunctionDef, blocks, copied, header, is_docstring, names_in, parameters

KEEP_COMMENT = r"#\s*minimize:\s*keep\b"
_HOOK = re.compile(
    r"\.(?:async)?(?:set_?up|tear_?down)\w*$|^(?:set_?up|tear_?down)_?(?:module|function)$", re.I
)


@dataclass(eq=False)
class Function:
    key: str
    file: str
    definition: FunctionDef
    kept_lines: frozenset[int] = frozenset()  # that have a `# minimize: keep` comment
    atomic: bool = False  # a statement of it can only go as a whole

    def __post_init__(self) -> None:
        self.statements: list[ast.stmt] = []
        self.inner: list[list[list[int]]] = []  # the numbers in each block of each statement
        self.parents: list[int | None] = []
        self.body = self._number(self.definition.body, None)
        self.literals = functools.cache(self._literals)
        self.expressions = functools.cache(self._expressions)

    def __reduce__(self) -> tuple[Any, ...]:
        definition = copied(self.definition)
        return Function, (self.key, self.file, definition, self.kept_lines, self.atomic)

    @property
    def name(self) -> str:
        return self.definition.name

    @property
    def is_method(self) -> bool:
        return "." in self.key.rpartition("::")[2]

    @property
    def is_hook(self) -> bool:
        """Returns whether pytest or unittest calls it around the test, as they do setUp."""
        return bool(_HOOK.search(self.key.rpartition("::")[2]))

    @functools.cached_property
    def locals(self) -> set[str]:
        declared = (s.names for s in self.statements if isinstance(s, ast.Global))
        bound = {name for s in self.statements for name in names_in([s]).binds if "." not in name}
        inner = (parameters(s) for s in self.statements if isinstance(s, FunctionDef))
        return bound.union(*inner).difference(*declared)

    @functools.cached_property
    def block(self) -> Block:
        return self.steps(self.body)

    def steps(self, numbers: Sequence[int]) -> Block:
        return tuple(
            Step(
                Site(self.key, number),
                tuple(map(self.steps, self.inner[number])),
                tuple(map(literal_tree, self.literals(number))),
            )
            for number in numbers
        )

    def lineage(self, number: int | None) -> Iterator[int]:
        """Yields a statement, and those around it."""
        while number is not None:
            yield number
            number = self.parents[number]

    def are_alternatives(self, one: int, other: int) -> bool:
        """Returns whether they are in different branches of one `if` or `match`."""
        ones, others = set(self.lineage(one)), set(self.lineage(other))
        return any(
            isinstance(self.statements[fork], ast.If | ast.Match)
            and any(ones.intersection(b) and not others.intersection(b) for b in self.inner[fork])
            for fork in ones & others - {one, other}
        )

    def is_nested(self, number: int) -> bool:
        """Returns whether the statement is inside an inner function."""
        around = list(self.lineage(number))[1:]
        return any(isinstance(self.statements[n], FunctionDef) for n in around)

    def lines(self, number: int) -> range:
        """Returns the lines of a statement, up to the first one inside it."""
        statement = self.statements[number]
        first = min(node.lineno for node in (statement, *getattr(statement, "decorator_list", ())))
        inner = [self.statements[block[0]].lineno for block in self.inner[number] if block]
        end = max(inner[0], statement.lineno + 1) if inner else (statement.end_lineno or first) + 1
        return range(first, end)

    def at(self, line: int, column: int | None) -> int | None:
        """Returns the innermost statement at a position."""
        spans = (((s.lineno, s.col_offset), s.end_lineno or 0) for s in self.statements)
        around = {n: start for n, (start, end) in enumerate(spans) if start[0] <= line <= end}
        started = [n for n, start in around.items() if column is None or start <= (line, column)]
        return max(started or around, default=None)

    def fingerprint(self, number: int) -> str:
        """Returns a digest that stays the same while the statement does, wherever it moves."""
        statement = self.statements[number]
        nodes = ast.walk(statement) if self.atomic else header(statement)
        atoms = (
            repr(value)
            for node in nodes
            for field, value in ast.iter_fields(node)
            if field in ("id", "attr", "arg", "name", "value")
            and not isinstance(value, ast.AST | None)
        )
        text = " ".join([type(statement).__name__, *atoms])
        return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:8]

    def _number(self, block: list[ast.stmt], parent: int | None) -> list[int]:
        numbers = []
        for statement in block:
            if self.atomic or not (is_docstring(statement) or isinstance(statement, ast.Pass)):
                numbers.append(number := len(self.statements))
                self.statements.append(statement)
                self.parents.append(parent)
                self.inner.append([])
                if not self.atomic:
                    self.inner[number] = [self._number(b, number) for b in blocks(statement)]
        return numbers

    def _literals(self, number: int) -> list[ast.expr]:
        return [] if self.atomic else numbered_literals(self.statements[number])

    def _expressions(self, number: int) -> list[ast.expr | ast.keyword]:
        return [] if self.atomic else list(_parts(self.statements[number]))


def _parts(node: ast.AST) -> Iterator[ast.expr | ast.keyword]:
    """Yields the expressions, but none inside an f-string, which each Python parses differently."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.expr | ast.keyword):
            yield child
        if not isinstance(child, (ast.stmt, *TEMPLATES)) and not is_literal(child):
            yield from _parts(child)
