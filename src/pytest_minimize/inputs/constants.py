"""The module constants that test code reads, as inputs."""

from __future__ import annotations

import ast
import contextlib
import functools
import types
from collections.abc import Iterator
from typing import Any, TypeGuard

import pytest

from ..steps.literals import is_plain
from ..steps.syntax import free_names, names_in
from ..values.inputs import names, resolved
from ..values.originals import Missing
from ..values.tree import Node, nodes
from .arguments import Arguments
from .candidate import Candidate, Source, Survey
from .index import Unusable, code_objects
from .source import Context, InputSource


class Constants(InputSource):
    source = Source.CONSTANT

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._found: dict[str, Node] = {}  # by name, as inputs
        self._homes: dict[str, dict[str, Any]] = {}
        self._arguments: dict[str, Arguments] = {}
        self._assigned = functools.cache(self._assigned_in)

    def survey_function(self, frame: types.FrameType) -> None:
        """Takes in the constants of a function that is about to run for the first time."""
        mentioned = {name for code in code_objects(frame.f_code) for name in code.co_names}
        with contextlib.suppress(Unusable):
            for name in sorted(mentioned & self._assigned(frame.f_code.co_filename)):
                if name in frame.f_globals and name not in self._homes:
                    inputs = self._take(name, frame.f_globals).intake().inputs
                    if names(inputs) and _is_data(inputs, name):
                        self._found[name] = inputs

    def after_survey(self, survey: Survey) -> None:
        """Skips what higher-scoped fixtures read, since a new value would not set them up again."""
        facts, plan = survey.facts, survey.original.plan
        idle = {fixture.function for fixture in facts.fixtures if fixture.name in facts.data}
        reads = {key: free_names(facts.functions[key].definition.body) for key in plan.functions}
        read = {name for key, own in reads.items() if key not in idle for name in own}
        read.difference_update(survey.original.names, *(reads[key] for key in plan.lasting))
        changed = {name for effects in facts.effects.values() for name in effects.globals}
        for name, inputs in self._found.items():
            if name in read and f"{self._homes[name].get('__name__')}.{name}" not in changed:
                survey.add(inputs, self.source)

    @contextlib.contextmanager
    def applied(self, candidate: Candidate, item: pytest.Item) -> Iterator[None]:
        values: dict[str, Any] = {}
        for name in candidate.named(self.source):
            arguments = self._arguments.get(name) or self._take(name, self._home(name, candidate))
            arguments.begin_rerun()
            values |= arguments.values(candidate, [name])
        for name, value in values.items():
            self._homes[name][name] = value
        try:
            yield
        finally:
            for name in values:
                self._homes[name][name] = self._arguments[name].originals.values[name]

    def discard_copies(self) -> None:
        for arguments in self._arguments.values():
            arguments.originals.discard_copies()

    def _home(self, name: str, candidate: Candidate) -> dict[str, Any]:
        sources = self.context.sources
        for file in map(sources.file_for, candidate.plan.functions):
            with contextlib.suppress(Unusable):
                for namespace in sources.namespaces(file) if name in self._assigned(file) else ():
                    return namespace
        raise Missing(f"the test no longer has the constant {name}")

    def _take(self, name: str, home: dict[str, Any]) -> Arguments:
        self._arguments[name] = Arguments({name: home[name]}, self.context)
        self._homes[name] = home
        return self._arguments[name]

    def _assigned_in(self, file: str) -> set[str]:
        """Returns the names that the module assigns itself."""
        body = self.context.sources.parse(file).tree.body
        top = [s for s in body if isinstance(s, ast.Assign | ast.AnnAssign)]
        return names_in([*top, *(s.body[0] for s in body if _only_assigns(s))]).binds


def _is_data(inputs: Node, name: str) -> bool:
    """Only plain data counts. Other code may hold anything else, which a copy would cut off."""
    tree = resolved(inputs, name)
    if isinstance(tree, Node) and not tree.children:
        return False
    kinds = {node.kind for node in nodes(inputs)}
    is_table = not kinds & {"opaque", "folder"} and getattr(tree, "kind", "") != "call"
    return is_table or is_plain(tree)


def _only_assigns(statement: ast.stmt) -> TypeGuard[ast.With]:
    """Matches a statement like `with open(path) as file: ROWS = json.load(file)`."""
    body = statement.body if isinstance(statement, ast.With) else []
    return len(body) == 1 and isinstance(body[0], ast.Assign)
