"""SQL goes on parsing and stays readable, as far as SQLite's grammar can tell."""

from __future__ import annotations

import contextlib
import functools
import importlib
import itertools
import re
from collections.abc import Callable, Iterator

from .moves import Move, Options

_START = re.compile(r"(?:\s|--.*)*+(?:select|with|insert|update|delete|create|alter|begin)\s", re.I)
_TOKEN = re.compile(r"""--.*|/\*[\s\S]*?\*/|'(?:[^']|'')*+'|"(?:[^"]|"")*+"|[\w:@$]+|\s+|.""")
_MAY_TOUCH = set(",;.=<>!+-/|")
_UNPARSED = ("syntax error", "incomplete input", "unrecognized token")


def looks_like_sql(text: str) -> bool:
    return _START.match(text) is not None


def accepting(original: str) -> Callable[[str], bool]:
    """Returns a test that it parses, with no new empty name, and no new words run together."""
    known = _oddities(original)
    return lambda text: _oddities(text) <= known and all(map(_parses, _statements(text)))


def join_lines(text: str) -> Iterator[Move]:
    tokens = (" " if t.isspace() else t for t in _TOKEN.findall(text) if t[:2] not in ("--", "/*"))
    yield Options(["".join(tokens).strip()])


def _oddities(text: str) -> set[object]:
    tokens = _TOKEN.findall(text)
    found: set[object] = {token for token in tokens if token == '""'}
    for left, right in itertools.pairwise(tokens):
        is_apart = left.isspace() or right.isspace() or left == "(" or right == ")"
        if not is_apart and _MAY_TOUCH.isdisjoint((left, right)):
            before = left.lower() if _is_a_keyword(left) else left[-1].isalnum()
            found.add((before, right[0] == "("))
    return found


@functools.lru_cache(1024)
def _is_a_keyword(word: str) -> bool:
    return word.isalpha() and not _parses(f"SELECT 1 AS {word}")


def _statements(text: str) -> Iterator[str]:
    is_complete, statement = importlib.import_module("sqlite3").complete_statement, ""
    for piece in text.split(";"):
        statement += f"{piece};"
        with contextlib.suppress(ValueError):
            if is_complete(statement):
                yield statement
                statement = ""
    yield statement


@functools.lru_cache(4096)
def _parses(statement: str) -> bool:
    """Asks SQLite, which runs nothing. Only a pragma acts as it is parsed, so none gets through."""
    if all(t.isspace() or t[:2] in ("--", "/*", ";") for t in _TOKEN.findall(statement)):
        return True
    sqlite = importlib.import_module("sqlite3")
    with contextlib.closing(sqlite.connect(":memory:")) as database:
        database.set_authorizer(lambda action, *_: int(action == sqlite.SQLITE_PRAGMA))
        try:
            database.execute(f"EXPLAIN {statement}")
        except (sqlite.Error, ValueError) as error:
            return not any(sign in str(error) for sign in _UNPARSED)
    return True
