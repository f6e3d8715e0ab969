"""The bytes of a file as a tree, and back: text, or what a packed file holds.

Members are only ever held in memory, so their names never become paths.
"""

from __future__ import annotations

import functools
import importlib
import io
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import IO, Any, NamedTuple

from .encodings import BOM, decode
from .kinds import arrays, databases, tables
from .kinds.files import LONE_LINE_END
from .shape import LeftWhole, Parts, check_size
from .tree import Node, child_nodes

MOST_MEMBERS = 5_000
MOST_UNPACKED = 50_000_000  # bytes, of one file with all that is packed inside it
_DEEPEST = 3
_COMPRESSED = {b"\x1f\x8b": "gzip", b"BZh": "bz2", b"\xfd7zXZ\0": "lzma"}
_TAR_MARK = slice(257, 262)
_TOO_LARGE = f"it unpacks to more than {MOST_UNPACKED:,} bytes"


class Member(NamedTuple):
    name: str
    content: bytes
    mode: int


def file_parts(kind: str, name: str, content: bytes, **details: object) -> Parts:
    """Takes a file's content apart. Raises LeftWhole past a limit."""
    parts = _Unpacker().file(kind, name, content, 0)
    parts.details |= details
    return parts


class _Unpacker:
    def __init__(self) -> None:
        self._room, self._members = MOST_UNPACKED, 0

    def file(self, kind: str, name: str, content: bytes, depth: int) -> Parts:
        if depth < _DEEPEST and (packed := self._unpacked(name, content, depth + 1)):
            return Parts(kind, [packed], {"name": name})
        if (decoded := decode(content)) is None:
            return Parts(kind, [content], {"name": name})
        is_crlf = "\r\n" in decoded.text and not LONE_LINE_END.search(decoded.text)
        details = {"encoding": decoded.encoding, "bom": decoded.has_bom, "crlf": is_crlf}
        return Parts(kind, [decoded.text], {"name": name} | details)

    def _unpacked(self, name: str, content: bytes, depth: int) -> Parts | None:
        """Returns None unless it is packed and sound: damage may be what the test is about."""
        method = next((m for start, m in _COMPRESSED.items() if content.startswith(start)), None)
        try:
            if method:
                inner = self._read(importlib.import_module(method).open(io.BytesIO(content)))
                entry = self.file("entry", name.rpartition(".")[0] or name, inner, depth)
                return Parts("compressed", [entry], {"method": method})
            if content.startswith(b"PK\3\4"):
                return self._archive("zip", self._zip_members(content), depth)
            if content[_TAR_MARK] == b"ustar":
                return self._archive("tar", self._tar_members(content), depth)
            if content.startswith(b"PAR1") and content[8:].endswith(b"PAR1"):
                return _read_parquet(content)
            if content.startswith(b"\x93NUMPY") and (numpy := sys.modules.get("numpy")):
                array = arrays.split(numpy.load(io.BytesIO(content), allow_pickle=False))
                return array and Parts("npy", [array])
            return databases.unpack(content) if content.startswith(databases.START) else None
        except LeftWhole:
            raise
        except Exception:
            return None

    def _archive(self, form: str, members: Iterable[Member], depth: int) -> Parts:
        entries = []
        for name, content, mode in members:
            entries.append(entry := self.file("entry", name, content, depth))
            entry.details |= {"mode": mode} if mode != _usual_mode(form, name) else {}
        return Parts("archive", entries, {"form": form})

    def _zip_members(self, content: bytes) -> Iterator[Member]:
        archive = importlib.import_module("zipfile").ZipFile(io.BytesIO(content))
        self._count(len(members := archive.infolist()))
        if sum(member.file_size for member in members) > self._room:
            raise LeftWhole(_TOO_LARGE)
        for each in members:
            yield Member(each.filename, self._read(archive.open(each)), each.external_attr >> 16)

    def _tar_members(self, content: bytes) -> Iterator[Member]:
        archive = importlib.import_module("tarfile").TarFile(fileobj=io.BytesIO(content))
        for member in archive:
            self._count(1)
            if member.isdir():
                yield Member(f"{member.name}/", b"", member.mode)
            elif member.isfile():
                yield Member(member.name, self._read(archive.extractfile(member)), member.mode)
            else:
                raise LeftWhole("it holds a link or a device")

    def _count(self, members: int) -> None:
        self._members += members
        if self._members > MOST_MEMBERS:
            raise LeftWhole(f"it has more than {MOST_MEMBERS:,} members")

    def _read(self, stream: IO[bytes]) -> bytes:
        with stream:
            content = stream.read(self._room + 1)
        self._room -= len(content)
        if self._room < 0:
            raise LeftWhole(_TOO_LARGE)
        return content


def _read_parquet(content: bytes) -> Parts:
    polars, arrow = sys.modules.get("polars"), sys.modules.get("pyarrow.parquet")
    metadata: dict[str, object] = {}
    if arrow:
        file = arrow.ParquetFile(io.BytesIO(content))
        about = file.metadata
        check_size(about.num_rows * about.num_columns)
        groups = map(about.row_group, range(about.num_row_groups))
        if sum(group.total_byte_size for group in groups) > MOST_UNPACKED:
            raise LeftWhole(_TOO_LARGE)
        table = file.read()
        # pandas keeps its index and dtypes there.
        found = (table.schema.metadata or {}).items()
        metadata = {"metadata": tuple((k.decode(), v.decode()) for k, v in found)} if found else {}
        table = table.replace_schema_metadata()
    elif polars:
        lazy = polars.scan_parquet(io.BytesIO(content))
        check_size(lazy.select(polars.len()).collect().item() * len(lazy.collect_schema()))
        table = lazy.collect()
    else:
        raise LeftWhole("the test has imported neither polars nor pyarrow.parquet to read it with")
    if (parts := tables.split(table)) is None:
        raise LeftWhole("one of its columns has a type that cannot be written down")
    return Parts("parquet", [parts], metadata)


def content_of(file: Node, build: Callable[[Node], Any]) -> bytes:
    """Returns the file's bytes. `build` makes the table of a Parquet file, or numpy's array."""
    inside, details = file.children[0], file.details
    if isinstance(inside, str):
        return str(BOM * details["bom"] + inside).encode(details["encoding"])
    if isinstance(inside, bytes):
        return inside
    assert isinstance(inside, Node)
    if inside.kind == "database":
        return databases.pack(inside)
    parts = child_nodes(inside)
    if inside.kind == "parquet":
        return _write_parquet(build(parts[0]), dict(inside.details.get("metadata", ())))
    if inside.kind == "npy":
        importlib.import_module("numpy").save(buffer := io.BytesIO(), build(parts[0]))
        return buffer.getvalue()
    if inside.kind == "archive":
        write = _write_zip if inside.details["form"] == "zip" else _write_tar
        return write(members_of(inside, build))
    (method,) = {*_COMPRESSED.values()} & {inside.details["method"]}
    compress = importlib.import_module(method).compress
    quick = functools.partial(compress, compresslevel=1, mtime=0) if method == "gzip" else compress
    return bytes(quick(content_of(parts[0], build)))


def members_of(archive: Node, build: Callable[[Node], Any]) -> list[Member]:
    usual = functools.partial(_usual_mode, archive.details["form"])
    return [
        Member(name := e.details["name"], content_of(e, build), e.details.get("mode", usual(name)))
        for e in child_nodes(archive)
    ]


def _usual_mode(form: str, name: str) -> int:
    """Returns the one that Python gives a new member."""
    if form == "zip":
        return 0o40775 if name.endswith("/") else 0o600
    return 0o755 if name.endswith("/") else 0o644


def _write_parquet(table: Any, metadata: dict[str, str]) -> bytes:
    buffer = io.BytesIO()
    if hasattr(table, "write_parquet"):
        table.write_parquet(buffer)
    else:
        whole = table.replace_schema_metadata(metadata or None)
        importlib.import_module("pyarrow.parquet").write_table(whole, buffer)
    return buffer.getvalue()


def _write_zip(members: list[Member]) -> bytes:
    zipfile = importlib.import_module("zipfile")
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, content, mode in members:
            (member := zipfile.ZipInfo(name)).external_attr = mode << 16
            archive.writestr(member, content)
    return buffer.getvalue()


def _write_tar(members: list[Member]) -> bytes:
    tarfile = importlib.import_module("tarfile")
    with tarfile.TarFile(mode="w", fileobj=(buffer := io.BytesIO())) as archive:
        for name, content, mode in members:
            member = tarfile.TarInfo(name)
            member.size, member.mode = len(content), mode
            member.type = tarfile.DIRTYPE if name.endswith("/") else tarfile.REGTYPE
            archive.addfile(member, io.BytesIO(content))
    return buffer.getvalue()
