"""Laying out a file's statements, and noting the lines of the one that fails."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import NamedTuple

from ..steps import syntax
from ..steps.layout import lines_of
from ..steps.plan import Site
from ..steps.render import step_of

_DEFINITION = syntax.Function | ast.ClassDef


class Page(NamedTuple):
    text: str
    failing_lines: set[int]
    modules: set[str]  # that it imports


def laid_out(sections: list[list[ast.stmt]], failing: Site | None, modules: set[str]) -> Page:
    lines: list[tuple[Site | None, str]] = []
    after_definition = False
    for section in filter(None, sections):
        for position, statement in enumerate(section):
            is_definition = isinstance(statement, _DEFINITION)
            gap = 2 if is_definition or after_definition else int(position == 0)
            lines += [(None, "")] * (gap if lines else 0)
            lines += _spaced_lines(ast.fix_missing_locations(statement))
            after_definition = is_definition
    numbers = {n for n, (site, _) in enumerate(lines, start=1) if site and site == failing}
    return Page("".join(f"{text}\n" for _, text in lines), numbers, modules)


def _spaced_lines(statement: ast.stmt) -> Iterator[tuple[Site | None, str]]:
    """With a blank line after a nested definition, and none at the start of a block."""
    site, previous = None, ""
    nested_at: int | None = None  # the indent of the nested definition that we are in
    for starting, text in lines_of(statement):
        if not text and previous.endswith(":"):
            continue
        indent = len(text) - len(text.lstrip())
        if text and nested_at is not None and indent <= nested_at:
            nested_at = None
            if previous:
                yield None, ""
        if indent and isinstance(starting, _DEFINITION):
            nested_at = indent
        if starting is not None:
            site = step.site if (step := step_of(starting)) else None
        yield site, (previous := text)
