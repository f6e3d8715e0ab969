"""Paths to data files and folders. What shrinks is a private copy; the original is only read."""

from __future__ import annotations

import os
import re
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Any

from ..encodings import BOM, decode
from ..shape import MOST_CHARACTERS, Code, LeftWhole, Naming, Originals, Parts, Shape, Unbuildable
from ..tree import Node, node_at

MOST_FILES = 5_000
_LONGEST_PATH = 1_000
_PROGRAM_STARTS = (b"\x7fELF", b"#!", b"MZ", b"\xcf\xfa\xed\xfe")
_DATABASE_START = b"SQLite format 3\0"
_LONE_LINE_END = re.compile(r"\r(?!\n)|(?<!\r)\n")


@dataclass(frozen=True)
class _Entry:
    path: Path
    name: str


@dataclass(frozen=True)
class DataFiles:
    """A splitter. Folders, and paths given as text, count as data only under `homes`."""

    test_file: Path
    homes: Sequence[Path]

    def __call__(self, value: Any) -> Parts | None:
        if type(value) is _Entry:
            return _file("entry", value.path, value.name, {})
        is_text = type(value) is str
        if not (_looks_like_a_path(value) if is_text else issubclass(type(value), Path)):
            return None
        try:
            path = Path(value).resolve()
            is_home = any(path.is_relative_to(home) and path != home for home in self.homes)
            if self.test_file.is_relative_to(path) or (is_text and not is_home):
                return None
            if path.is_file() and not _is_program(path):
                return _file("file", path, Path(value).name, {"as_text": is_text})
            if path.is_dir() and is_home and not any(h.is_relative_to(path) for h in self.homes):
                return _folder(path, is_text)
        except (OSError, ValueError):
            pass
        return None


def _looks_like_a_path(text: str) -> bool:
    return len(text) < _LONGEST_PATH and "\n" not in text and bool(re.search(r"[./\\]\w", text))


def _is_program(path: Path) -> bool:
    with path.open("rb") as file:
        return os.access(path, os.X_OK) and file.read(4).startswith(_PROGRAM_STARTS)


def _file(kind: str, path: Path, name: str, details: dict[str, Any]) -> Parts:
    if path.stat().st_size > MOST_CHARACTERS:
        raise LeftWhole(f"{name} is larger than {MOST_CHARACTERS:,} bytes")
    content = path.read_bytes()
    if kind == "file" and content.startswith(_DATABASE_START):
        raise LeftWhole("it is a database, which fewer bytes would only corrupt")
    details = details | {"name": name}
    if (decoded := decode(content)) is None:
        return Parts(kind, [content], details)
    is_crlf = "\r\n" in decoded.text and not _LONE_LINE_END.search(decoded.text)
    details |= {"encoding": decoded.encoding, "bom": decoded.has_bom, "crlf": is_crlf}
    return Parts(kind, [decoded.text], details)


def _folder(root: Path, is_text: bool) -> Parts | None:
    entries, empty, total = [], [], 0
    for folder, folders, files in os.walk(root):
        folders[:] = sorted(name for name in folders if name != "__pycache__")
        for path in (Path(folder, name) for name in (*folders, *sorted(files))):
            name = path.relative_to(root).as_posix()
            if path.is_symlink() or not (path.is_dir() or path.is_file()):
                return None  # a copy could lead back to the original
            if path.is_file():
                entries.append(_Entry(path, name))
                total += path.stat().st_size
            elif not any(path.iterdir()):
                empty.append(name)
            if len(entries) > MOST_FILES or total > MOST_CHARACTERS:
                raise LeftWhole(f"it holds over {MOST_FILES:,} files or {MOST_CHARACTERS:,} bytes")
    details = {"name": root.name, "as_text": is_text, "empty": tuple(empty)}
    return Parts("folder", entries, details) if entries else None


def _below(folder: Path, name: str) -> Path:
    """The name comes from a replay file, which anyone may have written."""
    forms = PurePosixPath(name), PureWindowsPath(name)
    if not name or any(form.anchor or ".." in form.parts for form in forms):
        raise Unbuildable(f"{name!r} is not the name of a file")
    return folder / name


def write(node: Node, folder: Path) -> Path:
    """Write a file or a folder into `folder`, under its own name."""
    path = _below(folder, node.details["name"])
    if node.kind == "folder":
        path.mkdir(parents=True)
        for name in node.details["empty"]:
            _below(path, name).mkdir(parents=True)
        for position in range(len(node.children)):
            write(node_at(node, (position,)), path)
        return path
    content: Any = node.children[0]
    if isinstance(content, str):
        content = (BOM * node.details["bom"] + content).encode(node.details["encoding"])
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    return path


def contents(node: Node) -> Iterator[tuple[str, Any]]:
    """The name and content of a file, or of each file in a folder."""
    for file in node.children if node.kind == "folder" else (node,):
        assert isinstance(file, Node)
        yield file.details["name"], file.children[0]


class _Data(Shape):
    def build(self, node: Node, children: list[Any], originals: Originals) -> Any:
        if node.kind == "entry":  # its folder writes it
            return None
        path = write(node, originals.scratch())
        return str(path) if node.details["as_text"] else path

    def code(self, node: Node, children: list[str], name: Naming) -> Code:
        if "saved" not in node.details:
            return Code(f"<copy of {node.details['name']}>")
        path = repr(node.details["saved"])
        return Code(path if node.details["as_text"] else f"{name('pathlib:Path')}({path})")


class File(_Data):
    def content(self, node: Node) -> int:
        return 0

    def accepts(self, node: Node) -> bool:
        text = node.children[0]
        return not (node.details.get("crlf") and _LONE_LINE_END.search(str(text)))


class Folder(_Data):
    def labels(self, node: Node, axis: int) -> Sequence[Hashable]:
        return [name for name, _ in contents(node)]

    def select(self, node: Node, axis: int, kept: Sequence[int]) -> Node:
        return node.with_children(map(node.children.__getitem__, kept))

    def unit(self, node: Node) -> tuple[int, str]:
        return len(node.children), "file"


SHAPES = {"file": File(), "entry": File(), "folder": Folder()}
