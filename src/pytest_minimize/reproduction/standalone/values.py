"""Inputs as statements: from their trees, or as their decorators spell them."""

from __future__ import annotations

import ast
import contextlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ... import internals
from ...steps import syntax
from ...steps.literals import is_literal
from ...values.inputs import edited, entries, subset
from ...values.source import source_of
from ...values.tree import Node, Place, Tree, places
from .definitions import Definitions, NoFile
from .files import FileWriting


class ValueStatements:
    def __init__(
        self,
        inputs: Mapping[str, Node],
        definitions: Definitions,
        as_written: Callable[[str], ast.expr | None] = lambda name: None,
    ) -> None:
        """`inputs` gives, for each name, the tree of inputs that holds it."""
        self._inputs, self._definitions, self._as_written = inputs, definitions, as_written
        self.files = FileWriting(definitions.add_import, self._import)

    def statements(self, wanted: list[str]) -> list[ast.stmt]:
        """Names of one tree are written together, so that they go on sharing what they share."""
        statements = []
        for inputs in dict.fromkeys(self._inputs[name] for name in wanted):
            own = subset(inputs, [name for name in wanted if self._inputs[name] is inputs])
            files = {p: node for p, node in places(own) if node.kind in ("file", "folder")}
            paths: dict[Place, Tree] = {place: _path(node) for place, node in files.items()}
            source = source_of(edited(own, paths) or own)
            for line in source.imports:
                self._import(line)
            for name, code in source.statements.items():
                statements += self._parsed(name, code)
            for place, node in files.items():
                is_named = len(place) == 1 and not node.details["as_text"]
                path = list(entries(own))[place[0]] if is_named else f"({_place_of(node)})"
                statements += ast.parse("\n".join(self.files.at(path, node))).body
        return statements

    def expression(self, value: Node) -> ast.expr:
        *before, last = ValueStatements({"value": value}, self._definitions).statements(["value"])
        if before or not isinstance(last, ast.Assign):
            raise NoFile("one of its values cannot be written as one expression")
        return last.value

    def parameter(self, name: str) -> ast.expr:
        inputs = subset(self._inputs[name], [name])
        renamed = ("value", *inputs.details["names"][1:])
        try:
            return self.expression(inputs.with_children(inputs.children, names=renamed))
        except NoFile:
            raise NoFile(f"{name} cannot be written as one expression") from None

    def _parsed(self, name: str, code: str) -> list[ast.stmt]:
        with contextlib.suppress(SyntaxError):
            return ast.parse(code).body
        if (written := self._as_written(name)) is None:
            raise NoFile(f"{name} holds an object that cannot be written as source")
        return [syntax.assignment(syntax.store(name), written, written)]

    def _import(self, line: str) -> None:
        (statement,) = ast.parse(line).body
        assert isinstance(statement, ast.ImportFrom)
        for alias in statement.names:
            self._definitions.add_import(statement.module or "", alias.name, alias.asname)


def _place_of(node: Node) -> str:
    return f"tmp_path / {node.details['name']!r}"


def _path(node: Node) -> Node:
    code = f"str({_place_of(node)})" if node.details["as_text"] else _place_of(node)
    return Node("opaque", (), {"code": code.replace("{", "{{").replace("}", "}}"), "names": ()})


def as_written(item: Any, test: syntax.FunctionDef, name: str) -> ast.expr | None:
    value = internals.parameters(item).get(name)
    for mark in item.iter_markers("parametrize"):
        if len(mark.args) < 2 or name not in (names := _names(mark.args[0])):
            continue
        written = _written_rows(test, names)
        if not isinstance(rows := mark.args[1], Sequence) or len(rows) != len(written):
            return None
        nodes: Sequence[ast.expr]
        for row, node in zip(rows, written, strict=True):
            if syntax.callee(node) == "param":
                cells, nodes = row.values, getattr(node, "args", ())
            elif len(names) == 1 and isinstance(mark.args[0], str):
                cells, nodes = [row], [node]
            else:
                cells, nodes = row, getattr(node, "elts", ())
            if len(nodes) == len(names) and cells[names.index(name)] is value:
                return nodes[names.index(name)]
    return None


def _names(given: str | Sequence[str]) -> list[str]:
    return [name.strip() for name in (given.split(",") if isinstance(given, str) else given)]


def _written_rows(test: syntax.FunctionDef, names: list[str]) -> list[ast.expr]:
    for call in test.decorator_list:
        if isinstance(call, ast.Call) and syntax.callee(call) == "parametrize" and call.args[1:]:
            if is_literal(call.args[0]) and _names(ast.literal_eval(call.args[0])) == names:
                return getattr(call.args[1], "elts", [])
    return []
