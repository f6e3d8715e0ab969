"""Texts that a candidate may leave out but not cut: secrets, and what unguarded programs read."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from ...inputs.candidate import Candidate
from ...report.secrets import Secrets
from ...values.inputs import resolved
from ...values.tree import Node, Tree, nodes

_SHORT = 255  # characters; a line up to this may be a name, a path or a command


class WholeTexts:
    def __init__(self, original: Candidate, secrets: Secrets, *, short_ones: bool) -> None:
        self._short_ones = short_ones
        self._secrets = secrets.found_in("\0".join(_texts(original.values)))

    def allows(self, best: Candidate, candidate: Candidate) -> bool:
        """An edit that both loses such a text and makes a new one may have cut it."""
        if not (self._secrets or self._short_ones):
            return True
        if self._short_ones and _empties_an_input(best, candidate):
            return False
        before, after = self._pieces(best), self._pieces(candidate)
        return not (after - before and self._count_whole(before) - self._count_whole(after))

    def _pieces(self, candidate: Candidate) -> Counter[str]:
        """Lines, and the words of long ones. A secret of several lines counts as one word."""
        pieces = Counter[str]()
        for text in _texts(candidate.values):
            for number, secret in enumerate(self._secrets):
                text = text.replace(secret, _mark(number))
            for line in text.splitlines() or [""]:
                pieces.update([line] if len(line) <= _SHORT else line.split())
        return pieces

    def _count_whole(self, pieces: Counter[str]) -> Counter[str]:
        whole = Counter({p: n for p, n in pieces.items() if self._short_ones and len(p) <= _SHORT})
        for mark in map(_mark, range(len(self._secrets))):
            whole[mark] = sum(piece.count(mark) * count for piece, count in pieces.items())
        return whole


def _mark(number: int) -> str:
    return f"\0secret{number}\0"


def _texts(tree: Tree) -> Iterator[str]:
    for node in nodes(tree if isinstance(tree, Node) else Node("tuple", [tree])):
        for part in node.children:
            if isinstance(part, str | bytes):
                yield part if isinstance(part, str) else part.decode(errors="surrogateescape")


def _empties_an_input(best: Candidate, candidate: Candidate) -> bool:
    """To a script, no name is as good as an empty one."""

    def has_text(each: Candidate, name: str) -> bool:
        return any(_texts(resolved(each.inputs, name)))

    shared = set(best.names).intersection(candidate.names)
    return any(has_text(best, name) and not has_text(candidate, name) for name in shared)
