"""Printing inputs as Python that evaluates back to them."""

from __future__ import annotations

import itertools
import math
import re
from dataclasses import dataclass

from .encodings import is_binary
from .inputs import Fold, names, references
from .kinds import shape_of
from .shape import WIDTH, Code, indented, laid_out
from .tree import Atom, Node

DEEPEST = 30  # Python's parser gives up at 200 open brackets, and a level can take several
_REPEATED = re.compile(r"(.{1,8}?)\1{7,}+", re.DOTALL)
_SHORTEST_RUN, _MOST_PIECES, _LONGEST_SEARCHED = 60, 7, 2_000_000
_LONGEST_DECIMAL_BITS = 4_000


@dataclass(frozen=True)
class Printed:
    imports: list[str]
    statements: dict[str, str]  # per input; the last statement of each assigns it


def source_of(inputs: Node) -> Printed:
    printer = _Printer(inputs)
    statements = {name: printer.assignment(name) for name in names(inputs)}
    imports = sorted(printer.imports.items())
    return Printed([f"from {m} import {', '.join(sorted(n))}" for m, n in imports], statements)


class _Printer(Fold[str]):
    def __init__(self, inputs: Node) -> None:
        super().__init__(inputs)
        self.imports: dict[str, list[str]] = {}
        self._uses = references(inputs, names(inputs))
        self._taken = set(names(inputs))
        self._imported: dict[tuple[str, str], str] = {}
        self._statements: list[str] = []

    def assignment(self, name: str) -> str:
        self._statements = []
        expression = self.make(name)
        return "\n".join([*self._statements, f"{name} = {expression}"])

    def atom(self, atom: Atom) -> str:
        if isinstance(atom, float) and not math.isfinite(atom):
            return f"{self._name('builtins:float')}({str(atom)!r})"
        if isinstance(atom, int) and atom.bit_length() > _LONGEST_DECIMAL_BITS:
            return hex(atom)
        if isinstance(atom, str | bytes) and len(atom) > WIDTH // 2:
            if repeated := as_repetition(atom):
                return repeated
            lines = atom.splitlines(keepends=True)
            is_text = isinstance(atom, str) or not is_binary(atom.decode("latin-1"))
            if len(lines) > 1 and is_text:
                return indented("(", map(repr, lines), ")")
        return repr(atom)

    def whole(self, node: Node, children: list[str], depth: int) -> str:
        expression = laid_out(shape_of(node).code(node, children, self._name))
        if node.kind in ("list", "cells") and node.flat:
            expression = _with_runs(children) or expression
        if shape_of(node).afterwards(node, children, ""):
            variable = self._variable("part", expression)
            self._statements += shape_of(node).afterwards(node, children, variable)
            return variable
        return self._variable("part", expression) if depth % DEEPEST == 0 else expression

    def share(self, label: str, made: str) -> str:
        return self._variable("shared", made) if self._uses[label] > 1 else made

    def shell(self, node: Node) -> str:
        blanks = [""] * len(node.children)
        return self._variable("shared", shape_of(node).cycle_code(node, blanks, self._name)[0])

    def fill(self, shell: str, node: Node, children: list[str]) -> None:
        call = shape_of(node).cycle_code(node, children, self._name)[1]
        self._statements += [f"{shell}.{laid_out(call)}"] if call.opening else []
        self._statements += shape_of(node).afterwards(node, children, shell)

    def _variable(self, stem: str, expression: str) -> str:
        variable = self._unused(stem)
        self._statements.append(f"{variable} = {expression}")
        return variable

    def _unused(self, stem: str) -> str:
        choices = itertools.chain([stem], (f"{stem}{n}" for n in itertools.count(2)))
        self._taken.add(name := next(name for name in choices if name not in self._taken))
        return name

    def _name(self, qualified: str) -> str:
        module, _, qualname = qualified.partition(":")
        if "<locals>" in qualname:
            return qualname.rpartition(".")[2]
        first, dot, rest = qualname.partition(".")
        if (module, first) not in self._imported:
            self._imported[module, first] = alias = self._unused(first)
            if module != "builtins" or alias != first:
                suffix = "" if alias == first else f" as {alias}"
                self.imports.setdefault(module, []).append(first + suffix)
        return self._imported[module, first] + dot + rest


def as_repetition(text: str | bytes) -> str | None:
    """Returns code such as b"a" * 65536 + b"\\n", where that is much shorter."""
    latin = text if isinstance(text, str) else text.decode("latin-1")
    pieces, position = [], 0
    for run in _REPEATED.finditer(latin) if len(latin) < _LONGEST_SEARCHED else ():
        if len(run[0]) >= _SHORTEST_RUN:
            pieces += [repr(text[position : run.start()])] * (position < run.start())
            pieces.append(f"{text[slice(*run.span(1))]!r} * {len(run[0]) // len(run[1])}")
            position = run.end()
    pieces += [repr(text[position:])] * (position < len(text))
    code = " + ".join(pieces)
    return code if 2 * len(code) < len(text) and len(pieces) <= _MOST_PIECES else None


def _with_runs(items: list[str]) -> str | None:
    """Returns code such as [0] * 128 + [1], if the items have long runs."""
    pieces: list[tuple[list[str], int]] = []
    for item, group in itertools.groupby(items):
        count = len(list(group))
        if count * (len(item) + 2) >= _SHORTEST_RUN and count > _MOST_PIECES:
            pieces.append(([item], count))
        elif pieces and pieces[-1][1] == 1:
            pieces[-1][0].extend([item] * count)
        else:
            pieces.append(([item] * count, 1))
    if len(pieces) > _MOST_PIECES or all(count == 1 for _, count in pieces):
        return None
    return " + ".join(laid_out(Code("[", own, "]")) + f" * {n}" * (n > 1) for own, n in pieces)
