"""The module constants that test code reads, as inputs."""

from __future__ import annotations

import ast
import contextlib
import types
from collections.abc import Collection, Iterator, Sequence
from typing import Any

from ..shapes.inputs import names, resolved
from ..shapes.shape import Splitter
from ..shapes.tree import Node, nodes
from ..steps.literals import is_plain
from ..steps.names import names_in
from ..steps.syntax import Function, callee, dotted
from .arguments import Arguments
from .candidate import Candidate, Source
from .sources import Sources, Unusable, code_objects

_MUTATORS = {"append", "extend", "add", "update", "setdefault", "insert", "pop", "clear", "remove"}


class Constants:
    def __init__(self, sources: Sources, splitters: Sequence[Splitter]) -> None:
        self.found: dict[str, Node] = {}  # by name, as inputs
        self._sources = sources
        self._splitters = splitters
        self._homes: dict[str, dict[str, Any]] = {}
        self._arguments: dict[str, Arguments] = {}
        self._candidates: dict[str, set[str]] = {}

    def note(self, frame: types.FrameType, keep: Collection[str]) -> None:
        """Take apart the constants of a function that is about to run."""
        mentioned = {name for code in code_objects(frame.f_code) for name in code.co_names}
        with contextlib.suppress(Unusable):
            for name in sorted(mentioned & self._assigned(frame.f_code.co_filename)):
                if name in frame.f_globals and name not in self._homes:
                    inputs = self._take(name, frame.f_globals).intake(keep).inputs
                    if names(inputs) and _is_data(inputs, name):
                        self.found[name] = inputs

    @contextlib.contextmanager
    def applied(self, candidate: Candidate, files: Collection[str]) -> Iterator[None]:
        """Raises IndexError if one is gone."""
        values: dict[str, Any] = {}
        for name in candidate.named(Source.CONSTANT):
            if name not in self._homes:
                homes = [
                    n
                    for f in files
                    if name in self._assigned(f)
                    for n in self._sources.namespaces(f)
                ]
                self._take(name, homes[0])
            self._arguments[name].begin_rerun()
            values |= self._arguments[name].values(candidate, [name])
        for name, value in values.items():
            self._homes[name][name] = value
        try:
            yield
        finally:
            for name in values:
                self._homes[name][name] = self._arguments[name].supply.values[name]

    def discard_copies(self) -> None:
        for arguments in self._arguments.values():
            arguments.supply.discard_copies()

    def _take(self, name: str, home: dict[str, Any]) -> Arguments:
        self._arguments[name] = Arguments({name: home[name]}, self._splitters, ())
        self._homes[name] = home
        return self._arguments[name]

    def _assigned(self, file: str) -> set[str]:
        """What the module assigns itself, and none of its functions changes."""
        if file not in self._candidates:
            tree = self._sources.module_tree(file)
            top = (s for s in tree.body if isinstance(s, ast.Assign | ast.AnnAssign))
            functions = (node for node in ast.walk(tree) if isinstance(node, Function))
            changed = {name for f in functions for n in ast.walk(f) for name in _changed(n)}
            self._candidates[file] = names_in(top).binds - changed
        return self._candidates[file]


def _changed(node: ast.AST) -> list[str]:
    if isinstance(node, ast.Global):
        return node.names
    is_stored = isinstance(node, ast.Subscript | ast.Attribute) and not isinstance(
        node.ctx, ast.Load
    )
    return [dotted(node).partition(".")[0]] if is_stored or callee(node) in _MUTATORS else []


def _is_data(inputs: Node, name: str) -> bool:
    """Anything else may be held by other code too, which a copy would cut off."""
    tree = resolved(inputs, name)
    if isinstance(tree, Node) and not tree.children:
        return False
    kinds = {node.kind for node in nodes(inputs)}
    is_table = not kinds & {"opaque", "folder"} and getattr(tree, "kind", "") != "call"
    return is_table or is_plain(tree)
