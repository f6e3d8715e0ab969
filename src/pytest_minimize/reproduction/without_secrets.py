"""Writing, in the place of each secret, where it comes from."""

from __future__ import annotations

import ast
import os
from collections.abc import Callable
from typing import Any

from ..observe.secret_sources import SecretSource
from ..observe.secrets import Secrets
from ..values.text.python import TEMPLATES
from .standalone.definitions import NoFile
from .standalone.writer import Page

_JOINED = "joined"
_NOT_DATA = {"type", "path", "files", "may_destroy", "native", "helper", "source", "statements"}


def with_sources(document: dict[str, Any], secrets: Secrets) -> dict[str, Any]:
    """Returns a replay file's document with a list of parts for each text that held a secret."""
    sources: dict[SecretSource, int] = {}

    def changed(data: Any, key: str) -> Any:
        if key in _NOT_DATA:
            return data
        if isinstance(data, dict):
            is_named_by_the_user = key in ("inputs", "shared", "values", "functions")
            return {k: changed(v, "" if is_named_by_the_user else k) for k, v in data.items()}
        if isinstance(data, list | tuple):
            return [changed(each, key) for each in data]
        if not isinstance(data, str) or (key == "names" and "[" not in data):
            return data
        parts = [
            secrets.without_any(part)
            if isinstance(part, str)
            else sources.setdefault(part, len(sources))
            for part in secrets.split(data, as_hex=key == "hex")
        ]
        return parts[0] if len(parts) == 1 else {"type": _JOINED, "parts": parts}

    if not secrets:
        return document
    document = dict(changed(document, ""))
    table = [{k: v for k, v in source._asdict().items() if v} for source in sources]
    return document | ({"secrets": table} if table else {})


def with_secrets(document: dict[str, Any], read: Callable[[SecretSource], str]) -> dict[str, Any]:
    """Undoes `with_sources`. Raises LookupError or TypeError if the document is damaged."""
    values = [read(SecretSource(**source)) for source in document.get("secrets", ())]

    def changed(data: Any, key: str) -> Any:
        if isinstance(data, list):
            return [changed(each, key) for each in data]
        if not isinstance(data, dict):
            return data
        if data.get("type") != _JOINED:
            return {name: changed(each, name) for name, each in data.items()}
        spelled = [os.fsencode(each).hex() for each in values] if key == "hex" else values
        return "".join(part if isinstance(part, str) else spelled[part] for part in data["parts"])

    return dict(changed(document, "")) if values else document


def reading_its_secrets(page: Page, secrets: Secrets, relative: Callable[[str], str]) -> Page:
    """Returns the file with code in the place of each secret. Raises NoFile if one is left.

    `relative` gives a file's path from the folder in which the test is to run.
    """
    tree, imports, constants = ast.parse(page.text), set[str](), dict[str, str]()

    def code_of(part: str | SecretSource, is_bytes: bool) -> str:
        if isinstance(part, str):
            return repr(os.fsencode(part) if is_bytes else part)
        code, needed = part.code(part.file if part.file.startswith("~") else relative(part.file))
        imports.update(needed)
        if part.file:  # it is read before the test can change its folder
            code = constants.setdefault(code, f"SECRET_{len(constants) + 1}")
        return f"{code}.encode()" if is_bytes else code

    lines = [line.encode() for line in page.text.split("\n")]
    in_templates = {id(n) for f in ast.walk(tree) if isinstance(f, TEMPLATES) for n in f.values}
    for node in sorted(_texts(tree), key=lambda node: (node.lineno, node.col_offset), reverse=True):
        parts = secrets.split(os.fsdecode(node.value))
        is_left = any(isinstance(part, str) and secrets.is_in(part) for part in parts)
        if is_left or (len(parts) > 1 and id(node) in in_templates):
            raise NoFile("it would hold a secret")
        if len(parts) > 1:
            first, last = node.lineno - 1, node.end_lineno - 1
            codes = [code_of(part, isinstance(node.value, bytes)) for part in parts if part]
            code = " + ".join(codes) + "\n" * (last - first)  # the lines keep their numbers
            code = f"({code})" if len(codes) > 1 or last > first else code
            before, after = lines[first][: node.col_offset], lines[last][node.end_col_offset :]
            lines[first : last + 1] = (before + code.encode() + after).split(b"\n")
    return _with_header(page, [line.decode() for line in lines], tree, imports, constants)


def _texts(tree: ast.AST) -> list[Any]:
    constants = (node for node in ast.walk(tree) if isinstance(node, ast.Constant))
    return [node for node in constants if isinstance(node.value, str | bytes)]


def _with_header(
    page: Page, lines: list[str], tree: ast.Module, imports: set[str], constants: dict[str, str]
) -> Page:
    if not imports:
        return page
    heads = [each for each in tree.body if isinstance(each, ast.Import | ast.ImportFrom)]
    heads = [each for number, each in enumerate(heads) if each is tree.body[number]]
    end = (heads[-1].end_lineno or 0) if heads else 0
    start = sum(getattr(each, "module", None) == "__future__" for each in heads)
    new = sorted(imports.difference(lines[:end]), key=lambda line: (line[0] == "f", line))
    defined = [f"{name} = {code}" for code, name in constants.items()]
    after = [*[""] * bool(defined), *defined, *["", ""] * (not heads)]
    text = "\n".join([*lines[:start], *new, *lines[start:end], *after, *lines[end:]])
    return page.shifted(text, len(new) + len(after))
