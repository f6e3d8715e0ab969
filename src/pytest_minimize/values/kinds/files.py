"""Data files and folders, and the packed files that hold others."""

from __future__ import annotations

import re
from collections.abc import Hashable, Sequence
from typing import Any

from ..shape import Code, Naming, Originals, Shape
from ..tree import Node, Place, node_at

FILES = ("file", "entry", "sealed entry")
LONE_LINE_END = re.compile(r"\r(?!\n)|(?<!\r)\n")


class _Path(Shape):
    """It is built as the path of a private copy."""

    def build(self, node: Node, children: list[Any], originals: Originals) -> Any:
        path = originals.copy_of(node)
        return str(path) if node.details["as_text"] else path

    def code(self, node: Node, children: list[str], name: Naming) -> Code:
        if "saved" not in node.details:
            return Code(f"<copy of {node.details['name']}>")
        path = repr(node.details["saved"])
        return Code(path if node.details["as_text"] else f"{name('pathlib:Path')}({path})")


class _Holder(Shape):
    """Of one thing."""

    def content(self, node: Node) -> int:
        return 0


class EntryShape(_Holder):
    """A file in a folder or an archive."""

    def accepts(self, node: Node) -> bool:
        text = node.children[0]
        return not (node.details.get("crlf") and LONE_LINE_END.search(str(text)))


class SealedEntry(Shape):
    """Its content is past a limit, so it can only go as a whole."""

    editable = False


class Archive(Shape):
    def labels(self, node: Node, axis: int) -> Sequence[Hashable]:
        return [node_at(node, (n,)).details["name"] for n in range(len(node.children))]

    def select(self, node: Node, axis: int, kept: Sequence[int]) -> Node:
        return node.with_children(map(node.children.__getitem__, kept))

    def unit(self, node: Node) -> tuple[int, str]:
        return len(node.children), "file"


class File(_Path, EntryShape):
    is_whole = True


class Folder(_Path, Archive):
    is_whole = True


SHAPES = {
    "file": File(),
    "folder": Folder(),
    "entry": EntryShape(),
    "sealed entry": SealedEntry(),
    "archive": Archive(),
    "compressed": _Holder(),
    "parquet": _Holder(),
    "npy": _Holder(),
}


def file_name(root: Node, place: Place) -> str:
    """Returns the name of the file whose content is in that place, if it is one's."""
    parent = node_at(root, place[:-1])
    return str(parent.details["name"]) if parent.kind in ("file", "entry") else ""
