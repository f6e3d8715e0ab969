"""The most careful reduction: whole elements and lines go, and nothing in them changes."""

from __future__ import annotations

import re
from collections import deque
from typing import Any

from ...search.ddmin import ddmin
from ...search.view import Search
from ..catalog import shape_of
from ..tree import Node, Place, at
from .atoms import focus
from .deletion import delete_along
from .texts import Texts

_LARGEST_RECORD = 8  # a mapping with more keys is taken for a collection
_SHORTEST_TEXT = 40


def delete_elements(search: Search[Node], *, top_only: bool = False) -> None:
    pending: deque[Place] = deque((n,) for n in range(len(search.best.children)))
    texts = Texts()
    while pending:
        tree = at(search.best, place := pending.popleft())
        if isinstance(tree, str) and not top_only:
            _delete_lines(focus(search, [place]), texts, is_input=len(place) == 1)
        elif isinstance(tree, Node) and shape_of(tree).editable:
            if _is_collection(tree) or top_only:
                delete_along(search, [place], 0, dense=False)
            if not top_only and isinstance(tree := at(search.best, place), Node):
                inner = enumerate(tree.children)
                pending += ((*place, n) for n, child in inner if isinstance(child, Node | str))


def _is_collection(node: Node) -> bool:
    if node.kind in ("dict", "tuple", "list"):
        count = len(shape_of(node).labels(node, 0))
        is_uniform = len({getattr(c, "kind", type(c)) for c in node.children}) == 1
        return count > _LARGEST_RECORD or (node.kind == "list" and is_uniform)
    return node.kind != "call"


def _delete_lines(search: Search[Any], texts: Texts, *, is_input: bool) -> None:
    text: str = search.best
    format = texts.format_of(text)
    parts = text.splitlines(keepends=True)
    if format.name in ("JSON", "XML") and len(text) > _SHORTEST_TEXT:
        texts.cut(search, "", dense=False)
        return
    if len(parts) == 1 and is_input:
        parts = re.findall(r"[^\s,;]*[\s,;]*", text)[:-1]
    if len(parts) > 1 or is_input:
        ddmin(search, parts, lambda kept: new if format.accepts(new := "".join(kept)) else None)
