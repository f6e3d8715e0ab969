"""Texts that it would be unsafe to cut or to store."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from ..inputs.candidate import Candidate
from ..observe.secrets import Secrets
from ..values.inputs import resolved
from ..values.tree import Node, Tree, nodes

_LONGEST_LINE = 255  # that may be a name, a path or a command


class WholeTexts:
    """A candidate may leave these out, but not cut them: secrets, and what unguarded code reads."""

    def __init__(self, original: Candidate, secrets: Secrets, *, short_ones: bool) -> None:
        self._short_ones = short_ones
        self._secrets = secrets.found_in(_all_texts(original.values))

    def allows(self, best: Candidate, candidate: Candidate) -> bool:
        """Refuses an edit that both loses such a text and makes a new one, as a cut does."""
        if not (self._secrets or self._short_ones):
            return True
        if self._short_ones and _empties_an_input(best, candidate):
            return False
        before, after = self._pieces(best), self._pieces(candidate)
        return not (after - before and self._count_whole(before) - self._count_whole(after))

    def _pieces(self, candidate: Candidate) -> Counter[str]:
        """Counts lines, and the words of long ones. A secret of several lines is one word."""
        pieces = Counter[str]()
        for text in _all_texts(candidate.values):
            for number, secret in enumerate(self._secrets):
                text = text.replace(secret, _mark(number))
            for line in text.splitlines() or [""]:
                pieces.update([line] if len(line) <= _LONGEST_LINE else line.split())
        return pieces

    def _count_whole(self, pieces: Counter[str]) -> Counter[str]:
        short = {piece: count for piece, count in pieces.items() if len(piece) <= _LONGEST_LINE}
        whole = Counter(short if self._short_ones else {})
        for mark in map(_mark, range(len(self._secrets))):
            whole[mark] = sum(piece.count(mark) * count for piece, count in pieces.items())
        return whole


def inputs_with_secrets(original: Candidate, secrets: Secrets) -> Iterator[str]:
    """Yields the inputs whose secret cannot be saved: it is in a data file, or has no source."""
    for name in original.names if secrets else ():
        tree = Node("tuple", [resolved(original.inputs, name)])
        parts = secrets.split("\0".join(_all_texts(tree)))
        files = (node for node in nodes(tree) if node.kind in ("file", "folder"))
        in_files = (text for node in files for text in _all_texts(node))
        if secrets.is_in("\0".join([*(p for p in parts if isinstance(p, str)), *in_files])):
            yield name


def _mark(number: int) -> str:
    return f"\0secret{number}\0"


def _all_texts(tree: Tree) -> Iterator[str]:
    for node in nodes(tree if isinstance(tree, Node) else Node("tuple", [tree])):
        for part in node.children:
            if isinstance(part, str | bytes):
                yield part if isinstance(part, str) else part.decode(errors="surrogateescape")


def _empties_an_input(best: Candidate, candidate: Candidate) -> bool:
    # To a script, no name is as good as an empty one.

    def has_text(each: Candidate, name: str) -> bool:
        return any(_all_texts(resolved(each.inputs, name)))

    shared = set(best.names).intersection(candidate.names)
    return any(has_text(best, name) and not has_text(candidate, name) for name in shared)
