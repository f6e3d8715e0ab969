"""SQLite files, by their rows. The schema stays as it is."""

from __future__ import annotations

import contextlib
import importlib
from collections.abc import Iterator, Sequence
from typing import Any

from ..shape import LeftWhole, Listed, Parts, Shape
from ..tree import Node, child_nodes

START = b"SQLite format 3\0"
_JOURNAL_MODES = slice(18, 20)  # in the header
_MOST_ROWS = 1_000_000
_SCHEMA = "select type, name, sql from sqlite_master where sql not null order by rowid"
_HAS_COUNTERS = "select 1 from sqlite_master where name = 'sqlite_sequence'"
_PRAGMAS = ("user_version", "application_id")


def unpack(content: bytes) -> Parts:
    sqlite = importlib.import_module("sqlite3")
    plain = bytearray(content)
    plain[_JOURNAL_MODES] = b"\1\1"  # a database in memory has no write-ahead log
    with contextlib.closing(sqlite.connect(":memory:")) as database:
        database.deserialize(plain)
        schema = [row for row in database.execute(_SCHEMA) if not row[1].startswith("sqlite_")]
        if any(sql.upper().startswith("CREATE VIRTUAL") for _, _, sql in schema):
            raise LeftWhole("it has a virtual table, whose rows depend on one another")
        tables, room = [], _MOST_ROWS
        for name, sql in ((name, sql) for kind, name, sql in schema if kind == "table"):
            stored = database.execute("select name from pragma_table_info(?)", [name])
            columns = ", ".join(_quoted(column) for (column,) in stored)
            details = {"name": name, "create": sql}
            if _has_own_rowids(database, name):
                details["columns"] = columns = f"_rowid_, {columns}"
            query = f"select {columns} from {_quoted(name)} not indexed"
            rows = database.execute(query).fetchmany(room + 1)
            if (room := room - len(rows)) < 0:
                raise LeftWhole(f"it has more than {_MOST_ROWS:,} rows")
            tables.append(Parts("rows", [Parts("row", row) for row in rows], details))
        later = [sql for kind, _, sql in schema if kind != "table"]  # so that no trigger fires
        if database.execute(_HAS_COUNTERS).fetchone():
            later.append("DELETE FROM sqlite_sequence")
            for row in database.execute("select name, seq from sqlite_sequence"):
                later.append(f"INSERT INTO sqlite_sequence {_values(row)}")
        for pragma in _PRAGMAS:
            if number := database.execute(f"pragma {pragma}").fetchone()[0]:
                later.append(f"PRAGMA {pragma} = {number}")
    return Parts("database", tables, {"later": tuple(later)})


def _has_own_rowids(database: Any, table: str) -> bool:
    """Returns False if they just count the rows, or are one of the columns."""
    keys = database.execute("select upper(type) from pragma_table_info(?) where pk", [table])
    query = f"select max(_rowid_) != count(*) or min(_rowid_) != 1 from {_quoted(table)}"
    with contextlib.suppress(database.OperationalError):  # it may have none
        return keys.fetchall() != [("INTEGER",)] and bool(database.execute(query).fetchone()[0])
    return False


def statements(node: Node) -> Iterator[str]:
    """Yields the SQL that makes the database."""
    for table in child_nodes(node):
        yield table.details["create"]
        for row in child_nodes(table):
            columns = f" ({table.details['columns']})" if "columns" in table.details else ""
            yield f"INSERT INTO {_quoted(table.details['name'])}{columns} {_values(row.children)}"
    yield from node.details["later"]


def pack(node: Node) -> bytes:
    sqlite = importlib.import_module("sqlite3")

    def authorize(action: int, name: str | None, *_: object) -> int:
        """Keeps the SQL from reaching another file, since a replay file may hold any."""
        is_pragma = action == sqlite.SQLITE_PRAGMA and name not in _PRAGMAS
        is_refused = is_pragma or action == sqlite.SQLITE_ATTACH
        return int(sqlite.SQLITE_DENY if is_refused else sqlite.SQLITE_OK)

    with contextlib.closing(sqlite.connect(":memory:", isolation_level=None)) as database:
        database.set_authorizer(authorize)
        for statement in ("PRAGMA user_version = 0", "BEGIN", *statements(node), "COMMIT"):
            database.execute(statement)
        database.set_authorizer(None)
        return bytes(database.serialize())


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _values(cells: Sequence[Any]) -> str:
    return f"VALUES ({', '.join(map(_literal, cells))})"


def _literal(cell: Any) -> str:
    if isinstance(cell, bytes):
        return f"x'{cell.hex()}'"
    if isinstance(cell, str) and "\0" in cell:
        return f"CAST({_literal(cell.encode())} AS TEXT)"
    if isinstance(cell, str):
        return "'" + cell.replace("'", "''") + "'"
    return "NULL" if cell is None else repr(cell).replace("inf", "9e999")


class Database(Shape):
    """The children are its tables, which stay: the test may need one once the bug is fixed."""

    def unit(self, node: Node) -> tuple[int, str]:
        return sum(len(table.children) for table in child_nodes(node)), "row"


SHAPES = {"database": Database(), "rows": Listed(), "row": Shape()}
