"""The elements of a list, or the lines of a text, as records with labelled fields."""

from __future__ import annotations

import re
from collections.abc import Hashable, Mapping
from typing import Any

from ..kinds import shape_of
from ..tree import Atom, Node, Tree

Fields = dict[Hashable, Atom]

_WORDS = re.compile(r"([^\s,;()=]+)")
_MOST = 8


def fields_of(element: Tree) -> Fields:
    """Returns a text's first words, or a record's atoms and its class."""
    if isinstance(element, str):
        return dict(enumerate(_WORDS.findall(element[:200])[:_MOST] or [element.strip()]))
    if not isinstance(element, Node):
        return {}
    named: Fields = {"class": element.details["class"]} if "class" in element.details else {}
    children: Any = element.children
    return named | {label: children[n] for label, n in _positions(element).items()}


def with_fields(element: Tree, changes: Mapping[Hashable, Atom]) -> Tree:
    if isinstance(element, str):
        pieces = _WORDS.split(element)
        pieces[1::2] = (str(changes.get(n, word)) for n, word in enumerate(pieces[1::2]))
        return "".join(pieces)
    assert isinstance(element, Node)
    new = {n: changes[label] for label, n in _positions(element).items() if label in changes}
    return element.with_children(new.get(n, child) for n, child in enumerate(element.children))


def _positions(node: Node) -> dict[Hashable, int]:
    if node.kind not in ("dict", "tuple", "list", "call") or len(node.children) > 4 * _MOST:
        return {}
    slots, step = shape_of(node).slots(node), 2 if node.kind == "dict" else 1
    own = range(step - 1, len(node.children), step)
    return {slots[n]: n for n in own if not isinstance(node.children[n], Node)}
