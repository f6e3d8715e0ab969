"""Statements that write a reproduction's data files into a temporary folder."""

from __future__ import annotations

import ast
import os
import posixpath
import re
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePath
from typing import Any

from ...steps.layout import suits_triple_quotes
from ...steps.syntax import unused_name
from ...values.builder import built
from ...values.contents import content_of, members_of
from ...values.encodings import BOM
from ...values.inputs import bundle
from ...values.kinds import databases
from ...values.source import as_repetition, source_of
from ...values.tree import Node, node_at
from .definitions import Definitions

_OPEN_INSTEAD = """
def open_instead(monkeypatch, name, copy):
    real = io.open
    def open_copy(file, *args, **kwargs):
        is_it = Path(str(file)).resolve().match(name)
        return real(copy if is_it else file, *args, **kwargs)
    monkeypatch.setattr("io.open", open_copy)
    monkeypatch.setattr("builtins.open", open_copy)
"""


class FileWriting:
    def __init__(self, definitions: Definitions) -> None:
        self._definitions = definitions

    def at(self, path: str, top: Node) -> Iterator[str]:
        """`path` is the code for the place of this file or folder."""
        if top.kind != "folder":
            yield from self._file(path, top)
            return
        files = _parts(top)
        folders = {"", *top.details["empty"], *(posixpath.dirname(_name(f)) for f in files)}
        for folder in sorted(folders):
            yield f"({path} / {folder!r}).mkdir(parents=True)" if folder else f"{path}.mkdir()"
        for file in files:
            yield from self._file(f"({path} / {_name(file)!r})", file)

    def in_a_new_project(self, trees: Sequence[Node], root: Path, start: Path) -> list[ast.stmt]:
        """Returns steps that put these where the test found the originals, from `start`."""
        self._definitions.add_import("pathlib", "Path")
        files: dict[str, Node] = {}
        for tree in trees:
            if tree.kind == "folder":
                files |= {f"{_name(tree)}/{_name(file)}": file for file in _parts(tree)}
            else:
                files[_name(tree)] = tree
        places = {_relative(root / name, start): file for name, file in files.items()}
        folders = {posixpath.dirname(place) for place in places}
        folders |= {_relative(root / _name(tree), start) for tree in trees if tree.kind == "folder"}
        # A path that goes up has to stay inside the temporary folder.
        below = _relative(start, Path(os.path.commonpath([root, start])))
        lines = ["monkeypatch.chdir(tmp_path)"]
        if below != ".":
            lines = [f"(tmp_path / {below!r}).mkdir(parents=True)"]
            lines.append(f"monkeypatch.chdir(tmp_path / {below!r})")
        for folder in sorted(folders - {"", "."}):
            options = "parents=True" * ("/" in folder) + ", exist_ok=True" * folder.startswith("..")
            lines.append(f"Path({folder!r}).mkdir({options.removeprefix(', ')})")
        for place, file in places.items():
            lines += self._file(f"Path({place!r})", file)
        return ast.parse("\n".join(lines)).body

    def in_the_place_of(self, files: Sequence[Node]) -> list[ast.stmt]:
        """Returns steps that give these to the code under test where it opens the originals."""
        lines: list[str] = []
        for file in files:
            path = f"(tmp_path / {_name(file).replace('/', '-')!r})"
            lines += self._file(path, file)
            lines.append(f"open_instead(monkeypatch, {_name(file)!r}, {path})")
        return ast.parse("\n".join(lines)).body

    def open_instead(self) -> list[ast.stmt]:
        self._definitions.add_import("io")
        self._definitions.add_import("pathlib", "Path")
        return ast.parse(_OPEN_INSTEAD).body

    def _file(self, path: str, file: Node) -> Iterator[str]:
        inside, details = file.children[0], file.details
        if isinstance(inside, str):
            encoding, text = details["encoding"], BOM * details["bom"] + inside
            is_plain = text.isascii() and encoding == "utf-8"
            options = f", encoding={encoding!r}" * (not is_plain)
            lines = text.replace("\r\n", "\n") if details["crlf"] else text
            if suits_triple_quotes(lines) and is_plain:
                stem = re.sub(r"\W|^(?=\d)", "_", posixpath.basename(_name(file)), flags=re.A)
                texts = self._definitions.texts  # there, many lines can stand as they are
                name = unused_name(stem.upper() + "_TEXT" * ("." not in _name(file)), texts)
                texts[name] = lines
                options += ', newline="\\r\\n"' * details["crlf"]
                yield f"{path}.write_text({name}{options})"
            else:
                options += ', newline=""' * ("\r" in text)
                yield f"{path}.write_text({_spelled(text)}{options})"
        elif not isinstance(inside, Node):
            yield f"{path}.write_bytes({_spelled(inside)})"
        elif inside.kind == "parquet":
            yield from self._parquet(path, inside)
        elif inside.kind == "npy":
            self._definitions.add_import("numpy")
            yield f"with open({path}, 'wb') as _out: numpy.save(_out, {self._code(inside)})"
        elif inside.kind == "archive" and (arrays := _arrays_in(inside)):
            self._definitions.add_import("numpy")
            named = ", ".join(f"{name!r}: {self._code(each)}" for name, each in arrays.items())
            yield f"with open({path}, 'wb') as _out: numpy.savez(_out, **{{{named}}})"
        elif inside.kind == "database":
            self._definitions.add_import("sqlite3")
            self._definitions.add_import("contextlib", "closing")
            script = "".join(f"{statement};\n" for statement in databases.statements(inside))
            yield f"with closing(sqlite3.connect({path})) as new: new.executescript({script!r})"
        elif inside.kind == "archive":
            yield from self._archive(path, inside, "")
        else:
            yield from self._compressed(path, inside.details["method"], node_at(inside, (0,)))

    def _compressed(self, path: str, method: str, entry: Node) -> Iterator[str]:
        inside = entry.children[0]
        if isinstance(inside, Node) and inside.details.get("form") == "tar":
            compression = {"gzip": ":gz", "bz2": ":bz2"}.get(method, ":xz")
            yield from self._archive(path, inside, compression)
        else:
            self._definitions.add_import(method)
            yield f"{path}.write_bytes({method}.compress({_spelled(content_of(entry, built))}))"

    def _archive(self, path: str, archive: Node, compression: str) -> Iterator[str]:
        members, form = members_of(archive, built), archive.details["form"]
        self._definitions.add_import(f"{form}file")
        has_modes = any("mode" in entry.details for entry in _parts(archive))
        if form == "zip":
            yield f"with zipfile.ZipFile({path}, 'w') as archive:"
            for name, content, mode in members:
                yield f"    archive.writestr({name!r}, {_spelled(content)})"
                if has_modes:
                    yield f"    archive.getinfo({name!r}).external_attr = {mode} << 16"
            yield from ["    pass"] * (not members)
            return
        self._definitions.add_import("io")
        yield f"with tarfile.open({path}, 'w{compression}') as archive:"
        yield f"    for name, content, mode in {list(map(tuple, members))!r}:"
        yield "        member = tarfile.TarInfo(name)"
        yield "        member.size, member.mode = len(content), mode"
        if any(each.name.endswith("/") for each in members):
            yield "        if name.endswith('/'): member.type = tarfile.DIRTYPE"
        yield "        archive.addfile(member, io.BytesIO(content))"

    def _code(self, holder: Node) -> str:
        source = source_of(bundle({"_": holder.children[0]}))
        self._definitions.add_imports(source.imports)
        return source.statements["_"].removeprefix("_ = ")

    def _parquet(self, path: str, holder: Node) -> Iterator[str]:
        code = self._code(holder)
        if node_at(holder, (0,)).details["library"] == "polars":
            yield f"{code}.write_parquet({path})"
        else:
            self._definitions.add_import("pyarrow.parquet", "write_table")
            if metadata := dict(holder.details.get("metadata", ())):
                code += f".replace_schema_metadata({metadata!r})"
            yield f"write_table({code}, {path})"


def _parts(node: Node) -> list[Node]:
    return [child for child in node.children if isinstance(child, Node)]


def _arrays_in(archive: Node) -> dict[str, Node]:
    """Returns nothing unless it holds arrays alone, as an .npz file does."""
    held = {_name(entry).removesuffix(".npy"): entry.children[0] for entry in _parts(archive)}
    arrays = {name: n for name, n in held.items() if isinstance(n, Node) and n.kind == "npy"}
    return arrays if len(arrays) == len(held) else {}


def _name(node: Node) -> str:
    return str(node.details["name"])


def _spelled(content: Any) -> str:
    return as_repetition(content) or repr(content)


def _relative(path: PurePath | str, start: Path) -> str:
    return Path(os.path.relpath(path, start)).as_posix()
