"""Writing statements out tidily: double quotes, and long lines broken at their brackets."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from typing import Any

from ..values.shape import INDENT, filled, indented
from ..values.text.python import TEMPLATES
from . import syntax
from .syntax import copied, load

WIDTH = 88
_HOLE = "\0"
_NUMBERED_HOLE = re.compile(rf"( *){_HOLE}(\d+)")
_CLAUSE = re.compile(r" *(?:else:|except\b|finally:|case |@|$)")
_BRACKETS = {ast.List: "[]", ast.Tuple: "()", ast.Set: "{}", ast.Dict: "{}"}
_BARE = "minimize_bare"  # marks a generator that needs no brackets of its own
_FEW_LINES = 6
_VERBATIM = re.compile(r'(?:(?!"""|\\| \n|"\Z)[ -~\n])*')


def suits_triple_quotes(value: object) -> bool:
    """Returns whether it is a text of many lines that can stand between triple quotes as it is."""
    is_long = isinstance(value, str) and value.count("\n") > _FEW_LINES
    return is_long and bool(_VERBATIM.fullmatch(str(value)))


def lines_of(statement: ast.stmt, width: int = WIDTH) -> Iterator[tuple[ast.stmt | None, str]]:
    """Yields each line, with the statement that starts on it."""
    simple: list[ast.stmt] = []
    compound: list[ast.stmt] = []

    def change(node: Any) -> Any:
        if not isinstance(node, ast.stmt):
            return _requoted(node)
        if syntax.blocks(node) or isinstance(node, ast.ClassDef):
            compound.append(node)
            return node
        simple.append(node)
        return ast.Expr(load(f"{_HOLE}{len(simple) - 1}"))

    for call in ast.walk(statement):
        if isinstance(call, ast.Call) and _takes_only_a_generator(call):
            setattr(call.args[0], _BARE, True)
    outline = ast.unparse(copied(ast.Module([statement], []), change))
    for line in outline.strip("\n").split("\n"):
        if hole := _NUMBERED_HOLE.fullmatch(line):
            inner = simple[int(hole[2])]
            for number, text in enumerate(_wrapped(inner, width - len(hole[1])).split("\n")):
                yield None if number else inner, hole[1] + text
        else:
            yield compound.pop(0) if compound and not _CLAUSE.match(line) else None, line


def _takes_only_a_generator(node: ast.AST) -> bool:
    is_single = isinstance(node, ast.Call) and len(node.args) == 1 and not node.keywords
    return is_single and isinstance(getattr(node, "args", [node])[0], ast.GeneratorExp)


def _ends_in_a_display(node: ast.AST) -> bool:
    """Returns whether it is like set(map(f, [1, 2])), whose brackets then share a line."""
    if not isinstance(node, ast.Call) or node.keywords or not node.args:
        return False
    *names, last = node.args
    is_plain = all(isinstance(name, ast.Name) for name in names)
    return is_plain and (type(last) in _BRACKETS or _ends_in_a_display(last))


def _requoted(node: Any) -> Any:
    if getattr(node, _BARE, False):
        return load(ast.unparse(copied(node, _requoted))[1:-1])
    is_text = isinstance(node, ast.Constant) and isinstance(node.value, str | bytes)
    if not is_text and not isinstance(node, TEMPLATES):
        return node
    text = repr(node.value) if is_text else ast.unparse(node)
    value = getattr(node, "value", None)
    if isinstance(value, str) and "\\" in value[:-1] and value.isprintable():
        if '"' not in value and not value.endswith("\\"):
            return load(f'r"{value}"')
    if '"' not in text and text.count("'") == 2:
        text = text.replace("'", '"')
    return load(text)


def _line(node: ast.AST) -> str:
    return ast.unparse(copied(ast.Expression(node), _requoted))  # type: ignore[arg-type]


def _wrapped(node: ast.AST, width: int) -> str:
    line = _line(node)
    largest = max(_breakable(node), key=lambda part: len(_line(part)), default=None)
    if len(line) <= width or largest is None:
        return line

    def hole(part: Any) -> Any:
        return load(_HOLE) if part is largest else _requoted(part)

    before, _, after = ast.unparse(copied(ast.Expression(node), hole)).partition(_HOLE)  # type: ignore[arg-type]
    opening, items, closing = _pieces(largest, width - len(INDENT))
    return indented(before + opening, items, closing + after)


def _breakable(node: ast.AST) -> Iterator[ast.expr]:
    if _takes_only_a_generator(node):
        return
    if isinstance(node, ast.Call) and (node.args or node.keywords):
        yield node
        yield from _breakable(node.func)
    elif isinstance(node, ast.List | ast.Tuple | ast.Set | ast.Dict):
        yield node
    elif isinstance(node, ast.Constant) and isinstance(node.value, str | bytes):
        if len(node.value.splitlines()) > 1:
            yield node
    elif not isinstance(node, TEMPLATES):
        for child in ast.iter_child_nodes(node):
            if not isinstance(getattr(child, "ctx", None), ast.Store):
                yield from _breakable(child)


def _pieces(node: Any, width: int) -> tuple[str, list[str], str]:
    if isinstance(node, ast.Constant):
        text: Any = node.value
        return "(", [_line(ast.Constant(line)) for line in text.splitlines(keepends=True)], ")"
    if _ends_in_a_display(node):
        opening, lines, closing = _pieces(node.args[-1], width)
        start = _line(ast.Call(node.func, [*node.args[:-1], load(_HOLE)], [])).partition(_HOLE)[0]
        return start + opening, lines, f"{closing})"
    if isinstance(node, ast.Call):
        items = [_wrapped(part, width - 1) for part in (*node.args, *node.keywords)]
        opening, closing = _line(ast.Call(node.func, [], []))[:-1], ")"
    elif isinstance(node, ast.Dict):
        keys = [f"{_line(key)}: " if key else "**" for key in node.keys]
        items = [k + _wrapped(v, width - len(k)) for k, v in zip(keys, node.values, strict=True)]
        opening, closing = "{", "}"
    else:
        items = [_wrapped(part, width - 1) for part in node.elts]
        opening, closing = tuple(_BRACKETS[type(node)])
    return opening, filled(items, width), closing
