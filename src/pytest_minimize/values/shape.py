"""What each kind of node knows about itself."""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Protocol, TypeAlias

from .tree import Node, node_at

MOST_ELEMENTS = 20_000_000
MOST_CHARACTERS = 200_000_000
MOST_DEPTH = 2_000

ROWS = 0  # the axis
WIDTH = 76
INDENT = "    "
_SHORT_ITEM = 20


@dataclass(slots=True)
class Parts:
    """A value, taken apart by one level."""

    kind: str
    children: Sequence[Any] = ()
    details: dict[str, Any] = field(default_factory=dict)
    immutable: bool = False  # so it does not matter whether two places share it
    needs_original: bool = False
    rebuild: Callable[[Any], Any] | None = None
    declared: Collection[str] = ()  # attributes that its constructor sets, under other names


@dataclass(frozen=True)
class Fixed:
    """Marks a part that must be handed on as it is."""

    value: object


Splitter: TypeAlias = Callable[[Any], Parts | None]
Naming: TypeAlias = Callable[[str], str]  # gives what printed code calls a `module:qualname`


class Code(NamedTuple):
    """An expression: comma-separated items between an opening and a closing."""

    opening: str
    items: Sequence[str] = ()
    closing: str = ""


def laid_out(code: Code) -> str:
    """Returns the code on one line if it fits, and else on several."""
    line = code.opening + ", ".join(code.items) + code.closing
    if not code.items or (len(line) <= WIDTH and "\n" not in line):
        return line
    lines = filled(code.items, WIDTH - len(INDENT))
    return indented(code.opening, lines, code.closing.removeprefix(","))


def filled(items: Sequence[str], width: int) -> list[str]:
    """Returns lines that short items fill, while long ones take their own."""
    are_short = all(len(item) <= _SHORT_ITEM for item in items)
    lines: list[str] = []
    for item in items:
        if are_short and lines and len(lines[-1]) + len(item) + 2 <= width:
            lines[-1] += f" {item},"
        else:
            lines.append(f"{item},")
    return lines


def indented(opening: str, lines: Iterable[str], closing: str) -> str:
    body = "\n".join(["", *lines]).replace("\n", f"\n{INDENT}")
    return f"{opening}{body}\n{closing}"


class Originals(Protocol):
    """What rebuilding needs from the test's own inputs."""

    def original(self, node: Node) -> Any: ...

    def class_of(self, node: Node) -> Any: ...

    def rebuilder(self, node: Node) -> Callable[[Any], Any]: ...

    def copy_of(self, node: Node) -> Path:
        """Returns a new private copy of a file or a folder."""


class LeftWhole(Exception):
    """A value is past our limits, or no use to take apart. The message says why."""


def check_size(elements: int) -> None:
    if elements > MOST_ELEMENTS:
        raise LeftWhole(f"it has more than {MOST_ELEMENTS:,} elements")


class Unbuildable(Exception):
    """The tree does not make a value."""


@dataclass(frozen=True, kw_only=True)
class Shape:
    editable: bool = True  # passes may edit the children
    is_whole: bool = False  # it is built and printed from its node, not child by child
    wraps: int | None = None  # for a mere wrapper, the position of the child that it wraps
    counts: str = ""  # what people call one of the things along its first axis

    def build(self, node: Node, children: list[Any], originals: Originals) -> Any:
        raise NotImplementedError

    def code(self, node: Node, children: list[str], name: Naming) -> Code:
        raise NotImplementedError

    def afterwards(self, node: Node, children: list[str], variable: str) -> list[str]:
        """Returns the statements that complete the value, once this variable holds it."""
        return []

    def labels(self, node: Node, axis: int) -> Sequence[Hashable]:
        """Returns what can go along an axis. Nodes that share a label can lose it together."""
        return ()

    def axes(self, node: Node) -> int:
        return 1

    def select(self, node: Node, axis: int, kept: Sequence[int]) -> Node:
        """Returns the node with only these positions of `labels`."""
        raise NotImplementedError

    def slots(self, node: Node) -> Sequence[Hashable]:
        """Names each child. Children of equal name in two nodes play the same role."""
        return range(len(node.children))

    def content(self, node: Node) -> int | None:
        return self.wraps

    def accepts(self, node: Node) -> bool:
        """Returns False for an edit that is known to be invalid without building it."""
        return True

    def alternatives(self, node: Node) -> Iterator[Node]:
        """Yields simpler nodes that no general pass would find."""
        return iter(())

    def unit(self, node: Node) -> tuple[int, str] | None:
        """Returns its size as people would count it."""
        return (len(self.labels(node, 0)), self.counts) if self.counts else None

    # A value on a cycle is made in two steps: an empty shell, which is filled later.

    def shell(self, node: Node, originals: Originals) -> Any:
        raise Unbuildable(f"a {node.kind} cannot contain itself")

    def fill(self, shell: Any, node: Node, children: list[Any]) -> None:
        raise NotImplementedError

    def cycle_code(self, node: Node, children: list[str], name: Naming) -> tuple[str, Code]:
        """Returns the shell as an expression, and the method call that fills it."""
        raise NotImplementedError


class Listed(Shape):
    """Any of its children can be deleted."""

    def labels(self, node: Node, axis: int) -> Sequence[Hashable]:
        return range(len(node.children))

    def select(self, node: Node, axis: int, kept: Sequence[int]) -> Node:
        return node.keeping(kept)


class Columns(Shape):
    """The children are columns of one length. Rows go along the first axis, columns the second."""

    def axes(self, node: Node) -> int:
        return 2

    def labels(self, node: Node, axis: int) -> Sequence[Hashable]:
        if axis != ROWS:
            return list(node.details["labels"])
        return range(len(node_at(node, (0,)).children) if node.children else 0)


def qualified_name(thing: Any) -> str:
    return f"{thing.__module__}:{thing.__qualname__}"
