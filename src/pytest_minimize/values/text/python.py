"""Python source: statements, branches, expressions, inlining and names."""

from __future__ import annotations

import ast
import builtins
import itertools
import operator
import re
import string
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

from .lines import lines_of
from .moves import Deletion, Move, Options, Span, series, splice, swap

# f-strings, and the t-strings of Python 3.14.
TEMPLATES: Any = (ast.JoinedStr, getattr(ast, "TemplateStr", ast.JoinedStr))
_FOLDABLE: dict[type, Callable[..., int]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.USub: operator.neg,
}
_SIMPLE = (ast.Name, ast.Constant, ast.Call, ast.Attribute, ast.Subscript, ast.List, ast.Dict)


def _compiled(text: str, flags: int) -> Any:
    """Returns the code or its tree, or None if it is invalid. Nothing is executed."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            return compile(text, "<text>", "exec", flags, dont_inherit=True)
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            return None


def compiles(text: str) -> bool:
    return _compiled(text, 0) is not None


def parses(text: str) -> bool:
    """Returns True also for a fragment, such as a `return` with no function around it."""
    return _compiled(text, ast.PyCF_ONLY_AST) is not None


def looks_like_code(text: str) -> bool:
    """Returns whether it does more than parse, as a word, a date or a row of numbers also does."""
    module = _compiled(text, ast.PyCF_ONLY_AST)
    telling = (ast.stmt, ast.Call, ast.Lambda, ast.comprehension, ast.IfExp)
    return module is not None and any(
        isinstance(node, telling) and not isinstance(node, ast.Expr | ast.AnnAssign)
        for node in ast.walk(module)
    )


class _Source:
    def __init__(self, text: str) -> None:
        self.text = text
        self.module: ast.Module = _compiled(text, ast.PyCF_ONLY_AST) or ast.Module([], [])
        self._lines = lines_of(text)
        self._starts = [0, *itertools.accumulate(map(len, self._lines))]

    def span(self, node: Any) -> Span:
        start = self._offset(node.lineno, node.col_offset)
        if decorators := getattr(node, "decorator_list", None):
            start = self.text.rfind("@", 0, self.span(decorators[0])[0])
        return start, self._offset(node.end_lineno, node.end_col_offset)

    def of(self, node: ast.AST) -> str:
        return self.text[slice(*self.span(node))]

    def operand(self, node: ast.AST) -> str:
        return self.of(node) if isinstance(node, _SIMPLE) else f"({self.of(node)})"

    def bodies(self, node: ast.AST) -> Iterator[list[ast.stmt]]:
        for _, value in ast.iter_fields(node):
            if isinstance(value, list) and value and isinstance(value[0], ast.stmt):
                yield value

    def _offset(self, line: int, utf8_column: int) -> int:
        return self._starts[line - 1] + len(self._lines[line - 1].encode()[:utf8_column].decode())


def delete_statements(text: str) -> Iterator[Move]:
    source = _Source(text)
    for node in ast.walk(source.module):
        for body in source.bodies(node):
            yield series(text, list(map(source.span, body)), "" if node is source.module else "0")


def flatten_blocks(text: str) -> Iterator[Move]:
    """Replaces a branch, loop, `try`, class or function by one of its bodies."""
    source = _Source(text)
    for node in ast.walk(source.module):
        if isinstance(node, ast.stmt):
            clauses = (*getattr(node, "handlers", ()), *getattr(node, "cases", ()))
            bodies = [body for owner in (node, *clauses) for body in source.bodies(owner)]
            lifted = [_lifted(source, body, node.col_offset) for body in bodies]
            values = [source.of(c) for c in ast.iter_child_nodes(node) if isinstance(c, ast.expr)]
            yield swap(text, source.span(node), lifted or values[-1:])


def _lifted(source: _Source, body: list[ast.stmt], column: int) -> str:
    code = source.text[source.span(body[0])[0] : source.span(body[-1])[1]]
    return re.sub(rf"(?<=\n)[ \t]{{0,{max(body[0].col_offset - column, 0)}}}", "", code)


def simplify_expressions(text: str) -> Iterator[Move]:
    """Replaces an expression by its value, a small number or one of its operands."""
    source = _Source(text)
    templates = (node for node in ast.walk(source.module) if isinstance(node, TEMPLATES))
    in_strings = {part for node in templates for part in node.values}
    for node in ast.walk(source.module):
        is_read = isinstance(getattr(node, "ctx", ast.Load()), ast.Load)
        if isinstance(node, ast.expr) and is_read and node not in in_strings:
            called, children = getattr(node, "func", None), ast.iter_child_nodes(node)
            inner = (c.value if isinstance(c, ast.keyword) else c for c in children)
            operands = [source.of(c) for c in inner if isinstance(c, ast.expr) and c is not called]
            value = _folded(node)
            constants = ["0"] if value is None else ["0", str(value)]
            yield swap(text, source.span(node), [*constants, *operands[:4], "1"])


def _folded(node: ast.expr, depth: int = 20) -> int | None:
    if isinstance(node, ast.Constant):
        return node.value if type(node.value) is int and abs(node.value) < 2**64 else None
    if not depth or not isinstance(node, ast.BinOp | ast.UnaryOp) or type(node.op) not in _FOLDABLE:
        return None
    operands = [node.operand] if isinstance(node, ast.UnaryOp) else [node.left, node.right]
    values = [_folded(operand, depth - 1) for operand in operands]
    if None in values or (isinstance(node.op, ast.FloorDiv | ast.Mod) and not values[1]):
        return None
    value = _FOLDABLE[type(node.op)](*values)
    return value if abs(value) < 2**64 else None


def inline_definitions(text: str) -> Iterator[Move]:
    """Puts a name that is assigned once, or a function that only returns, where it is used."""
    source = _Source(text)
    everything = list(ast.walk(source.module))
    names = [node for node in everything if isinstance(node, ast.Name)]
    stores = Counter(name.id for name in names if not isinstance(name.ctx, ast.Load))
    for node in everything:
        match node:
            case ast.Assign(targets=[ast.Name(id=name) as target]) if stores[name] == 1:
                uses = [use for use in names if use.id == name and use is not target]
                edits = [(source.span(use), source.operand(node.value)) for use in uses]
            case ast.FunctionDef(body=[ast.Return(value=ast.expr() as result)]):
                calls = (c for c in everything if isinstance(c, ast.Call))
                edits = [
                    (source.span(call), _applied(source, node, result, call))
                    for call in calls
                    if getattr(call.func, "id", None) == node.name
                ]
            case _:
                continue
        if edits:
            start, end = source.span(node)
            end += len(text[end:]) - len(text[end:].lstrip())
            yield Options([splice(text, [*edits, ((start, end), "")])])


def _applied(source: _Source, function: ast.FunctionDef, result: ast.expr, call: ast.Call) -> str:
    given = dict(zip((a.arg for a in function.args.args), call.args, strict=False))
    given.update((keyword.arg, keyword.value) for keyword in call.keywords if keyword.arg)
    offset = source.span(result)[0]
    edits = [
        ((source.span(n)[0] - offset, source.span(n)[1] - offset), source.operand(given[n.id]))
        for n in ast.walk(result)
        if isinstance(n, ast.Name) and n.id in given
    ]
    return f"({splice(source.of(result), edits)})"


def rename_canonically(text: str) -> Iterator[Move]:
    """Renames to a, b, c the names that the code itself binds."""
    bound: dict[str, None] = {}
    for node in ast.walk(_Source(text).module):
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            bound[node.id] = None
        elif isinstance(node, ast.arg | ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            bound[node.arg if isinstance(node, ast.arg) else node.name] = None
    words = set(re.findall(r"\w+", text))
    letters = [letter for letter in string.ascii_letters if letter not in words]
    long = [name for name in bound if len(name) > 1 and not hasattr(builtins, name)]
    renames = dict(zip(long, letters, strict=False))

    def keeping(kept: list[int]) -> str:
        changed = {name: new for n, (name, new) in enumerate(renames.items()) if n not in kept}
        return re.sub(r"\w+", lambda word: changed.get(word[0], word[0]), text)

    yield Deletion(len(renames), keeping)
