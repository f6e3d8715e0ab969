"""Making an async function a plain one, so that it needs no plugin."""

from __future__ import annotations

import ast
from typing import Any

from ..steps import syntax
from ..steps.names import names_in
from .definitions import Definitions


def waits(node: ast.AST) -> bool:
    if isinstance(node, syntax.Function | ast.Lambda):
        return False
    is_async = isinstance(node, ast.Await | ast.AsyncFor | ast.AsyncWith) or getattr(
        node, "is_async", False
    )
    return bool(is_async) or any(map(waits, ast.iter_child_nodes(node)))


def made_sync(test: syntax.Function, definitions: Definitions) -> syntax.Function:
    if not isinstance(test, ast.AsyncFunctionDef) and not any(map(waits, test.body)):
        return test
    sync: Any = ast.parse(f"def {test.name}(): pass").body[0]
    sync.args, sync.body, sync.decorator_list = test.args, test.body, test.decorator_list
    if any(map(waits, test.body)):
        name = syntax.unused_name("main", names_in(test.body).reads)
        main: Any
        main, run = ast.parse(f"async def {name}(): pass\nasyncio.run({name}())").body
        main.body, sync.body = test.body, [main, run]
        definitions.add_import("asyncio")
    return sync  # type: ignore[no-any-return]
