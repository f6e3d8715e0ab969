"""Inputs as statements: from their trees, or as their decorators spell them."""

from __future__ import annotations

import ast
import contextlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ... import internals
from ...steps import syntax
from ...steps.literals import is_literal
from ...values.inputs import edited, entries, names, resolved, subset
from ...values.kinds.opaque import is_unspelled
from ...values.source import source_of
from ...values.tree import Node, Place, Tree, nodes, places
from .definitions import Definitions, NoFile
from .files import FileWriting


class ValueStatements:
    def __init__(
        self,
        inputs: Mapping[str, Node],
        definitions: Definitions,
        as_written: Callable[[str], ast.expr | None] = lambda name: None,
        originals: Node | None = None,
    ) -> None:
        """`inputs` gives, for each name, the tree of inputs that holds it."""
        self._inputs, self._definitions, self._as_written = inputs, definitions, as_written
        self._originals = originals
        self.made: set[str] = set()  # the inputs whose original values the file has made by then
        self.files = FileWriting(definitions)

    def statements(self, wanted: list[str]) -> list[ast.stmt]:
        """Names of one tree are written together, so that they go on sharing what they share."""
        statements = []
        for inputs in dict.fromkeys(self._inputs[name] for name in wanted):
            own = subset(inputs, [name for name in wanted if self._inputs[name] is inputs])
            files = {p: node for p, node in places(own) if node.kind in ("file", "folder")}
            paths: dict[Place, Tree] = {place: _path(node) for place, node in files.items()}
            paths |= self._picked(own)
            source = source_of(edited(own, paths) or own)
            self._definitions.add_imports(source.imports)
            for name, code in source.statements.items():
                statements += self._parsed(name, code, is_picked=name in self.picking_from(own))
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

    def picking_from(self, inputs: Node) -> set[str]:
        """Returns the inputs whose opaque parts are taken from the value as it was made."""
        return {n.origin.input for n in nodes(inputs) if n.origin and self._access(n)}

    def _picked(self, inputs: Node) -> dict[Place, Tree]:
        found = ((place, self._access(node)) for place, node in places(inputs))
        return {place: _as_code(code) for place, code in found if code}

    def _access(self, node: Node) -> str | None:
        """Returns code such as `orders[41].customer`, which picks it from its original."""
        if not (is_unspelled(node) and node.origin and node.origin.steps and self._originals):
            return None
        if node.origin.input not in names(self._originals):
            return None
        code, tree = node.origin.input, resolved(self._originals, node.origin.input)
        for step in node.origin.steps:
            assert isinstance(tree, Node)
            position = step if isinstance(step, int) else tree.details["fields"].index(step)
            is_by_key = tree.kind == "dict" and position % 2
            if is_by_key and not isinstance(key := tree.children[position - 1], Node):
                code += f"[{key!r}]"
            elif tree.kind in ("list", "tuple"):
                code += f"[{position}]"
            elif isinstance(step, str) and not tree.details.get("aliased"):
                code += f".{step.removeprefix('.')}"
            elif tree.kind != "call" or tree.details.get("content") != position:
                return None
            if isinstance(tree := tree.children[position], Node) and tree.kind == "ref":
                tree = entries(self._originals)[tree.details["to"]]
        return code

    def _parsed(self, name: str, code: str, *, is_picked: bool) -> list[ast.stmt]:
        statements = []
        with contextlib.suppress(SyntaxError):
            statements = ast.parse(code).body
        if statements and (not is_picked or name in self.made):
            return statements
        if (written := self._as_written(name)) is None:
            raise NoFile(f"{name} holds an object that cannot be written as source")
        return [syntax.assignment(syntax.store(name), written, written), *statements]


def _place_of(node: Node) -> str:
    return f"tmp_path / {node.details['name']!r}"


def _path(node: Node) -> Node:
    return _as_code(f"str({_place_of(node)})" if node.details["as_text"] else _place_of(node))


def _as_code(code: str) -> Node:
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
