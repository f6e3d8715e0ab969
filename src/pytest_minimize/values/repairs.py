"""Small changes that could make a failing value healthy, such as a sibling's field for its own.

A repair names what it replaces, and not its place, so it still applies once the rest has shrunk.
"""

from __future__ import annotations

import enum
import itertools
import re
from collections import Counter, defaultdict, deque
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeVar

from .inputs import bundle, edited
from .kinds import shape_of
from .kinds.files import file_name
from .text.fields import fields_in, is_document, lines_in
from .text.formats import as_text, has_no_fields, like, recognize_value
from .text.moves import splice
from .text.tables import TextTable
from .tree import LARGEST_RECORD, Node, Place, Tree, identity, node_at

_SAMPLE, _SAMPLE_OF_A_TEXT = 40, 20_000  # children of a node, and characters
_KEYED = ("dict", "call", "tuple", "row")
_COLUMNS = ("column", "fixed column", "cells")
_MOST_DONORS = 3
_SHORTEST_NAME = 2  # characters
_MOST_PARTS = 2000
_RARE = 1 / 8
_RUNS = re.compile(r"(?P<number>\d+)|(?P<small>[a-z]+)|(?P<capitals>[A-Z]+)")
_T = TypeVar("_T")


class Way(enum.IntEnum):
    """From the repair that leaves the most of its element in place to the one that leaves none."""

    FIELD = enum.auto()
    REMOVAL = enum.auto()
    ELEMENT = enum.auto()


class _Part(NamedTuple):
    place: Place
    tree: Tree
    slot: Hashable  # None where positions shift, as in a list
    roles: tuple[Hashable, ...]  # parts that share one are alike; the most telling comes first
    is_in_a_file: bool = False


@dataclass(frozen=True)
class Repair:
    way: Way
    old: Tree
    new: Tree = None
    slot: Hashable = None
    is_in_a_text: bool = False
    table: TextTable | None = None  # which says where the fields of that text end
    is_a_key: bool = False
    is_only_the_last: bool = False  # for a failure that needs two equal parts
    support: int = 0  # how many of the siblings that were looked at hold the new value

    @property
    def keeps_its_meaning(self) -> bool:
        return _is_a_plain_form(self.new, self.old)

    def applied(self, root: Node) -> Node | None:
        """Returns None if what it replaces is gone, or is all that was left."""
        edits = dict(self._in_texts(root) if self.is_in_a_text else self._in_trees(root))
        return edited(root, dict(self._chosen([*edits.items()]))) if edits else None

    def _chosen(self, found: list[_T]) -> list[_T]:
        return found[-1:] if self.is_only_the_last else found

    def _in_trees(self, root: Node) -> Iterator[tuple[Place, Tree]]:
        wanted = self.slot, identity(self.old)
        for place in (p.place for p in _parts(root) if (p.slot, identity(p.tree)) == wanted):
            parent = node_at(root, place[:-1])
            if self.way is not Way.REMOVAL:
                yield place, self.new
            elif parent.kind in ("list", "set") and len(parent.children) > 1:
                kept = [n for n in range(len(parent.children)) if n != place[-1]]
                yield place[:-1], shape_of(parent).select(parent, 0, kept)

    def _in_texts(self, root: Node) -> Iterator[tuple[Place, Tree]]:
        for place, value, *_ in _parts(root):
            if isinstance(value, str | bytes) and str(self.old) in (text := as_text(value)):
                fields = list((fields_in if self.way is Way.FIELD else lines_in)(text, self.table))
                spans = self._chosen([each.span for each in fields if each.text == self.old])
                if self.way is Way.REMOVAL:  # a table's first line is no data
                    spans *= len(fields) - len(spans) > bool(self.table)
                    spans = [(a, len(text) - len(text[b:].lstrip("\r\n"))) for a, b in spans]
                if spans:
                    repaired = splice(text, ((span, str(self.new or "")) for span in spans))
                    yield place, like(value, repaired)


class _Suspect(NamedTuple):
    repair: Repair  # with no new value yet
    siblings: Sequence[Tree]

    @property
    def key(self) -> object:
        return self.repair.way, self.repair.slot, identity(self.repair.old)

    @property
    def is_odd(self) -> bool:
        own = _form(self.repair.old)
        return sum(_form(each) == own for each in self.siblings) < _RARE * len(self.siblings)

    @property
    def share(self) -> float:
        """Returns the share of the siblings that hold the same value."""
        own = identity(self.repair.old)
        return sum(identity(each) == own for each in self.siblings) / (len(self.siblings) or 1)

    def repairs(self) -> Iterator[Repair]:
        """Yields one for each donor, the most ordinary first."""
        repair, values = self.repair, {identity(each): each for each in self.siblings}
        if repair.way is Way.REMOVAL:
            yield repair
            return
        counts, forms = Counter(map(identity, self.siblings)), Counter(map(_form, self.siblings))
        keys = [key for key in values if key != identity(repair.old)]
        if isinstance(repair.old, str | bytes | int | float):
            keys = [key for key in keys if not isinstance(values[key], Node)]
        keys = [*keys[len(keys) // 2 :: 3], *keys]  # neighbours tend to share their other values
        keys.sort(key=lambda key: (-forms[_form(values[key])], -counts[key]))
        keys.sort(key=lambda key: not _is_a_plain_form(values[key], repair.old))
        for key in itertools.islice(dict.fromkeys(keys), _MOST_DONORS):
            yield replace(repair, new=values[key], support=counts[key])
        if repair.way is Way.FIELD:  # no one sees a twin, so its value may be made up
            quote = '"' * str(repair.old).startswith('"')
            made_up: Sequence[Tree] = [f"{quote}1{quote}"] if repair.is_in_a_text else [1, "1"]
            yield from (replace(repair, new=new) for new in made_up if new != repair.old)


def repairs_for(failing: Node, needed: Node, original: Node) -> Iterator[list[Repair]]:
    """Yields the repairs of one part of `failing` after another, the likeliest culprit first.

    `needed` is the least of it that still fails. The donors come from the `original`.
    """
    tables = {p.roles: _table_of(original, p) for p in _parts(original, _SAMPLE) if _is_text(p)}
    left = Counter(each.key for each in _suspects(needed, bundle({}), tables))
    found = {each.key: each for each in _suspects(failing, original, tables)}
    likely = [e for e in found.values() if e.key in left or e.repair.way is Way.ELEMENT or e.is_odd]
    if any(part.place[1:] or (_is_text(part) and part.tree) for part in _parts(needed, _SAMPLE)):
        # Another setting, such as another pattern, may only keep the code from reading the data.
        settings = {(Way.FIELD, None, identity(each)) for each in failing.children}
        likely = [each for each in likely if each.key not in settings or each.siblings[1:]]
    likely.sort(
        key=lambda e: (e.repair.way, e.key not in left, not e.siblings[1:], not e.is_odd, e.share)
    )
    for suspect in likely:
        if repairs := list(suspect.repairs()):
            if left[suspect.key] > 1:
                yield [replace(each, is_only_the_last=True) for each in repairs]
            yield repairs


def _suspects(
    root: Node, original: Node, tables: dict[tuple[Hashable, ...], TextTable | None]
) -> Iterator[_Suspect]:
    known = _by_role((part.tree, part.roles) for part in _parts(original, _SAMPLE))
    for part in _parts(root, _MOST_PARTS):
        tree, siblings = part.tree, _siblings(known, part.roles)
        if _is_key(part.slot) and len(set(map(identity, siblings))) <= LARGEST_RECORD:
            continue  # it names a field
        is_leaf = not (isinstance(tree, Node) and tree.children and shape_of(tree).editable)
        is_text = isinstance(tree, str | bytes) and (_is_text(part) or part.roles in tables)
        if is_leaf and not is_text:
            yield _Suspect(
                Repair(Way.FIELD, tree, slot=part.slot, is_a_key=_is_key(part.slot)), siblings
            )
            if part.slot is None and len(part.place) > 1:
                yield _Suspect(Repair(Way.REMOVAL, tree), siblings)
        elif len(part.place) > 1 and len(siblings) > 1:
            yield _Suspect(Repair(Way.ELEMENT, tree, slot=part.slot), siblings)
        texts = [each for each in siblings if isinstance(each, str | bytes)]
        if is_text and isinstance(tree, str | bytes) and not has_no_fields(tree, ""):
            yield from _in_a_text(as_text(tree), texts, tables.get(part.roles))


def _in_a_text(
    text: str, originals: Sequence[str | bytes], table: TextTable | None
) -> Iterator[_Suspect]:
    sample = "\n".join(map(as_text, originals))
    sample = sample[: sample.rfind("\n", 0, _SAMPLE_OF_A_TEXT) + 1 or _SAMPLE_OF_A_TEXT]
    for way in Way:
        split = fields_in if way is Way.FIELD else lines_in
        known = _by_role((field.text, field.roles) for field in split(sample, table))
        for field in itertools.islice(split(text, table), _MOST_PARTS):
            siblings = _siblings(known, field.roles)
            siblings = siblings[:: len(siblings) // _SAMPLE + 1]
            is_a_key = way is Way.FIELD and text.startswith(":", field.span[1])
            repair = Repair(way, field.text, is_in_a_text=True, table=table, is_a_key=is_a_key)
            yield _Suspect(repair, siblings)


def _by_role(found: Iterable[tuple[Tree, Sequence[Hashable]]]) -> dict[Hashable, list[Tree]]:
    known = defaultdict(list)
    for tree, roles in found:
        for role in roles:
            known[role].append(tree)
    return known


def _siblings(known: dict[Hashable, list[Tree]], roles: Sequence[Hashable]) -> list[Tree]:
    found = [known.get(role, []) for role in roles]
    return next((each for each in found if len(each) > 1), found[-1])


def _parts(root: Node, most: int | None = None) -> Iterator[_Part]:
    """Yields all that can be edited, or else `most` parts of each node, evenly spread."""
    names = [n.rstrip("0123456789") if n[0] == "@" else n for n in root.details["names"]]
    pending = deque(_Part((n,), tree, None, (names[n],)) for n, tree in enumerate(root.children))
    while pending:
        yield (part := pending.popleft())
        if not (isinstance(node := part.tree, Node) and shape_of(node).editable):
            continue
        slots, count = shape_of(node).slots(node), len(node.children)
        level = names[part.place[0]], len(part.place)
        is_column = node.kind in _COLUMNS
        home = part.place[-1] if is_column else part.slot
        for n in range(0, count, count // most | 1 if most else 1):  # odd, to meet keys and values
            slot = slots[n] if node.kind in _KEYED else None
            roles = [(level, slots[n]), (level, home, _is_key(slot))]
            own = roles[is_column or _is_key(slot) :]
            is_in_a_file = node.kind in ("file", "entry")
            pending.append(_Part((*part.place, n), node.children[n], slot, (*own,), is_in_a_file))


def _is_key(slot: Hashable) -> bool:
    return isinstance(slot, tuple) and slot[0] == "key"


def _is_text(part: _Part) -> bool:
    return isinstance(part.tree, str | bytes) and (part.is_in_a_file or is_document(part.tree))


def _table_of(root: Node, part: _Part) -> TextTable | None:
    assert isinstance(part.tree, str | bytes)
    return recognize_value(part.tree, file_name(root, part.place)).table


def _is_a_plain_form(sibling: Tree, value: Tree) -> bool:
    """Matches "page2" for "Page2#intro", which is likely to be what the value refers to."""
    if not (isinstance(sibling, str) and isinstance(value, str)):
        return False
    word = sibling.strip("\"'")
    is_long = len(word) >= max(_SHORTEST_NAME, len(value) // 3)
    return is_long and bool(re.search(rf"(?<!\w){re.escape(word)}(?!\w)", value, re.IGNORECASE))


def _form(tree: Tree) -> object:
    """Returns what ordinary siblings have in common, though their values differ."""
    if isinstance(tree, Node):
        keys = tuple(shape_of(tree).labels(tree, 0)) if tree.kind == "dict" else ()
        return tree.kind, bool(tree.children), keys
    if isinstance(tree, int | float):
        return type(tree), tree > 0, tree < 0, len(str(abs(tree)).partition(".")[0]) // 4
    return type(tree), _RUNS.sub(lambda run: run.lastgroup or "", repr(tree)[:200])
