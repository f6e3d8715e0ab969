"""The emptiest value of the same type, which is the first thing worth trying."""

from __future__ import annotations

from ..catalog import shape_of
from ..inputs import edited
from ..text.formats import recognize
from ..tree import Node, Tree

_EMPTIABLE = (int, float, str, bytes)


def emptied(tree: Tree, file_name: str = "") -> Tree:
    if isinstance(tree, str | bytes):
        return _emptied_text(tree, file_name)
    if not isinstance(tree, Node):
        return type(tree)() if type(tree) in _EMPTIABLE else tree
    shape = shape_of(tree)
    if (position := shape.content(tree)) is not None:
        children = list(tree.children)
        children[position] = emptied(children[position], tree.details.get("name", ""))
        return tree.with_children(children)
    return shape.select(tree, 0, []) if shape.labels(tree, 0) else tree


def _emptied_text(value: str | bytes, file_name: str) -> str | bytes:
    """Text that parsed has to go on parsing."""
    text = value if isinstance(value, str) else value.decode("latin-1")
    start = text[:1000].lstrip("\ufeff \t\r\n")[:1]
    empty = ""
    if (start in ("{", "[", "<") or file_name) and not recognize(text, file_name).accepts(""):
        empty = {"{": "{}", "[": "[]", "<": "<a/>"}.get(start, text)
    return empty if isinstance(value, str) else empty.encode("latin-1")


def all_emptied(inputs: Node) -> Node:
    return edited(inputs, {(n,): emptied(t) for n, t in enumerate(inputs.children)}) or inputs
