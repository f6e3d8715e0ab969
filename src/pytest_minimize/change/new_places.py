"""Trying an expression that an edit has removed in the new function that took over its work."""

from __future__ import annotations

import ast
import builtins
import contextlib
import difflib
import re
import textwrap
import warnings
from collections.abc import Collection, Iterator, Sequence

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
    old = {ast.unparse(n): n for edit in chosen for n in _expressions(diff.old_lines(edit))}
    ranked: dict[Edit, float] = {}
    for file, statement in _called_by(diff, chosen, names) if old else ():
        lines = diff.new_lines(Edit(file, statement.start, statement.last, ()))
        indent = len(lines[0]) - len(lines[0].lstrip())
        known = {*words_of(diff.new_lines(Edit(file))), *dir(builtins)}
        usable = {text: node for text, node in old.items() if _names(node) <= known}
        for new in _expressions(lines):
            number = statement.start + new.lineno - 1
            for text, before in usable.items() if ast.unparse(new) not in old else ():
                if new.end_lineno == new.lineno and (score := _likeness(before, new)) >= _ALIKE:
                    line = lines[new.lineno - 1].encode()  # columns count bytes
                    start, end = indent + new.col_offset, indent + (new.end_col_offset or 0)
                    mended = f"{line[:start].decode()}{text}{line[end:].decode()}"
                    ranked[Edit(file, number, number + 1, (mended,), within=statement.name)] = score
    return sorted(ranked, key=ranked.__getitem__, reverse=True)


def _called_by(diff: Diff, edits: Sequence[Edit], names: Collection[str]) -> Iterator[Definition]:
    """Yields the new functions that the edited ones now name, and those that these name."""
    waiting = [each for each in new_definitions(diff, names) if each.statement.is_function]
    places = {(edit.file, edit.within) for edit in edits}
    beside = (e for file, within in places for e in diff.edits(file) if e.within == within)
    named = {word for edit in beside for word in words_of(diff.new_lines(edit))}
    while found := next((each for each in waiting if each.statement.name in named), None):
        waiting.remove(found)
        named.update(found.statement.all_words)
        yield found


def _expressions(lines: list[str]) -> list[ast.expr]:
    """Returns the expressions in the lines, which may be only the head of a block."""
    text = textwrap.dedent("".join(lines))
    heads = (re.sub(r"^el(?=if)", "", line.strip()) for line in lines)
    found: list[ast.expr] = []
    for source in (text, *(f"{head} pass" if head.endswith(":") else head for head in heads)):
        with contextlib.suppress(SyntaxError, ValueError), warnings.catch_warnings(action="ignore"):
            found += (node for node in ast.walk(ast.parse(source)) if isinstance(node, _KINDS))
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
