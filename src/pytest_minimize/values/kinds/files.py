"""Data files and folders, and the packed files that hold others."""

from __future__ import annotations

import re
from collections.abc import Hashable, Sequence
from typing import Any

from ..shape import Code, Listed, Naming, Originals, Shape
from ..tree import Node, Place, child_nodes, node_at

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


class Entry(Shape):
    """A file in a folder or an archive."""

    def accepts(self, node: Node) -> bool:
        return not (node.details.get("crlf") and LONE_LINE_END.search(str(node.children[0])))


class Archive(Listed):
    def labels(self, node: Node, axis: int) -> Sequence[Hashable]:
        return [entry.details["name"] for entry in child_nodes(node)]


class File(_Path, Entry):
    pass


class Folder(_Path, Archive):
    pass


SHAPES = {
    "file": File(wraps=0, is_whole=True),
    "folder": Folder(counts="file", is_whole=True),
    "entry": Entry(wraps=0),
    "sealed entry": Shape(editable=False),  # its content is past a limit, so it goes as a whole
    "archive": Archive(counts="file"),
    **dict.fromkeys(("compressed", "parquet", "npy"), Shape(wraps=0)),
}


def file_name(root: Node, place: Place) -> str:
    """Returns the name of the file whose content is in that place, if it is one's."""
    parent = node_at(root, place[:-1])
    return str(parent.details["name"]) if parent.kind in ("file", "entry") else ""
