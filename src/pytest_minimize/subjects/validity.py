"""The user's rule for which inputs are worth a rerun."""

from __future__ import annotations

import ast
import builtins
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

from ..marker import rule_arguments


@dataclass(frozen=True)
class Rule:
    names: tuple[str, ...]
    check: Callable[..., object]

    def holds(self, values: dict[str, Any]) -> bool:
        """A rule that raises, as `rows[0] > 0` does on no rows, does not hold."""
        try:
            return bool(self.check(**values))
        except Exception:
            return False


def rule_for(
    valid: str | Callable[..., object] | None, inputs: Collection[str], module: dict[str, Any]
) -> Rule | None:
    """None for a test that lacks an input that the rule names."""
    if valid is None:
        return None
    if callable(valid):
        names = rule_arguments(valid)
        return Rule(names, valid) if all(name in inputs for name in names) else None
    tree = ast.parse(valid, mode="eval")
    used = [node for node in ast.walk(tree) if isinstance(node, ast.Name)]
    bound = {node.id for node in used if isinstance(node.ctx, ast.Store)}
    bound |= {node.arg for node in ast.walk(tree) if isinstance(node, ast.arg)}
    free = {node.id for node in used} - bound
    names = tuple(sorted(name for name in free if name in inputs))
    if not names or free - {*names, *module, *vars(builtins)}:
        return None
    code = compile(tree, "<valid>", "eval")
    return Rule(names, lambda **values: eval(code, module | values))
