"""Trying an expression that an edit has removed in the new function that took over its work."""

from __future__ import annotations

import ast
import builtins
import contextlib
import difflib
import itertools
import re
import textwrap
import warnings
from collections.abc import Collection, Iterator, Sequence
from typing import Any

from .diff import Diff
from .edit import Edit, Kind, words_of
from .moves import Definition, new_definitions

_KINDS = (ast.Compare, ast.BoolOp, ast.BinOp, ast.IfExp, ast.Call, ast.Subscript)
_TOKEN = re.compile(r"\w+|[^\w\s]+")
_ALIKE = 0.3
_MOST_EXPRESSIONS = 200  # on each side


def old_forms_in_new_places(
    diff: Diff, chosen: Sequence[Edit], names: Collection[str]
) -> list[Edit]:
    """Returns edits of one line, the likeliest first. `names` are the files that the test uses."""
    chosen = [e for e in chosen if e.kind is Kind.LINES and e.old and e.file.endswith(".py")]
    old = {text for edit in chosen for text, _ in _expressions(diff.old_lines(edit))}
    calls = [
        node for edit in _beside(diff, chosen) for _, node in _expressions(diff.new_lines(edit))
    ]
    ranked: dict[Edit, float] = {}
    for file, statement in _called_by(diff, chosen, names) if old else ():
        lines = diff.new_lines(Edit(file, statement.start, statement.last, ()))
        indent = len(lines[0]) - len(lines[0].lstrip())
        known = {*words_of(diff.new_lines(Edit(file))), *dir(builtins)}
        forms = _with_its_parameters(sorted(old), lines, calls)
        usable = {text: node for text, node in forms if _names(node) <= known}
        unchanged = set(map(ast.unparse, usable.values()))
        for _, new in _expressions(lines):
            number = statement.start + new.lineno - 1
            for text, before in usable.items() if ast.unparse(new) not in unchanged else ():
                if new.end_lineno == new.lineno and (score := _likeness(before, new)) >= _ALIKE:
                    line = lines[new.lineno - 1].encode()  # columns count bytes
                    start, end = indent + new.col_offset, indent + (new.end_col_offset or 0)
                    mended = f"{line[:start].decode()}{text}{line[end:].decode()}"
                    ranked[Edit(file, number, number + 1, (mended,), within=statement.name)] = score
    return sorted(ranked, key=ranked.__getitem__, reverse=True)


def _called_by(diff: Diff, edits: Sequence[Edit], names: Collection[str]) -> Iterator[Definition]:
    """Yields the new functions that the edited ones now name, and those that these name."""
    waiting = [each for each in new_definitions(diff, names) if each.statement.is_function]
    named = {word for edit in _beside(diff, edits) for word in words_of(diff.new_lines(edit))}
    while found := next((each for each in waiting if each.statement.name in named), None):
        waiting.remove(found)
        named.update(found.statement.all_words)
        yield found


def _beside(diff: Diff, edits: Sequence[Edit]) -> list[Edit]:
    """Returns all the edits of the functions in which these are."""
    places = dict.fromkeys((edit.file, edit.within) for edit in edits)
    return [each for file, within in places for each in diff.edits(file) if each.within == within]


def _with_its_parameters(
    texts: list[str], function: list[str], calls: list[ast.expr]
) -> Iterator[tuple[str, ast.expr]]:
    """Yields the expressions, with each argument of a call of the function under its name there."""
    given: dict[str, str] = {}
    with contextlib.suppress(SyntaxError, ValueError, AttributeError):
        definition: Any = ast.parse(textwrap.dedent("".join(function))).body[0]
        own = [each.arg for each in (*definition.args.posonlyargs, *definition.args.args)]
        for call in (each for each in calls if isinstance(each, ast.Call)):
            if ast.unparse(call.func).rpartition(".")[2] == definition.name:
                names = own[own[:1] in (["self"], ["cls"]) :]
                given |= zip(map(ast.unparse, call.args), names, strict=False)
                given |= {ast.unparse(each.value): each.arg for each in call.keywords if each.arg}
    pattern = "|".join(map(re.escape, sorted(given, key=len, reverse=True))) or "(?!)"
    for text in texts:
        renamed = re.sub(rf"""(?<![\w.'"])(?:{pattern})(?!\w)""", lambda m: given[m[0]], text)
        yield from _expressions([renamed])[:1]


def _expressions(lines: list[str]) -> list[tuple[str, ast.expr]]:
    """Returns the expressions in the lines, as written. The lines may be the head of a block."""
    text = textwrap.dedent("".join(lines))
    heads = (re.sub(r"^el(?=if)", "", line.strip()) for line in lines)
    found: list[tuple[str, ast.expr]] = []
    for source in (text, *(f"{head} pass" if head.endswith(":") else head for head in heads)):
        with contextlib.suppress(SyntaxError, ValueError), warnings.catch_warnings(action="ignore"):
            nodes = (node for node in ast.walk(ast.parse(source)) if isinstance(node, _KINDS))
            for node in itertools.islice(nodes, _MOST_EXPRESSIONS):
                written = node.lineno == node.end_lineno and ast.get_source_segment(source, node)
                found.append((written or ast.unparse(node), node))
            if source is text:
                break
    return found[:_MOST_EXPRESSIONS]


def _likeness(old: ast.expr, new: ast.expr) -> float:
    # A comparison comes first, since a boundary is easily lost in a move.
    one, other = (_TOKEN.findall(ast.unparse(each)) for each in (old, new))
    kinds = {(type(each), type(getattr(each, "op", None))) for each in (old, new)}
    if len(kinds) > 1 or _names(old).isdisjoint(_names(new)):
        return 0
    return difflib.SequenceMatcher(None, one, other).ratio() + isinstance(old, ast.Compare)


def _names(node: ast.expr) -> set[str]:
    return {each.id for each in ast.walk(node) if isinstance(each, ast.Name)}
