"""Python source as a tree of statements, each with the lines that it is written on.

It comes from tokens and indentation, so that `else:` and a decorator are statements too.
"""

from __future__ import annotations

import ast
import contextlib
import functools
import tokenize
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

_CLAUSES = ("elif", "else", "except", "finally")
_LAYOUT = (tokenize.COMMENT, tokenize.NL, tokenize.ENDMARKER)


@dataclass(eq=False)
class Statement:
    start: int  # of its own lines, counted from 0; a block's own lines are its header
    end: int
    words: tuple[str, ...]
    indent: str
    in_strings: frozenset[int]  # the lines that begin inside a string
    is_docstring: bool
    decorators: list[Statement] = field(default_factory=list)
    body: list[Statement] = field(default_factory=list)

    @property
    def first(self) -> int:
        return self.decorators[0].start if self.decorators else self.start

    @property
    def last(self) -> int:
        """The line after it and all of its body."""
        return self.body[-1].last if self.body else self.end

    @property
    def is_clause(self) -> bool:
        return self.words[0] in _CLAUSES

    @functools.cached_property
    def all_words(self) -> tuple[str, ...]:
        """Its words, which are equal for statements that differ only in layout and comments."""
        before = (word for each in self.decorators for word in each.words)
        inside = (word for each in self.body for word in (*each.all_words, "\n"))
        return (*before, *self.words, *inside)

    @functools.cached_property
    def name(self) -> str:
        """The name of the function or class that it defines, if any."""
        keyword, *rest = self.words[self.words[0] == "async" :] or ("",)
        return rest[0] if keyword in ("def", "class") and rest else ""

    @property
    def is_function(self) -> bool:
        return "def" in self.words[:2]

    @property
    def target(self) -> tuple[str, ...]:
        """What it assigns to, if anything."""
        for position, word in enumerate(() if self.body or self.name else self.words):
            if word in ("=", ":"):
                return self.words[:position]
            if word == "(":
                break
        return ()

    @functools.cached_property
    def imports(self) -> dict[str, str]:
        """Where each name that it binds comes from."""
        with contextlib.suppress(SyntaxError):
            if self.words[0] in ("import", "from"):
                node = ast.parse(" ".join(self.words)).body[0]
                assert isinstance(node, ast.Import | ast.ImportFrom)
                source = getattr(node, "level", 0), getattr(node, "module", "")
                return {a.asname or a.name: f"{source}{a.name}" for a in node.names}
        return {}

    @property
    def without_annotations(self) -> object:
        """A key that is equal for signatures or assignments that differ only in their types."""
        if not (self.is_function or self.target):
            return self.words
        try:
            with warnings.catch_warnings(action="ignore"):
                (node,) = ast.parse(" ".join([*self.words, *["pass"] * bool(self.body)])).body
        except (SyntaxError, ValueError, RecursionError):
            return self.words
        if isinstance(node, ast.AnnAssign):
            node = ast.Assign([node.target], node.value or ast.Constant(...))
        for each in ast.walk(node):
            vars(each).update(annotation=None, returns=None)
        return ast.dump(node)

    def walk(self) -> Iterator[Statement]:
        yield self
        for each in (*self.decorators, *self.body):
            yield from each.walk()


def parse(lines: Sequence[str]) -> list[Statement] | None:
    """Returns the outermost statements, or None if the lines are not laid out as Python."""
    blocks: list[list[Statement]] = [[]]
    tokens: list[tokenize.TokenInfo] = []
    decorators: list[Statement] = []
    try:
        with warnings.catch_warnings(action="ignore"):
            for token in tokenize.generate_tokens(functools.partial(next, iter(lines), "")):
                if token.type == tokenize.INDENT:
                    blocks.append(blocks[-1][-1].body)
                elif token.type == tokenize.DEDENT:
                    blocks.pop()
                elif token.type not in (tokenize.NEWLINE, *_LAYOUT):
                    tokens.append(token)
                elif token.type == tokenize.NEWLINE and tokens:
                    statement, tokens = _statement(tokens, token.start[0], lines), []
                    if statement.words[0] == "@":
                        decorators.append(statement)
                    else:
                        statement.decorators, decorators = decorators, []
                        blocks[-1].append(statement)
    except (tokenize.TokenError, SyntaxError, IndexError, ValueError):
        return None
    return blocks[0]


def is_valid(source: bytes) -> bool:
    try:
        with warnings.catch_warnings(action="ignore"):
            ast.parse(source)
    except (SyntaxError, ValueError, RecursionError):
        return False
    return True


def _statement(tokens: list[tokenize.TokenInfo], end: int, lines: Sequence[str]) -> Statement:
    row, column = tokens[0].start
    in_strings = frozenset(n for each in tokens for n in range(each.start[0], each.end[0]))
    is_docstring = all(each.type == tokenize.STRING for each in tokens)
    words = tuple(map(_word, tokens))
    return Statement(row - 1, end, words, lines[row - 1][:column], in_strings, is_docstring)


def _word(token: tokenize.TokenInfo) -> str:
    # The kind of quotes makes no difference.
    text = token.string
    is_plain = token.type == tokenize.STRING and text[0] == "'" and '"' not in text
    return text.replace("'", '"') if is_plain and "\\" not in text else text
