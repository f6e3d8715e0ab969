"""A file of test code, parsed once for all its functions."""

from __future__ import annotations

import ast
import contextlib
import functools
import io
import re
import tokenize
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ..steps.names import bound_by
from ..steps.script import KEEP_COMMENT
from ..steps.syntax import Function

_MOST_PARSED = 16


@dataclass(frozen=True)
class Parsed:
    tree: ast.Module
    content: bytes
    kept_lines: frozenset[int]
    functions: dict[tuple[str, int], Function]  # by name and first line
    imported: tuple[str, ...]


@functools.lru_cache(_MOST_PARSED)
def parsed(content: bytes) -> Parsed:
    with warnings_ignored():
        tree = ast.parse(content)
    functions: dict[tuple[str, int], Function] = {}
    for node in ast.walk(tree):
        if isinstance(node, Function):
            first = min(part.lineno for part in (node, *node.decorator_list))
            functions.setdefault((node.name, first), node)
    imports = (n for n in _outside_functions(tree) if isinstance(n, ast.Import | ast.ImportFrom))
    imported = {bound_by(alias) for node in imports for alias in node.names} - {"*"}
    kept_lines = frozenset(_kept_lines(content))
    return Parsed(tree, content, kept_lines, functions, tuple(sorted(imported)))


def modules_imported_by(file: Path) -> Iterator[str]:
    for node in _outside_functions(parsed(file.read_bytes()).tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            yield node.module


def parse_ahead(file: Path) -> None:
    """In the fork server, so that its runners need not each parse the file."""
    with contextlib.suppress(OSError, SyntaxError, ValueError, RecursionError):
        parsed(file.read_bytes())


@contextlib.contextmanager
def warnings_ignored() -> Iterator[None]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield


def _outside_functions(tree: ast.AST) -> Iterator[ast.AST]:
    for child in ast.iter_child_nodes(tree):
        if isinstance(child, ast.stmt | ast.ExceptHandler) and not isinstance(
            child, Function | ast.ClassDef
        ):
            yield child
            yield from _outside_functions(child)


def _kept_lines(content: bytes) -> Iterator[int]:
    """A comment on a line of its own pins the statement below it."""
    if b"minimize:" not in content:
        return
    for token in tokenize.tokenize(io.BytesIO(content).readline):
        if token.type == tokenize.COMMENT and re.search(KEEP_COMMENT, token.string):
            yield token.start[0] + token.line.lstrip().startswith("#")
