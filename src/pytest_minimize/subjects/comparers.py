"""Finding the project's own versions of assertEqual, so that their calls count as comparisons."""

from __future__ import annotations

import ast
import types
from collections.abc import Callable

from ..steps import syntax
from ..steps.comparisons import comparison_in, mark_as_comparison
from ..steps.tools import assertions_in, runs_nothing_under_test, takes_two_operands

Definition = Callable[[types.FunctionType], syntax.Function | None]  # None if it is no test code
_FOR_LOOKING = {"collections", "difflib", "itertools", "math", "pprint", "re", "textwrap"}


class Comparers:
    def __init__(self, test_class: type | None, definition: Definition) -> None:
        self.codes: set[types.CodeType] = set()  # with all that they call
        self._class, self._definition = test_class, definition

    def mark_calls(self, caller: types.FunctionType, source: syntax.Function) -> None:
        for statement in ast.walk(source):
            if isinstance(statement, ast.Expr) and isinstance(call := statement.value, ast.Call):
                if len(call.args) >= 2 and not any(isinstance(a, ast.Starred) for a in call.args):
                    self._consider(call, self._called(call, caller))

    def _consider(self, call: ast.Call, function: object) -> None:
        found: dict[types.FunctionType, syntax.Function] = {}
        if not self._only_looks(function, found) or not found:
            return
        assertions = [s for source in found.values() for s in assertions_in(source)]
        if assertions and takes_two_operands(next(iter(found.values()))):
            compared = filter(None, map(comparison_in, assertions))
            mark_as_comparison(call, is_equality=any(each.is_equality for each in compared))
            self.codes.update(each.__code__ for each in found)

    def _only_looks(self, thing: object, found: dict[types.FunctionType, syntax.Function]) -> bool:
        if not isinstance(thing, types.FunctionType) or not (source := self._definition(thing)):
            module = getattr(thing, "__module__", None) or ""
            return module.partition(".")[0] in _FOR_LOOKING
        if thing in found:
            return True
        found[thing] = source
        return runs_nothing_under_test(
            source, lambda call: self._only_looks(self._called(call, thing), found)
        )

    def _called(self, call: ast.Call, caller: types.FunctionType) -> object:
        """Found without running any of the project's code."""
        owner, _, name = syntax.dotted(call.func).rpartition(".")
        if not owner:
            return caller.__globals__.get(name)
        if owner in syntax.OWNERS:
            classes = getattr(self._class, "__mro__", ())
            return next((vars(kind)[name] for kind in classes if name in vars(kind)), None)
        module = caller.__globals__.get(owner)
        return vars(module).get(name) if type(module) is types.ModuleType else None
